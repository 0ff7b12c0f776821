gfraid_test(member SOURCES disk_io_test.cc file_disk_test.cc member_test.cc USES gfraid_member)
