// How hard a background pass may work the members: flat out while no client is active, and
// otherwise so that clients keep most of their rate. Runs on the home executor.
//
// With no clients about, slices start a *window* at a time, even under a rate limit. The members
// then get neighbouring requests, which merge, and the codec gets enough at once to fill a launch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "array/array_volume.h"
#include "base/executor.h"

namespace gfraid {

class Throttle {
 public:
  Throttle(const ArrayVolume& volume, const Geometry& geometry, const MemoryPlan& plan);

  // Zero for no limit.
  void limit(uint64_t bytes_per_second) {
    limit_bytes_per_second_ = bytes_per_second;
    left_in_window_ = 0;
  }

  void begin_pass() {
    last_start_ = {};
    left_in_window_ = 0;
  }
  // When the next slice may start. Returns nothing if a slice in flight has to finish first.
  std::optional<Instant> next_start(size_t in_flight);
  void note_start();
  // The most that each member may move in one step of initialization.
  uint64_t bytes_per_step();
  // For work that only md waits for: the pause after a step that moved `bytes` on each member.
  Duration rest_after(uint64_t bytes, Duration took, bool for_newcomers);

  // The same two for a step of a reshape, during which clients wait for the bytes that it moves.
  uint64_t bytes_per_move(Duration tick);
  Duration rest_after_move(uint64_t bytes, Duration took);

 private:
  Duration rest_for_limit(uint64_t bytes, Duration took) const;
  bool are_clients_active();
  bool expects_clients();
  std::optional<Instant> next_start_beside_clients(size_t in_flight);
  size_t slices_per_window() const;
  Duration spacing() const;

  const ArrayVolume& volume_;
  const uint64_t slice_width_bytes_;
  const size_t most_slices_at_once_;
  const size_t slices_per_burst_;
  uint64_t limit_bytes_per_second_ = 0;
  Instant last_start_;  // As the limit counts it, which after a window lies ahead.
  size_t left_in_window_ = 0;

  uint64_t client_requests_ = 0;
  Instant clients_active_until_;
  Instant clients_expected_until_;

  size_t started_in_burst_ = 0;
  Instant burst_began_;
  Instant rest_ends_;
};

}  // namespace gfraid
