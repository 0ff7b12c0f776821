#include "codec/startup.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "codec/planner.h"
#include "codec/self_test.h"
#include "codec/threads.h"
#include "codec/transform.h"

namespace gfraid::codec {
namespace {

using TestMemory = std::span<std::byte, SelfTest::kMemoryBytes>;

TestMemory map_test_memory() {
  void* start =
      mmap(nullptr, TestMemory::extent, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::runtime_error("there is no memory for the codec's self-test");
  return TestMemory(static_cast<std::byte*>(start), TestMemory::extent);
}

bool isal_agrees() {
  const TestMemory memory = map_test_memory();
  const SelfTest test(memory);
  run_with_isal(test.jobs());
  const bool passed = test.passed();
  munmap(memory.data(), memory.size());
  return passed;
}

void test_device(Device& device, TestMemory memory) {
  const SelfTest test(memory);
  Planner planner(memory.data());
  planner.add(test.jobs());
  device.work_on(memory);
  planner.deliver_sums(device.run(0, planner.plans()));
  if (!test.passed()) {
    throw std::runtime_error(device.name() + " computed wrong parity in its self-test");
  }
}

Clock::duration time_round_trip(Device& device) {
  const kernels::LaunchPlan nothing{};
  Clock::duration best = Clock::duration::max();
  for (int attempt = 0; attempt < 4; ++attempt) {
    const Clock::time_point start = Clock::now();
    device.run(0, {&nothing, 1});
    best = std::min(best, Clock::now() - start);
  }
  return best;
}

void check_memory(std::span<const std::byte> memory) {
  if (memory.empty() || reinterpret_cast<uintptr_t>(memory.data()) % sysconf(_SC_PAGESIZE) != 0) {
    throw std::runtime_error("the codec was given no page-aligned memory for the GPU to work on");
  }
  if (memory.size() > kernels::kMaxMemoryBytes) {
    throw std::runtime_error("the GPU can work only on less than 256 GiB of memory");
  }
}

}  // namespace

void test_isal() {
  static const bool agrees = isal_agrees();
  if (!agrees) throw std::runtime_error("ISA-L computed wrong parity; reinstall libisal");
}

StartedDevice start_device(const DeviceOpener& open_device, const CodecOptions& options,
                           const std::function<bool()>& is_still_wanted) {
  check_memory(options.memory);
  struct Progress {
    StartedDevice started;
    std::span<std::byte> test_memory;
  };
  const auto progress = std::make_shared<Progress>();
  const auto step = [&](const char* what, std::function<void()> call) {
    call_with_deadline(what, options.startup_deadline, std::move(call));
  };
  // The test memory is left mapped after any other failure, since the GPU may still write to it.
  const auto close = [progress] {
    if (progress->started.device) progress->started.device->close();
    munmap(progress->test_memory.data(), progress->test_memory.size());
  };

  try {
    step("starting the GPU", [progress, open_device, options] {
      StartedDevice& started = progress->started;
      started.device = open_device(options);
      progress->test_memory = map_test_memory();
      test_device(*started.device, TestMemory(progress->test_memory));
      started.round_trip = time_round_trip(*started.device);
    });
    // A separate step, so that a start that ends late never pins the caller's memory, which may
    // have been freed by then.
    if (!is_still_wanted()) throw GpuTaken("the GPU is no longer wanted");
    step("pinning memory for the GPU",
         [progress, memory = options.memory] { progress->started.device->work_on(memory); });
  } catch (const GpuTaken&) {
    step("closing the GPU", close);
    throw;
  }
  munmap(progress->test_memory.data(), progress->test_memory.size());
  return progress->started;
}

}  // namespace gfraid::codec
