#include "array/throttle.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace gfraid {
namespace {

using namespace std::chrono_literals;

// Enough to keep a GPU's link full: this much of each member, unless that takes too many slices.
constexpr uint64_t kMostBytesAtOnce = 16 * kMiB;
constexpr size_t kMostSlicesAtOnce = 1024;
// So that the members stay busy while a window is coded.
constexpr size_t kWindowsAtOnce = 4;
// Under a rate limit. Longer windows save the codec little more, and make the rate uneven.
constexpr uint64_t kLeastWindowsPerSecond = 40;
constexpr Duration kClientsActiveFor = 100ms;
// A client that only pauses should not come back to find a whole window ahead of it.
constexpr Duration kClientsExpectedFor = 1s;
// Few, so that clients' requests do not queue behind much background I/O.
constexpr size_t kSlicesAtOnceBesideClients = 4;
// On spinning disks the pass takes turns with the clients instead. It moves this much on each disk,
// enough to be worth the seeks, and then rests for half the time that the burst took.
constexpr uint64_t kBurstBytes = 2 * kMiB;
constexpr Duration kLongestRest = 250ms;
// Initialization adds no redundancy, so beside clients it takes only a sliver of the time. A new
// member gets more: md has to do without it meanwhile, and the other members are left alone.
constexpr int kRestsPerStep = 64;
constexpr int kRestsPerStepForNewcomers = 4;
constexpr Duration kLongestStepRest = 10s;
// Each read of a step takes a spinning disk away from a client's stream.
constexpr uint64_t kStepBytesBesideClients = kMiB;

// A step of a reshape ends with a flush and two label rounds, which must not weigh much. On a
// spinning disk the first takes about a second, and the second a quarter of one.
constexpr uint64_t kMoveBytes = 192 * kMiB;
constexpr uint64_t kMoveBytesBesideClients = 16 * kMiB;

}  // namespace

Throttle::Throttle(const ArrayVolume& volume, const Geometry& geometry, const MemoryPlan& plan)
    : volume_(volume),
      slice_width_bytes_(geometry.slice_width_bytes()),
      most_slices_at_once_(std::clamp<size_t>(
          plan.shards * plan.scratch_buffers / most_scratch_buffers(geometry), 2,
          std::min<size_t>(kMostBytesAtOnce / slice_width_bytes_, kMostSlicesAtOnce))),
      slices_per_burst_(kBurstBytes / slice_width_bytes_) {}

std::optional<Instant> Throttle::next_start(size_t in_flight) {
  if (are_clients_active()) return next_start_beside_clients(in_flight);
  started_in_burst_ = 0;
  if (left_in_window_ > 0) return Instant();
  if (in_flight + slices_per_window() > most_slices_at_once_) return std::nullopt;
  return last_start_ + spacing();
}

std::optional<Instant> Throttle::next_start_beside_clients(size_t in_flight) {
  const Instant within_limit = last_start_ + spacing();
  left_in_window_ = 0;
  if (in_flight >= most_slices_at_once_) return std::nullopt;
  if (!volume_.info().rotational) {
    started_in_burst_ = 0;
    if (in_flight >= kSlicesAtOnceBesideClients) return std::nullopt;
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
  if (left_in_window_ == 0) left_in_window_ = slices_per_window();
  --left_in_window_;
  // A timer that fires late must not lower the rate, nor a long stall bring on a rush.
  last_start_ = std::max(last_start_ + spacing(), now - 10ms);
}

uint64_t Throttle::bytes_per_step() {
  const uint64_t for_limit = limit_bytes_per_second_ != 0 ? limit_bytes_per_second_ : ~uint64_t{0};
  return expects_clients() ? std::min(for_limit, kStepBytesBesideClients) : for_limit;
}

bool Throttle::expects_clients() {
  are_clients_active();
  return Executor::current().now() < clients_expected_until_;
}

Duration Throttle::rest_after(uint64_t bytes, Duration took, bool for_newcomers) {
  const Duration for_limit = rest_for_limit(bytes, took);
  const int rests = for_newcomers ? kRestsPerStepForNewcomers : kRestsPerStep;
  return std::max(expects_clients() ? std::min(took * rests, kLongestStepRest) : 0s, for_limit);
}

uint64_t Throttle::bytes_per_move(Duration tick) {
  const uint64_t bytes = expects_clients() ? kMoveBytesBesideClients : kMoveBytes;
  if (spacing() == Duration::zero()) return bytes;
  return std::min<uint64_t>(bytes, (1 + tick / 2 / spacing()) * slice_width_bytes_);
}

Duration Throttle::rest_after_move(uint64_t bytes, Duration took) {
  return std::max(expects_clients() ? std::min(took, kLongestStepRest) : 0s,
                  rest_for_limit(bytes, took));
}

Duration Throttle::rest_for_limit(uint64_t bytes, Duration took) const {
  return spacing() * static_cast<int64_t>(bytes / slice_width_bytes_) - took;
}

bool Throttle::are_clients_active() {
  const Instant now = Executor::current().now();
  const uint64_t requests = volume_.requests();
  if (std::exchange(client_requests_, requests) != requests) {
    clients_active_until_ = now + kClientsActiveFor;
    clients_expected_until_ = now + kClientsExpectedFor;
  }
  return now < clients_active_until_;
}

size_t Throttle::slices_per_window() const {
  if (Executor::current().now() < clients_expected_until_) return 1;
  uint64_t slices = most_slices_at_once_ / kWindowsAtOnce;
  if (limit_bytes_per_second_ != 0) {
    slices =
        std::min(slices, limit_bytes_per_second_ / kLeastWindowsPerSecond / slice_width_bytes_);
  }
  return std::bit_floor(std::max<uint64_t>(slices, 1));
}

Duration Throttle::spacing() const {
  if (limit_bytes_per_second_ == 0) return {};
  return Duration(slice_width_bytes_ * std::nano::den / limit_bytes_per_second_);
}

}  // namespace gfraid
