gfraid_library(volume SOURCES payload.cc USES gfraid_memory gfraid_runtime)
