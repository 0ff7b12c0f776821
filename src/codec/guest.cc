#include "codec/guest.h"

#include <utility>

namespace gfraid::codec {
namespace {

using namespace std::chrono_literals;

// Not every probe of a shared GPU is late, since some arrive in the codec's own slice of time. And
// one late probe may only have met a GPU that was waking up.
constexpr size_t kLateProbesOfASharedGpu = 2;

// The CPU keeps up if, over a period, coding would take less than a fifth of the callers' time.
// Beyond that it competes with their other work.
constexpr Clock::duration kPeriod = 50ms;
constexpr int kTimePerCodingTime = 5;

// The other program gets about half of a turn too, so this leaves it nine tenths of the GPU.
constexpr int kRestPerTurn = 4;

}  // namespace

void Guest::note_probe(bool was_prompt) {
  (late_probes_ <<= 1)[0] = !was_prompt;
  gpu_is_shared_ = late_probes_.count() >= (gpu_is_shared_ ? 1 : kLateProbesOfASharedGpu);
}

void Guest::note_work(Clock::duration cpu_time, Clock::time_point now) {
  if (now - period_began_ >= kPeriod) {
    const Clock::duration elapsed = now - std::exchange(period_began_, now);
    cpu_keeps_up_ = std::exchange(work_in_period_, {}) * kTimePerCodingTime / callers_ < elapsed;
  }
  work_in_period_ += cpu_time;
}

bool Guest::may_send(Clock::time_point now) const {
  return !cpu_keeps_up_ && now >= next_turn_ && bytes_in_turn_ < kTurnBytes;
}

void Guest::note_sent(uint64_t bytes, Clock::time_point now) {
  if (!turn_began_) turn_began_ = now;
  bytes_in_turn_ += bytes;
}

void Guest::end_turn(Clock::time_point now) {
  if (!turn_began_) return;
  next_turn_ = now + (now - *turn_began_) * kRestPerTurn;
  turn_began_.reset();
  bytes_in_turn_ = 0;
}

}  // namespace gfraid::codec
