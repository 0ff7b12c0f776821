gfraid_library(runtime SOURCES blocking.cc executor.cc reactor.cc recycled.cc semaphore.cc signal.cc
               USES gfraid_base PkgConfig::uring)
