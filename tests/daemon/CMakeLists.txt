gfraid_test(daemon SOURCES alerts_test.cc config_test.cc saved_blocks_test.cc USES test_support)
