// The attempts to read a slice that has rows with too few readable blocks.
//
// Such a row is not yet lost, since most errors pass. Its blocks may be given up only when each of
// them has failed at every attempt for a long time, while its member was reading other blocks.
#pragma once

#include <map>
#include <utility>

#include "disk/timing.h"
#include "stripe/rows.h"

namespace gfraid {

class SliceImage;

class ReadRetries {
 public:
  explicit ReadRetries(const Timing& timing) : timing_(timing) {}

  // Notes an attempt that could not make up the rows `missing`. True if they may be given up.
  bool note_failure(const SliceImage& image, Rows missing);

  // To be waited before the next attempt. It doubles each time, up to a bound.
  Duration next_pause();
  // The sum of those.
  Duration waited() const { return waited_; }
  // Whether it is too early even to report a row as unreadable. Glitches in quick succession can
  // pass for bad sectors once, but hardly three times.
  bool has_just_begun() const { return pauses_ < 2; }

 private:
  struct Streak {
    Instant since;
    int failures = 0;
  };

  Timing timing_;
  std::map<std::pair<int, int>, Streak> streaks_;  // By position and row.
  Duration pause_{};
  Duration waited_{};
  int pauses_ = 0;
};

}  // namespace gfraid
