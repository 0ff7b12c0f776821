// The disks' side of the SharedClock. While the clock is slowed, whatever time the guest would
// only spend waiting is skipped. So a run takes as long as its emulation, whatever the slowdown.
#pragma once

#include <filesystem>

#include "disk_model.h"
#include "process_watch.h"
#include "shared_clock.h"

namespace gfraid::modelled {

class Timekeeper {
 public:
  static constexpr int64_t kMaxSlowdown = 1'000'000;

  // Makes the file, which must not exist. With an empty path, the clock is not shared.
  explicit Timekeeper(const std::filesystem::path& file);
  Timekeeper(const Timekeeper&) = delete;
  Timekeeper& operator=(const Timekeeper&) = delete;
  ~Timekeeper();

  Seconds now() const;
  Seconds skipped() const;
  void set_slowdown(int64_t factor);

  // How long to sleep, in the host's time, so as to miss neither the event nor a chance to skip.
  timespec sleep_before(Seconds event) const;

  bool may_skip();
  // Skips to the event, or to the guest's next timer. True if the guest sleeps on.
  bool skip_towards(Seconds event);

 private:
  bool has_slowed_guest() const { return clock_->slowdown() > 1 && clock_->guest_pid != 0; }

  SharedClock* clock_;
  Nanoseconds start_;
  Nanoseconds skipped_ = 0;
  ProcessWatch guest_;
};

}  // namespace gfraid::modelled
