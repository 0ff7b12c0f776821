add_library(sim STATIC md_stand_in.cc oracle.cc rig.cc sim_codec.cc sim_disk.cc world.cc)
target_include_directories(sim PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(sim PUBLIC gfraid_engine)

add_executable(gfraid-sim admin.cc clients.cc drills.cc main.cc simulation.cc weather.cc)
target_link_libraries(gfraid-sim PRIVATE sim)

if(GFRAID_SANITIZE)
  set(cuts 1000)
else()
  set(cuts 10000)
endif()
add_test(NAME Simulator.PowerCuts COMMAND gfraid-sim --cuts ${cuts})
set_tests_properties(Simulator.PowerCuts PROPERTIES LABELS quick TIMEOUT 900)
