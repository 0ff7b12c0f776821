gfraid_library(control SOURCES live_members.cc messages.cc report.cc run_lock.cc socket.cc
               USES gfraid_config gfraid_engine gfraid_frontend)
target_link_libraries(gfraid_control PRIVATE nlohmann_json::nlohmann_json)
