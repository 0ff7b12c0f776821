gfraid_library(base SOURCES check.cc error.cc log.cc USES fmt::fmt Threads::Threads)
target_link_libraries(gfraid_base PRIVATE spdlog::spdlog)
