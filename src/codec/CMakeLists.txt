add_library(gfraid_codec STATIC batcher.cc codec.cc guest.cc keeper.cc matrix.cc planner.cc
                                router.cc self_test.cc startup.cc threads.cc transform.cc)
add_library(gfraid::codec ALIAS gfraid_codec)
set_target_properties(gfraid_codec PROPERTIES EXPORT_NAME codec POSITION_INDEPENDENT_CODE ON)
target_compile_features(gfraid_codec PUBLIC cxx_std_20)
target_include_directories(gfraid_codec PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(gfraid_codec PRIVATE PkgConfig::isal Threads::Threads)
if(PROJECT_IS_TOP_LEVEL AND CMAKE_CROSSCOMPILING_EMULATOR)
  # Unoptimised and emulated, the reference that the tests compare with takes minutes.
  target_compile_options(gfraid_codec PRIVATE -O2)
endif()

# The inner headers, for the codec itself, its tests and its benchmark.
add_library(gfraid_codec_internals INTERFACE)
target_include_directories(gfraid_codec_internals INTERFACE ${PROJECT_SOURCE_DIR}/src
                                                            ${PROJECT_SOURCE_DIR})
target_link_libraries(gfraid_codec PRIVATE $<BUILD_INTERFACE:gfraid_codec_internals>)

if(GFRAID_HAVE_CUDA)
  # The objects join this C++ library, so that its users need not enable the CUDA language.
  add_subdirectory(${PROJECT_SOURCE_DIR}/kernels ${PROJECT_BINARY_DIR}/kernels)
  target_sources(gfraid_codec PRIVATE cuda_calls.cc cuda_context.cc cuda_device.cc
                                      $<TARGET_OBJECTS:gfraid_kernels>)
  target_link_libraries(gfraid_codec PRIVATE CUDA::cudart_static)
else()
  target_sources(gfraid_codec PRIVATE no_cuda_device.cc)
endif()

include(${PROJECT_SOURCE_DIR}/cmake/InstallCodec.cmake)
