gfraid_test(cli
            SOURCES alerts_test.cc checksums_test.cc comings_test.cc copies_test.cc daemon_test.cc
                    format_1_test.cc growth_test.cc leaks_test.cc limits_test.cc md_test.cc
                    provision_test.cc repair_test.cc supervisor_test.cc unused_space_test.cc
                    watching_test.cc
            USES test_support nlohmann_json::nlohmann_json)

add_test(NAME Cli.BlockDevices
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/block_devices_test.sh $<TARGET_FILE_DIR:gfraid>)
set_tests_properties(Cli.BlockDevices PROPERTIES LABELS vm SKIP_RETURN_CODE 77 TIMEOUT 600)

script_test(SecondPath.OfALiveMember quick second_path_test.sh test_live_member)
script_test(SecondPath.OfAnotherArray quick second_path_test.sh test_another_array)
script_test(SecondPath.OfABlankDisk quick second_path_test.sh test_blank_disk)
script_test(SecondPath.OfAPartitionedDisk quick second_path_test.sh test_partitioned_disk)

script_test(HungDisk.ThatWasDropped quick hung_disk_test.sh test_dropped_member)
script_test(HungDisk.AtTheStart quick hung_disk_test.sh test_start)
script_test(HungDisk.ThatOnlySpinsUp quick hung_disk_test.sh test_spin_up)
script_test(HungDisk.UnderManyReads quick hung_disk_test.sh test_many_reads)
script_test(HungDisk.AtTheStop quick hung_disk_test.sh test_stop)
script_test(HungDisk.WithADeadWorkersWrite quick hung_disk_test.sh test_dead_worker)
script_test(HungDisk.LetsOtherCommandsThrough quick hung_disk_test.sh test_commands_meanwhile)

script_test(SickDisk.ThatCannotBeRead quick sick_disk_test.sh test_unreadable_member)
script_test(SickDisk.ThatIsASpare quick sick_disk_test.sh test_dead_spare)
script_test(SickDisk.GlitchesUnderWrites quick sick_disk_test.sh test_glitch_under_writes)
script_test(SickDisk.StallsItsNeighbours quick sick_disk_test.sh test_shared_stall)
script_test(SickDisk.CanBeFailedDuringAStop quick sick_disk_test.sh test_fail_during_a_stop)

script_test(SlowStop.AsksSystemdForTime quick slow_stop_test.sh test_asks_for_time)

script_test(ThreadLimit.LetsAnArrayServe quick thread_limit_test.sh test_serving)
script_test(ThreadLimit.IsNamedInTheRefusal quick thread_limit_test.sh test_refusal)
