gfraid_test(array
            SOURCES glitch_test.cc health_test.cc initialization_test.cc last_resort_test.cc
                    members_test.cc read_path_test.cc repair_order_test.cc reshape_test.cc
                    space_test.cc stall_test.cc stream_test.cc takeover_test.cc window_test.cc
            USES sim)

gfraid_test(write_cost SOURCES write_cost_test.cc USES sim)
target_link_options(write_cost_test PRIVATE LINKER:--wrap=_Znwm,--wrap=aligned_alloc)
