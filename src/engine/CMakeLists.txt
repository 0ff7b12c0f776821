gfraid_library(engine
               SOURCES array.cc array_volume.cc membership.cc options.cc repairs.cc status.cc
                       tasks.cc throttle.cc watchdog.cc
               USES gfraid_assembly gfraid_cache)
