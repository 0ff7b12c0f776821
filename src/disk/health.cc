#include "disk/health.h"

#include <algorithm>
#include <utility>

#include "base/units.h"

namespace gfraid {
namespace {

using namespace std::chrono_literals;

// A disk with this many bad blocks is worn. The count is halved every day, so that age alone does
// not reach the limit.
constexpr int kMostBadSectors = 64;
constexpr int kTicksPerDay = 24 * 60 * 60;
// Failed ranges beyond this many are not recorded. The next read, or a scrub, finds them again.
constexpr size_t kMostFailedReads = 1024;

constexpr uint64_t kReadsPerPace = 8;
constexpr int kTicksThatAPaceLasts = 8;
constexpr int kPacesForAVerdict = 2;
// Multiples of the peers' service time. The gap between them keeps the verdict from flapping.
constexpr int kBecomesSlowAt = 3;
constexpr int kStaysSlowAt = 2;
// A shorter service time never counts as slow, since decoding would hardly be quicker.
constexpr Duration kNeverSlow = 1ms;
// A healthy spinning disk may take this long over a read while its peers stream. That delays nobody
// else, unless requests are queueing on it.
constexpr Duration kLongestSeek = 25ms;
// A multiple of the peers' latency, so that load on the whole array makes readers wait longer.
constexpr int kPatienceFactor = 10;

}  // namespace

Readiness Health::readiness() const {
  if (is_unreadable_ || is_starved_ || is_silent()) return Readiness::unable;
  return is_slow_ || is_worn_ || is_late() ? Readiness::reluctant : Readiness::ready;
}

void Health::note_bad_sector(uint64_t offset) {
  const Range block{offset, offset + kBlockBytes};
  const std::lock_guard lock(mutex_);
  if (is_worn_ || unhealed_.intersects(block)) return;
  unhealed_.insert(block);
  if (++bad_sectors_ >= kMostBadSectors) mark_worn();
}

void Health::note_healed(Range bytes) {
  const std::lock_guard lock(mutex_);
  unhealed_.erase(bytes);
}

void Health::note_failed_read(Range bytes) {
  const std::lock_guard lock(mutex_);
  if (failed_reads_.range_count() < kMostFailedReads) failed_reads_.insert(bytes);
}

std::vector<Range> Health::take_failed_reads() {
  const std::lock_guard lock(mutex_);
  return std::exchange(failed_reads_, {}).ranges();
}

void Health::poll(const DiskCounts& counts) {
  const DiskCounts before = std::exchange(at_last_poll_, counts);
  const bool has_succeeded = counts.successes() > before.successes();
  const bool has_failed = counts.failures > before.failures;
  const bool keeps_us_waiting = counts.longest_wait > 0s && !has_succeeded && !has_failed;
  // A successful read clears `is_unreadable_`, except in the poll period whose failures set it:
  // that read may have come before the failures.
  if (counts.reads > before.reads && (!has_failed || unreadable_polls_ > 0)) is_unreadable_ = false;
  is_starved_ = counts.is_starved;

  polls_since_success_ = has_succeeded ? 0 : polls_since_success_ + 1;
  silent_polls_ = keeps_us_waiting ? silent_polls_ + 1 : 0;
  unreadable_polls_ = is_unreadable_ ? unreadable_polls_ + 1 : 0;
  if (++polls_ % (kTicksPerDay * timing_.tick / timing_.poll_period()) == 0) {
    const std::lock_guard lock(mutex_);
    bad_sectors_ -= bad_sectors_ / 2;
  }
  measure_latency(counts);
}

// If the disk is never idle, its service time is the time between two completions. Otherwise it has
// hardly any queue, so its service time is its latency. The smaller of the two covers both cases.
void Health::measure_latency(const DiskCounts& counts) {
  const uint64_t reads = counts.reads - at_last_pace_.reads;
  if (reads < kReadsPerPace) return;
  const DiskCounts before = std::exchange(at_last_pace_, counts);
  const Duration elapsed = (polls_ - std::exchange(pace_poll_, polls_)) * timing_.poll_period();
  const Duration latency = (counts.read_time - before.read_time) / reads;
  const Duration between_answers = elapsed / (counts.successes() - before.successes());
  pace_ = {latency, std::min(latency, between_answers)};
}

std::optional<ReadLatency> Health::pace() const {
  const Duration age = (polls_ - pace_poll_) * timing_.poll_period();
  return age <= kTicksThatAPaceLasts * timing_.tick ? pace_ : std::nullopt;
}

void Health::compare_with(const ReadLatency& peers) {
  patience_ = std::max(timing_.tick / 4, kPatienceFactor * peers.latency);
  if (!pace_ || pace_poll_ != polls_) return;
  const int factor = is_slow_ ? kStaysSlowAt : kBecomesSlowAt;
  const bool has_queue = 2 * pace_->service_time < pace_->latency;
  const Duration floor = rotational_ && !has_queue ? kLongestSeek : kNeverSlow;
  const bool seems_slow = pace_->service_time > std::max(floor, factor * peers.service_time);
  contrary_paces_ = seems_slow == is_slow_ ? 0 : contrary_paces_ + 1;
  if (contrary_paces_ < kPacesForAVerdict) return;
  contrary_paces_ = 0;
  is_slow_ = seems_slow;
}

void Health::clear() {
  is_slow_ = is_unreadable_ = is_worn_ = false;
  unreadable_polls_ = 0;
  contrary_paces_ = 0;
  const std::lock_guard lock(mutex_);
  bad_sectors_ = 0;
  unhealed_ = {};
}

Condition Health::condition() const {
  if (is_worn_ || unreadable_for() >= timing_.tick) return Condition::failing;
  return is_slow_ || is_hung() ? Condition::slow : Condition::good;
}

bool Health::can_be_relied_on() const { return condition() != Condition::failing && !is_hung(); }

}  // namespace gfraid
