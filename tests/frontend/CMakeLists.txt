add_library(memory_volume STATIC memory_volume.cc)
target_include_directories(memory_volume PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(memory_volume PUBLIC gfraid_frontend)

add_executable(serve_memory serve_memory.cc)
target_link_libraries(serve_memory PRIVATE memory_volume)

gfraid_test(nbd SOURCES discard_joiner_test.cc nbd_session_test.cc nbd_structured_test.cc
                        nbd_test.cc
            USES memory_volume PkgConfig::nbd)

set(device_test ${CMAKE_CURRENT_SOURCE_DIR}/device_test.sh $<TARGET_FILE:serve_memory>)
add_test(NAME BlockDevice.Ublk COMMAND ${device_test} ublk --systemd)
add_test(NAME BlockDevice.Nbd COMMAND ${device_test} nbd --kernel linux-image-amd64)
set_tests_properties(BlockDevice.Ublk BlockDevice.Nbd
                     PROPERTIES LABELS vm SKIP_RETURN_CODE 77 TIMEOUT 600)
