gfraid_test(service SOURCES alerts_test.cc saved_blocks_test.cc USES gfraid_service test_support)
