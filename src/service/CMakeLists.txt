gfraid_library(service SOURCES alerts.cc mark_file.cc running_array.cc saved_blocks.cc system_host.cc
               USES gfraid_engine)
