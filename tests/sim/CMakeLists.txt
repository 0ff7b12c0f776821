add_library(sim STATIC md_stand_in.cc oracle.cc rig.cc sim_codec.cc sim_disk.cc world.cc)
target_include_directories(sim PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(sim PUBLIC gfraid_array)

add_executable(gfraid-sim admin.cc bad_day.cc census.cc clients.cc drills.cc liars.cc main.cc
                          map_damage.cc repair_oracle.cc shelf.cc simulation.cc table_damage.cc
                          true_row.cc variety.cc weather.cc)
target_link_libraries(gfraid-sim PRIVATE sim)

if(GFRAID_SANITIZE)
  set(cuts 1000)
  set(repairs 500)
  set(reshapes 100)
else()
  set(cuts 10000)
  set(repairs 5000)
  set(reshapes 1000)
endif()
add_test(NAME Simulator.PowerCuts COMMAND gfraid-sim --cuts ${cuts})
add_test(NAME Simulator.Repairs COMMAND gfraid-sim --repairs ${repairs})
add_test(NAME Simulator.Liars COMMAND gfraid-sim --corruptions ${cuts}0)
add_test(NAME Simulator.Reshapes COMMAND gfraid-sim --reshapes ${reshapes})
set_tests_properties(Simulator.PowerCuts Simulator.Repairs Simulator.Liars Simulator.Reshapes
                     PROPERTIES LABELS quick TIMEOUT 900)

# A second engine, with the bugs of `breaks` in it. Its objects leave the linker no need of the
# real engine's libraries. Only tools/test builds it.
set(folders disk metadata assembly journal stripe array)
list(TRANSFORM folders REPLACE ".+" "${CMAKE_CURRENT_BINARY_DIR}/breakable/\\0.cc"
     OUTPUT_VARIABLE copies)
list(TRANSFORM folders REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0/*.cc" OUTPUT_VARIABLE patterns)
file(GLOB originals CONFIGURE_DEPENDS ${patterns})
add_custom_command(OUTPUT ${copies} DEPENDS breaks write-breakable ${originals}
                   COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/write-breakable breakable ${folders})
add_library(breakable_engine OBJECT EXCLUDE_FROM_ALL ${copies})
set_target_properties(breakable_engine PROPERTIES UNITY_BUILD OFF)
target_compile_options(breakable_engine PRIVATE -O1 -w)
target_link_libraries(breakable_engine PUBLIC sim PkgConfig::blkid)

add_executable(breakable-sim EXCLUDE_FROM_ALL $<TARGET_OBJECTS:gfraid-sim>)
add_executable(breakable_tests EXCLUDE_FROM_ALL
               $<TARGET_OBJECTS:metadata_test> $<TARGET_OBJECTS:assembly_test>
               $<TARGET_OBJECTS:journal_test> $<TARGET_OBJECTS:stripe_test>
               $<TARGET_OBJECTS:array_test>)
target_link_libraries(breakable-sim PRIVATE breakable_engine)
target_link_libraries(breakable_tests PRIVATE breakable_engine GTest::gtest_main)
add_custom_target(breakable DEPENDS breakable-sim breakable_tests)

add_test(NAME Simulator.CatchesEveryBreak
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/break-rules $<TARGET_FILE_DIR:gfraid-sim>)
set_tests_properties(Simulator.CatchesEveryBreak
                     PROPERTIES LABELS slow SKIP_RETURN_CODE 77 TIMEOUT 1800)
