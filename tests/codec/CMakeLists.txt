gfraid_test(codec SOURCES agreement_test.cc fallback_test.cc gpu_words_test.cc keeper_test.cc matrix_test.cc
                          router_test.cc
            USES gfraid::codec gfraid_codec_internals)
if(GFRAID_HAVE_CUDA)
  add_library(occupy OBJECT occupy.cu)
  target_link_libraries(occupy PRIVATE gfraid_codec_internals)
  target_sources(codec_test PRIVATE gpu_fault_test.cc $<TARGET_OBJECTS:occupy>)
  target_link_libraries(codec_test PRIVATE CUDA::cudart_static)
endif()

if(NOT GFRAID_SANITIZE)
  set(consumer ${CMAKE_CURRENT_SOURCE_DIR}/test-consumer ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
  add_test(NAME Consumer.Installed COMMAND ${consumer} installed -G ${CMAKE_GENERATOR})
  # This is also the test of a build without the CUDA Toolkit.
  add_test(NAME Consumer.Fetched
           COMMAND ${consumer} fetched -G ${CMAKE_GENERATOR} -DGFRAID_CUDA=OFF)
  set_tests_properties(Consumer.Installed Consumer.Fetched PROPERTIES LABELS slow)
endif()
