add_executable(gfraid-bench codec_bench.cc main.cc report.cc workload.cc)
target_link_libraries(gfraid-bench PRIVATE gfraid::codec gfraid_codec_internals gfraid_base
                                           gfraid_memory CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(gfraid-bench PRIVATE GFRAID_HAVE_CUDA=$<BOOL:${GFRAID_HAVE_CUDA}>)
if(GFRAID_HAVE_CUDA)
  target_sources(gfraid-bench PRIVATE gpu_ceilings.cc)
  target_link_libraries(gfraid-bench PRIVATE CUDA::cudart_static)
endif()
install(TARGETS gfraid-bench)
