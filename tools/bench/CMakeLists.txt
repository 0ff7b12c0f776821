add_executable(gfraid-bench array_bench.cc codec_bench.cc contents.cc free_disk.cc load.cc main.cc
                            nbd_load.cc report.cc scratch_disks.cc test_array.cc workload.cc)
target_link_libraries(gfraid-bench
                      PRIVATE gfraid_codec_internals gfraid_daemon CLI11::CLI11
                              nlohmann_json::nlohmann_json PkgConfig::nbd)
target_compile_definitions(gfraid-bench PRIVATE GFRAID_HAVE_CUDA=$<BOOL:${GFRAID_HAVE_CUDA}>)
if(GFRAID_HAVE_CUDA)
  target_sources(gfraid-bench PRIVATE gpu_ceilings.cc)
  target_link_libraries(gfraid-bench PRIVATE CUDA::cudart_static)
endif()
install(TARGETS gfraid-bench)
