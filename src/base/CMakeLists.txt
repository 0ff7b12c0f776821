gfraid_library(base SOURCES check.cc error.cc log.cc range_set.cc uuid.cc
               USES fmt::fmt Threads::Threads)
target_link_libraries(gfraid_base PRIVATE spdlog::spdlog PkgConfig::uuid)
