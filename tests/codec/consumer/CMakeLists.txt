# Another project that uses the codec: installed, or from the source tree in GFRAID_SOURCE.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

if(GFRAID_SOURCE)
  include(FetchContent)
  FetchContent_Declare(gfraid SOURCE_DIR ${GFRAID_SOURCE})
  FetchContent_MakeAvailable(gfraid)
else()
  find_package(gfraid 0.1 REQUIRED)
endif()

add_executable(consumer consumer.cc)
target_link_libraries(consumer PRIVATE gfraid::codec)
