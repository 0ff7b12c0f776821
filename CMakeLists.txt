cmake_minimum_required(VERSION 3.25)
project(gfraid VERSION 0.1.0 DESCRIPTION "Software RAID with up to 8 parity disks" LANGUAGES C CXX)

option(GFRAID_CUDA "Build the CUDA backend if the CUDA Toolkit is found" ON)
option(GFRAID_PROGRAMS "Build gfraid, gfraidd and gfraid-bench, not only the codec library"
       ${PROJECT_IS_TOP_LEVEL})
option(GFRAID_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(GFRAID_WERROR "Treat warnings as errors" OFF)
set(GFRAID_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined or thread")

include(GNUInstallDirs)
include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Cuda.cmake)

add_subdirectory(src)
if(GFRAID_PROGRAMS)
  add_subdirectory(tools/bench)
  add_subdirectory(packaging)
endif()
if(GFRAID_PROGRAMS AND GFRAID_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
