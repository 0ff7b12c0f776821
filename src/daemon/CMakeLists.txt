gfraid_library(daemon SOURCES admin.cc daemon.cc gather.cc notices.cc
               USES gfraid_control gfraid_devices gfraid_service)
target_link_libraries(gfraid_daemon PRIVATE PkgConfig::systemd)

add_executable(gfraidd main.cc)
target_compile_definitions(gfraidd PRIVATE GFRAID_VERSION="${PROJECT_VERSION}")
target_link_libraries(gfraidd PRIVATE gfraid_daemon CLI11::CLI11 PkgConfig::systemd)
