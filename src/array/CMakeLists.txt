gfraid_library(array
               SOURCES array.cc array_volume.cc background_work.cc checksum_pass.cc
                       checksum_switch.cc damage.cc gate.cc initialization.cc membership.cc options.cc
                       pacer.cc read_repair.cc repair_order.cc reshape_pass.cc reshape_plan.cc reshaper.cc
                       restriper.cc shard.cc slice_locks.cc slice_reader.cc status.cc
                       stripe_cache.cc throttle.cc volume_space.cc watchdog.cc write_backs.cc
               USES gfraid_assembly gfraid_frontend gfraid_stripe)
