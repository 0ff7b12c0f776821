include(GoogleTest)

# gfraid_test(NAME SOURCES file... [USES target...] [LABEL label]) declares the GoogleTest program
# NAME_test. The labels are "quick" (the default), "slow" and "vm".
function(gfraid_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LABEL" "SOURCES;USES")
  if(NOT arg_LABEL)
    set(arg_LABEL quick)
  endif()
  add_executable(${name}_test ${arg_SOURCES})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests
                                                  ${PROJECT_SOURCE_DIR}/tools)
  target_link_libraries(${name}_test PRIVATE ${arg_USES} GTest::gtest_main)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                       PROPERTIES LABELS ${arg_LABEL} TIMEOUT 600)
endfunction()

# script_test(NAME LABEL SCRIPT FUNCTION) runs one function of a script built on interop/lib.sh.
function(script_test name label script function)
  add_test(NAME ${name}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} $<TARGET_FILE_DIR:gfraid> ${function})
  set_tests_properties(${name} PROPERTIES LABELS ${label} SKIP_RETURN_CODE 77 TIMEOUT 1200)
endfunction()

# One for each folder of src/.
add_subdirectory(codec)
add_subdirectory(base)
add_subdirectory(format)
add_subdirectory(disk)
add_subdirectory(metadata)
add_subdirectory(assembly)
add_subdirectory(journal)
add_subdirectory(stripe)
add_subdirectory(frontend)
add_subdirectory(array)
add_subdirectory(daemon)
add_subdirectory(cli)

# Those that cut across them.
add_subdirectory(support)
add_subdirectory(sim)
add_subdirectory(fuzz)
add_subdirectory(interop)
add_subdirectory(system)
add_subdirectory(bench)
add_subdirectory(modelled-disks)
