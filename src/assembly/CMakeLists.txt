gfraid_library(assembly
               SOURCES access.cc assemble.cc assembly.cc claim.cc create.cc examine.cc finder.cc
                       from_md.cc identity.cc inquiry.cc last_resort.cc md_view.cc member_plan.cc second_path.cc signature.cc
               USES gfraid_metadata)
target_link_libraries(gfraid_assembly PRIVATE PkgConfig::blkid)
