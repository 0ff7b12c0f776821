gfraid_library(engine
               SOURCES array.cc array_volume.cc membership.cc options.cc status.cc tasks.cc
               USES gfraid_assembly gfraid_cache)
