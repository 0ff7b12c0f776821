add_executable(gfraid advice.cc display.cc dump.cc examine.cc lifecycle.cc main.cc maintenance.cc
                      metrics.cc output.cc progress.cc provision.cc session.cc status.cc unit.cc)
target_compile_definitions(gfraid PRIVATE GFRAID_VERSION="${PROJECT_VERSION}")
target_link_libraries(gfraid PRIVATE gfraid_daemon CLI11::CLI11 PkgConfig::systemd)
