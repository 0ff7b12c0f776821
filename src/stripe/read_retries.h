// Tracks the attempts to read a slice that has rows with too few readable blocks.
//
// Such a row is not yet lost, since most errors are transient. Its blocks may be given up only when
// each has failed every attempt for a long time, while its member read other blocks (Rule 14).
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

  // Records an attempt that could not read or decode the rows `missing`. Returns true if they may
  // now be given up.
  bool note_failure(const SliceImage& image, Rows missing);

  // How long to wait before the next attempt. The pause doubles each time, up to a bound.
  Duration next_pause();
  // The sum of the pauses so far.
  Duration waited() const { return waited_; }
  // Whether it is too early even to report a row as unreadable. Transient errors in quick
  // succession can look like a bad sector on one attempt, but hardly on three.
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
