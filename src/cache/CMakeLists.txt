gfraid_library(cache SOURCES read.cc shard.cc slice_locks.cc stripe_cache.cc
               USES gfraid_stripe gfraid_volume)
