include(GoogleTest)

# gfraid_test(NAME SOURCES file... [USES target...] [LABEL label]) declares the GoogleTest program
# NAME_test. The labels are "quick" (the default), "slow" and "vm".
function(gfraid_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LABEL" "SOURCES;USES")
  if(NOT arg_LABEL)
    set(arg_LABEL quick)
  endif()
  add_executable(${name}_test ${arg_SOURCES})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE ${arg_USES} GTest::gtest_main)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                       PROPERTIES LABELS ${arg_LABEL} TIMEOUT 600)
endfunction()

add_subdirectory(codec)
add_subdirectory(runtime)
add_subdirectory(frontend)
add_subdirectory(support)
add_subdirectory(config)
add_subdirectory(cli)
add_subdirectory(system)
add_subdirectory(interop)
add_subdirectory(format)
add_subdirectory(member)
add_subdirectory(sim)
add_subdirectory(engine)
add_subdirectory(fuzz)
