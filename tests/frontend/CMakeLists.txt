add_library(memory_volume STATIC memory_volume.cc)
target_include_directories(memory_volume PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(memory_volume PUBLIC gfraid_frontend)

gfraid_test(nbd SOURCES nbd_test.cc USES memory_volume PkgConfig::nbd)
