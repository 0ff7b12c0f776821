gfraid_test(service SOURCES saved_blocks_test.cc USES gfraid_service test_support)
