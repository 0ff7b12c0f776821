gfraid_library(member SOURCES disk.cc disk_io.cc file_disk.cc member.cc overlay.cc roster.cc
               USES gfraid_format gfraid_memory gfraid_runtime)
