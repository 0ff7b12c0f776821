add_library(fuzz_targets STATIC control.cc input.cc label.cc log_records.cc md_superblock.cc
                                nbd_client.cc shelf.cc sizes.cc)
target_include_directories(fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fuzz_targets PUBLIC gfraid_assembly gfraid_journal)

if(NOT GFRAID_FUZZERS)
  target_link_libraries(fuzz_targets PUBLIC gfraid_daemon sim)
  gfraid_test(fuzz SOURCES absurd_test.cc property_test.cc USES fuzz_targets)
  return()
endif()

# The libraries of these files would bring in the whole engine, and treble the build time.
set(borrowed src/daemon/messages.cc src/daemon/report.cc src/frontend/nbd/protocol.cc
             src/frontend/discard_joiner.cc src/frontend/request.cc tests/sim/world.cc)
list(TRANSFORM borrowed PREPEND ${PROJECT_SOURCE_DIR}/)
target_sources(fuzz_targets PRIVATE ${borrowed})
target_link_libraries(fuzz_targets PRIVATE nlohmann_json::nlohmann_json)

foreach(target md_superblock label log_records nbd_client control sizes)
  file(CONFIGURE OUTPUT fuzz_${target}.cc CONTENT [[
#include "fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  gfraid::fuzz::${target}(gfraid::fuzz::Input({data, size}));
  return 0;
}
]])
  add_executable(fuzz_${target} ${CMAKE_CURRENT_BINARY_DIR}/fuzz_${target}.cc)
  target_link_libraries(fuzz_${target} PRIVATE fuzz_targets -fsanitize=fuzzer)
endforeach()
