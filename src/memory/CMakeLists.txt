gfraid_library(memory SOURCES buffer_pool.cc USES gfraid_base)
