// How one disk is doing. A disk in service may be:
//
//   late        a read of it was abandoned, and has not ended yet
//   silent      it has had requests for a tick, and has answered none
//   slow        it takes several times as long over a read as its peers do
//   unreadable  it fails every read, wherever that is
//   worn        it has had too many bad or wrong blocks, or one that a rewrite did not cure
//
// Only `worn` stays until an admin clears it. None of these takes the disk out of service.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "base/range_set.h"
#include "disk/timing.h"

namespace gfraid {

// What a disk's queue has seen. Times count from when the kernel got a request.
struct DiskCounts {
  uint64_t reads = 0;   // Successful ones.
  uint64_t writes = 0;  // Successful ones, including flushes and zeroings.
  uint64_t read_bytes = 0;
  uint64_t written_bytes = 0;
  uint64_t failures = 0;
  Duration read_time{};
  Duration write_time{};
  Duration longest_wait{};  // Among the requests that the kernel has now.
  bool is_busy = false;     // Some request is pending, however new.
  bool is_starved = false;  // For a tick, the host has had no thread or memory for a request.

  uint64_t successes() const { return reads + writes; }
};

// The health that the admin is shown.
enum class Condition { good, slow, failing };

// What a reader should make of a disk.
enum class Readiness {
  ready,
  reluctant,  // Late, slow or worn: it will probably supply the blocks, but others are quicker.
  unable,     // Silent or unreadable, or the host cannot start its requests.
};

// How fast a disk has been reading recently.
struct ReadLatency {
  Duration latency;
  // The latency less the time spent behind other requests, so that a busy disk is not a slow one.
  Duration service_time;
};

class Health {
 public:
  Health(const Timing& timing, bool rotational)
      : timing_(timing), rotational_(rotational), patience_(timing.tick / 4) {}

  // From any executor:

  Readiness readiness() const;
  bool is_silent() const { return silent_for() >= timing_.tick; }
  bool is_starved() const { return is_starved_; }
  bool is_late() const { return late_reads_ > 0; }
  bool is_unreadable() const { return is_unreadable_; }
  bool is_worn() const { return is_worn_; }
  Duration silent_for() const { return silent_polls_.load() * timing_.poll_period(); }
  Duration unreadable_for() const { return unreadable_polls_.load() * timing_.poll_period(); }
  // How long a read with Patience::brief is waited for.
  Duration patience() const { return patience_; }

  void count_late_reads(int change) { late_reads_ += change; }
  // `offset` is into the member's data. A block is not counted again until it has been healed.
  void note_bad_sector(uint64_t offset);
  void note_healed(Range bytes);
  void mark_unreadable() { is_unreadable_ = true; }
  void mark_worn() { is_worn_ = true; }
  // Ranges of the disk where an impatient read failed, kept for a later repair.
  void note_failed_read(Range bytes);
  std::vector<Range> take_failed_reads();

  // On the home executor only:

  // Once every Timing::poll_period().
  void poll(const DiskCounts& counts);
  // After poll(). `peers` is the pace of a typical other member.
  void compare_with(const ReadLatency& peers);
  void clear();

  Condition condition() const;
  // Whether it counts towards the array's redundancy.
  bool can_be_relied_on() const;
  bool is_slow() const { return is_slow_; }
  bool has_succeeded_within(int polls) const { return polls_since_success_ < polls; }
  // Nothing if the disk has had too few reads recently.
  std::optional<ReadLatency> pace() const;

 private:
  bool is_hung() const { return silent_for() >= 5 * timing_.tick; }
  void measure_latency(const DiskCounts& counts);

  const Timing timing_;
  const bool rotational_;
  std::atomic<int> late_reads_ = 0;
  std::atomic<int64_t> silent_polls_ = 0;
  std::atomic<int64_t> unreadable_polls_ = 0;
  std::atomic<bool> is_slow_ = false;
  std::atomic<bool> is_unreadable_ = false;
  std::atomic<bool> is_worn_ = false;
  std::atomic<bool> is_starved_ = false;
  std::atomic<Duration> patience_;

  std::mutex mutex_;
  int bad_sectors_ = 0;
  RangeSet unhealed_;
  RangeSet failed_reads_;

  // These belong to the home executor.
  int64_t polls_ = 0;
  int64_t polls_since_success_ = 0;
  DiskCounts at_last_poll_;
  std::optional<ReadLatency> pace_;
  int64_t pace_poll_ = 0;  // The value of `polls_` when `pace_` was measured.
  DiskCounts at_last_pace_;
  int contrary_paces_ = 0;  // Consecutive measurements that contradict `is_slow_`.
};

}  // namespace gfraid
