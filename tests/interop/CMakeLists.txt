add_library(traffic STATIC history.cc traffic.cc)
target_link_libraries(traffic PUBLIC test_support)

gfraid_test(traffic SOURCES traffic_test.cc USES traffic LABEL slow)

add_executable(witness witness.cc)
target_link_libraries(witness PRIVATE traffic)

function(interop_test name label script function)
  add_test(NAME ${name}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} $<TARGET_FILE_DIR:gfraid> ${function})
  set_tests_properties(${name} PROPERTIES LABELS ${label} SKIP_RETURN_CODE 77 TIMEOUT 1200)
endfunction()

interop_test(Clients.Libnbd slow clients_test.sh test_libnbd)
interop_test(Clients.Qemu slow clients_test.sh test_qemu)
interop_test(Clients.Fio slow clients_test.sh test_fio)
interop_test(Clients.Ext4 slow clients_test.sh test_ext4)
interop_test(Rebuild.ThreeAtOnceUnderFio slow rebuild_test.sh test_three_at_once)
interop_test(Rebuild.CatchUpWritesLittle slow rebuild_test.sh test_catch_up)
interop_test(WriteCost.IsWithinItsBounds slow write_cost_test.sh test_bounds)
interop_test(WriteCost.IsCountedAsByTheKernel slow write_cost_test.sh test_counter)
interop_test(Gpu.MainJob slow gpu_test.sh test_main_job)

if(NOT GFRAID_SANITIZE)
  interop_test(Soak.LeavesNoWrongByteAndNoLeak slow soak_test.sh test_soak)
  interop_test(Memory.StaysWithinTheCacheAnd64MiB slow soak_test.sh test_memory)
  interop_test(LinuxMd.TakesTurnsWithGfraid vm md_test.sh test_md)
  interop_test(PowerCut.KeepsEveryFlushedByte vm power_cut_test.sh test_power_cuts)
endif()
