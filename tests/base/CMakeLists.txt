gfraid_test(base SOURCES buffer_pool_test.cc runtime_test.cc USES gfraid_base)
