gfraid_library(daemon
               SOURCES admin.cc alert_sender.cc alert_spool.cc alerts.cc config.cc config_file.cc
                       daemon.cc directories.cc event_log.cc frontends.cc gather.cc live_members.cc mark_file.cc
                       messages.cc notices.cc pulse.cc report.cc run_lock.cc running_array.cc
                       saved_blocks.cc socket.cc spare_group.cc succession.cc system_host.cc table_device.cc
               USES gfraid_array)
target_link_libraries(gfraid_daemon PRIVATE nlohmann_json::nlohmann_json PkgConfig::systemd
                                            tomlplusplus::tomlplusplus)

add_executable(gfraidd invocation.cc main.cc reload_check.cc supervisor.cc worker.cc
                       worker_process.cc)
target_compile_definitions(gfraidd PRIVATE GFRAID_VERSION="${PROJECT_VERSION}")
target_link_libraries(gfraidd PRIVATE gfraid_daemon gfraid_tls CLI11::CLI11 PkgConfig::systemd)
