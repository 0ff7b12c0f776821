gfraid_library(base
               SOURCES blocking.cc buffer_pool.cc channel.cc check.cc error.cc executor.cc files.cc
                       hidden_files.cc keep.cc log.cc process.cc range_lock.cc range_set.cc
                       reactor.cc recycled.cc semaphore.cc shared_memory.cc signal.cc stand_in.cc
                       text.cc threads.cc uuid.cc watermark.cc
               USES fmt::fmt PkgConfig::uring Threads::Threads)
target_link_libraries(gfraid_base PRIVATE spdlog::spdlog PkgConfig::uuid)
