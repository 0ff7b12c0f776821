gfraid_library(assembly SOURCES assemble.cc create.cc examine.cc from_md.cc md_view.cc
               USES gfraid_metadata)
