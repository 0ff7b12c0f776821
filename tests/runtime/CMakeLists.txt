gfraid_test(runtime SOURCES runtime_test.cc USES gfraid_runtime)
