gfraid_test(disk SOURCES disk_io_test.cc disk_queue_test.cc file_disk_test.cc member_test.cc
            USES sim test_files)
