gfraid_library(service
               SOURCES alert_sender.cc alert_spool.cc alerts.cc mark_file.cc running_array.cc
                       saved_blocks.cc system_host.cc
               USES gfraid_engine)
