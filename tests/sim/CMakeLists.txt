add_library(sim STATIC md_stand_in.cc oracle.cc rig.cc sim_codec.cc sim_disk.cc world.cc)
target_include_directories(sim PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(sim PUBLIC gfraid_array)

add_executable(gfraid-sim admin.cc bad_day.cc census.cc clients.cc drills.cc main.cc repair_oracle.cc
                          shelf.cc simulation.cc true_row.cc variety.cc weather.cc)
target_link_libraries(gfraid-sim PRIVATE sim)

if(GFRAID_SANITIZE)
  set(cuts 1000)
  set(repairs 500)
else()
  set(cuts 10000)
  set(repairs 5000)
endif()
add_test(NAME Simulator.PowerCuts COMMAND gfraid-sim --cuts ${cuts})
add_test(NAME Simulator.Repairs COMMAND gfraid-sim --repairs ${repairs})
set_tests_properties(Simulator.PowerCuts Simulator.Repairs PROPERTIES LABELS quick TIMEOUT 900)
