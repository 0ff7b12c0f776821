add_library(traffic STATIC history.cc traffic.cc)
target_link_libraries(traffic PUBLIC test_support)

gfraid_test(traffic SOURCES traffic_test.cc USES traffic LABEL slow)

add_executable(witness witness.cc)
target_link_libraries(witness PRIVATE traffic)

script_test(Clients.Libnbd slow clients_test.sh test_libnbd)
script_test(Clients.Qemu slow clients_test.sh test_qemu)
script_test(Clients.Fio slow clients_test.sh test_fio)
script_test(Clients.Ext4 slow clients_test.sh test_ext4)
script_test(Rebuild.ThreeAtOnceUnderFio slow rebuild_test.sh test_three_at_once)
script_test(Rebuild.CatchUpWritesLittle slow rebuild_test.sh test_catch_up)
script_test(WriteCost.IsWithinItsBounds slow write_cost_test.sh test_bounds)
script_test(WriteCost.IsCountedAsByTheKernel slow write_cost_test.sh test_counter)
script_test(Gpu.MainJob slow gpu_test.sh test_main_job)

if(NOT GFRAID_SANITIZE)
  script_test(Soak.LeavesNoWrongByteAndNoLeak slow soak_test.sh test_soak)
  script_test(Memory.StaysWithinTheCacheAnd64MiB slow soak_test.sh test_memory)
  script_test(LinuxMd.TakesTurnsWithGfraid vm md_test.sh test_md)
  script_test(PowerCut.KeepsEveryFlushedByte vm power_cut_test.sh test_power_cuts)
endif()
