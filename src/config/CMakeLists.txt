gfraid_library(config SOURCES config.cc config_file.cc directories.cc
               USES gfraid_format gfraid_frontend)
target_link_libraries(gfraid_config PRIVATE tomlplusplus::tomlplusplus)
