gfraid_library(disk_models SOURCES contents.cc enclosure.cc hdd.cc ssd.cc USES gfraid_base)
target_include_directories(gfraid_disk_models PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})

add_executable(mark-used mark_used.cc)
target_link_libraries(mark-used PRIVATE gfraid_daemon)

pkg_check_modules(fuse IMPORTED_TARGET fuse3)
if(NOT fuse_FOUND)
  message(STATUS "No libfuse3 found: modelled-disks will not be built")
  return()
endif()

add_executable(modelled-disks file_system.cc main.cc process_watch.cc rig.cc timekeeper.cc)
target_compile_definitions(modelled-disks PRIVATE FUSE_USE_VERSION=35)
target_link_libraries(modelled-disks
                      PRIVATE gfraid_base gfraid_disk_models CLI11::CLI11 PkgConfig::fuse)

add_library(modelled-clock MODULE guest_clock.cc guest_writes.cc)
set_target_properties(modelled-clock PROPERTIES PREFIX ""
                      LIBRARY_OUTPUT_DIRECTORY $<TARGET_FILE_DIR:modelled-disks>)
# The fortified headers define ppoll themselves.
target_compile_options(modelled-clock PRIVATE -U_FORTIFY_SOURCE)
target_link_libraries(modelled-clock PRIVATE ${CMAKE_DL_LIBS} PkgConfig::uring)
