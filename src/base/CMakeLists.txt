gfraid_library(base
               SOURCES check.cc error.cc files.cc hidden_files.cc log.cc process.cc range_set.cc
                       stand_in.cc text.cc threads.cc uuid.cc
               USES fmt::fmt Threads::Threads)
target_link_libraries(gfraid_base PRIVATE spdlog::spdlog PkgConfig::uuid)
