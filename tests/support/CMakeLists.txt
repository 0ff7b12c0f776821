add_library(test_files STATIC files.cc)
target_include_directories(test_files PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test_files PUBLIC gfraid_base)

add_library(test_support STATIC nbd_client.cc sandbox.cc)
target_compile_definitions(test_support PRIVATE GFRAID_PROGRAM_DIR="$<TARGET_FILE_DIR:gfraid>"
                                        PUBLIC GFRAID_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC gfraid_daemon test_files PkgConfig::nbd)
add_dependencies(test_support gfraid gfraidd)
