gfraid_library(daemon SOURCES admin.cc daemon.cc gather.cc
               USES gfraid_control gfraid_devices gfraid_service)

add_executable(gfraidd main.cc)
target_compile_definitions(gfraidd PRIVATE GFRAID_VERSION="${PROJECT_VERSION}")
target_link_libraries(gfraidd PRIVATE gfraid_daemon CLI11::CLI11 PkgConfig::systemd)
