gfraid_library(service SOURCES alerts.cc running_array.cc system_host.cc USES gfraid_engine)
