add_executable(gfraid advice.cc damage.cc display.cc dump.cc erase.cc events.cc examine.cc
                      file_finder.cc iostat.cc lifecycle.cc main.cc maintenance.cc metrics.cc
                      output.cc plug.cc progress.cc provision.cc rename.cc session.cc settings.cc
                      status.cc unit.cc)
target_compile_definitions(gfraid PRIVATE GFRAID_VERSION="${PROJECT_VERSION}")
target_link_libraries(gfraid PRIVATE gfraid_daemon CLI11::CLI11 nlohmann_json::nlohmann_json
                                     PkgConfig::systemd)
