gfraid_test(array
            SOURCES damage_test.cc doubt_test.cc glitch_test.cc health_test.cc lineage_test.cc
                    md_roles_test.cc members_test.cc read_path_test.cc recovery_test.cc stall_test.cc
            USES sim)
