#include "stripe/read_retries.h"

#include <algorithm>

#include "stripe/slice_image.h"

namespace gfraid {
namespace {

// Time alone is no evidence: the machine may have been suspended between two attempts.
constexpr int kLeastFailures = 8;

}  // namespace

bool ReadRetries::note_failure(const SliceImage& image, Rows missing) {
  const Instant now = Executor::current().now();
  const auto earlier = std::exchange(streaks_, {});
  if (image.outage()) return false;

  for (int position = 0; position < image.slots(); ++position) {
    for (Rows rows = image.bad_sectors(position) & missing; rows != 0;) {
      const std::pair block(position, take_row(rows));
      const auto found = earlier.find(block);
      Streak& streak = streaks_[block] = found != earlier.end() ? found->second : Streak{now};
      ++streak.failures;
    }
  }
  // No bad sector is involved. If the rows are missing because the record of doubts forbids
  // decoding them, reading again cannot help.
  if (streaks_.empty()) return (missing & ~image.doubts().of_any_kind()) == 0;
  return std::ranges::all_of(streaks_, [&](const auto& entry) {
    return entry.second.failures >= kLeastFailures &&
           now - entry.second.since >= timing_.loss_wait();
  });
}

Duration ReadRetries::next_pause() {
  pause_ = std::clamp<Duration>(2 * pause_, timing_.tick / 16, 2 * timing_.tick);
  waited_ += pause_;
  ++pauses_;
  return pause_;
}

}  // namespace gfraid
