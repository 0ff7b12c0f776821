#include "array/throttle.h"

#include <algorithm>
#include <utility>

namespace gfraid {
namespace {

using namespace std::chrono_literals;

// Enough to keep a GPU's link full.
constexpr size_t kMostSlicesAtOnce = 256;
constexpr Duration kClientsActiveFor = 100ms;
// Few, so that clients' requests do not queue behind much background I/O.
constexpr size_t kSlicesAtOnceBesideClients = 4;
// On spinning disks the pass takes turns with the clients instead. It moves this much on each disk,
// enough to be worth the seeks, and then rests for half the time that the burst took.
constexpr uint64_t kBurstBytes = 2 * kMiB;
constexpr Duration kLongestRest = 250ms;

}  // namespace

Throttle::Throttle(const ArrayVolume& volume, const Geometry& geometry, const MemoryPlan& plan)
    : volume_(volume),
      slice_width_bytes_(geometry.slice_width_bytes()),
      most_slices_at_once_(
          std::clamp<size_t>(plan.shards * plan.scratch_buffers / most_scratch_buffers(geometry), 2,
                             kMostSlicesAtOnce)),
      slices_per_burst_(kBurstBytes / slice_width_bytes_) {}

std::optional<Instant> Throttle::next_start(size_t in_flight) {
  const Instant within_limit = last_start_ + spacing();
  const bool is_beside_clients = are_clients_active();
  if (in_flight >= most_slices_at_once_) return std::nullopt;
  if (!is_beside_clients || !volume_.info().rotational) {
    started_in_burst_ = 0;
    if (is_beside_clients && in_flight >= kSlicesAtOnceBesideClients) return std::nullopt;
    return within_limit;
  }

  if (started_in_burst_ >= slices_per_burst_ || (started_in_burst_ == 0 && in_flight > 0)) {
    if (in_flight > 0) return std::nullopt;
    const Instant now = Executor::current().now();
    rest_ends_ = now + std::min((now - burst_began_) / 2, kLongestRest);
    started_in_burst_ = 0;
  }
  return std::max(within_limit, rest_ends_);
}

void Throttle::note_start() {
  const Instant now = Executor::current().now();
  if (started_in_burst_++ == 0) burst_began_ = now;
  // A timer that fires late must not lower the rate, nor a long stall bring on a rush.
  last_start_ = std::max(last_start_ + spacing(), now - 10ms);
}

bool Throttle::are_clients_active() {
  const Instant now = Executor::current().now();
  const uint64_t requests = volume_.requests();
  if (std::exchange(client_requests_, requests) != requests) {
    clients_active_until_ = now + kClientsActiveFor;
  }
  return now < clients_active_until_;
}

Duration Throttle::spacing() const {
  if (limit_bytes_per_second_ == 0) return {};
  return Duration(slice_width_bytes_ * std::nano::den / limit_bytes_per_second_);
}

}  // namespace gfraid
