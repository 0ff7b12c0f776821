gfraid_test(memory SOURCES buffer_pool_test.cc USES gfraid_memory)
