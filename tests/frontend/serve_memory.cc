// Serves a volume in memory until SIGTERM, for testing the frontends without an array.
//
//   serve_memory socket PATH
//   serve_memory auto|ublk|nbd NAME [read-only]
//
// It prints "ready", and answers signals: SIGUSR1 with "in use" or "free", and SIGUSR2 with whether
// it has seen a flush and an FUA. Requests that cover the byte at 100 MiB fail, and at 110 MiB they
// never end.

#include <array>
#include <csignal>
#include <cstdio>
#include <string_view>

#include "base/reactor.h"
#include "frontend/frontend.h"
#include "frontend/memory_volume.h"

namespace gfraid {
namespace {

void say(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

BlockDriver driver_named(std::string_view name) {
  if (name == "ublk") return BlockDriver::ublk;
  return name == "nbd" ? BlockDriver::nbd : BlockDriver::automatic;
}

void serve(std::string_view how, const char* where, bool read_only) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGUSR1, SIGUSR2}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  if (how != "socket") guard_against_reclaim_deadlock();

  VolumeInfo info = MemoryVolume::kDefaults;
  info.size_bytes = 128 * kMiB;
  info.read_only = read_only;
  MemoryVolume volume(info);
  volume.bad_offset = 100 * kMiB;
  volume.held_offset = 110 * kMiB;
  Reactor first;
  Reactor second;
  const std::array reactors{&first, &second};
  const std::unique_ptr<Frontend> frontend =
      how == "socket" ? serve_nbd(volume, reactors, {"memory", where})
                      : serve_block_device(volume, reactors,
                                           {.array_name = where, .driver = driver_named(how)});

  say("ready");
  for (int signal = 0; sigwait(&signals, &signal) == 0 && signal != SIGTERM;) {
    if (signal == SIGUSR1) say(frontend->in_use() ? "in use" : "free");
    if (signal == SIGUSR2) say(fmt::format("{} {}", volume.flushes > 0, volume.fua_requests > 0));
  }
}

}  // namespace
}  // namespace gfraid

int main(int argc, char** argv) try {
  gfraid::run_keeper_if_asked({argv, static_cast<size_t>(argc)});
  if (argc < 3) throw gfraid::Error("usage: serve_memory socket|auto|ublk|nbd WHERE [read-only]");
  gfraid::serve(argv[1], argv[2], argc > 3);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
