gfraid_test(format SOURCES format_test.cc placement_test.cc USES gfraid_disk)
