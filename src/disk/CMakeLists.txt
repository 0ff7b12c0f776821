gfraid_library(disk
               SOURCES disk_io.cc disk_lane.cc disk_queue.cc file_disk.cc health.cc member.cc
                       open_device.cc overlay.cc refusal.cc roster.cc sysfs.cc
               USES gfraid_format)
