#include "hdd.h"

#include <cmath>

#include "base/units.h"

namespace gfraid::modelled {
namespace {

constexpr Seconds kTurnTime = 60.0 / 7200;
constexpr Seconds kShortestSeek = 0.6e-3;
constexpr Seconds kLongestSeek = 7.2e-3;
constexpr Seconds kCommandTime = 50e-6;
constexpr double kPlatterBytesPerSecond = 200e6;
constexpr double kHddLinkBytesPerSecond = 550e6;
constexpr double kTrackBytes = kPlatterBytesPerSecond * kTurnTime;
// Keeps a rounding error from costing a whole turn, when the sector is right under the head.
constexpr double kSlackTurns = 1e-6;

constexpr size_t kReorderedRequests = 32;
constexpr Seconds kLongestWait = 1;  // After that, no later request overtakes.

constexpr int64_t kCacheBytes = 64 * kMiB;
constexpr size_t kMaxDirtyExtents = 256;
constexpr size_t kMaxCleanExtents = 64;
constexpr int64_t kDestageStepBytes = kMiB;
constexpr Seconds kLongestDestageRun = 20e-3;

constexpr int64_t kReadAheadBytes = 2 * kMiB;
constexpr int64_t kReadAheadStepBytes = 64 * kKiB;
constexpr int64_t kStreamGapBytes = 256 * kKiB;  // Reads this close count as sequential.

}  // namespace

void Hdd::submit(const Request& request) {
  const bool needs_head =
      request.operation == Operation::read || request.operation == Operation::fua_write;
  (needs_head ? for_head_ : for_cache_).push_back(request);
  proceed(request.arrival);
}

void Hdd::step() {
  if (job_ == Job::request) reply(job_request_, job_ends_);
  if (job_ == Job::destage) dirty_bytes_ -= job_bytes_.size();
  add_clean(job_bytes_);
  job_ = Job::none;
  proceed(job_ends_);
}

void Hdd::proceed(Seconds now) {
  admit_to_cache(now);
  answer_cached_reads(now);
  if (job_ == Job::none) choose_job(now);
}

void Hdd::reply(const Request& request, Seconds now) {
  answer(request, now + slowness_ * kCommandTime, kHddLinkBytesPerSecond);
}

// Writes and flushes pass in order, so a flush holds back the writes behind it.
void Hdd::admit_to_cache(Seconds now) {
  for (; !for_cache_.empty(); for_cache_.pop_front()) {
    Request& request = for_cache_.front();
    if (request.operation != Operation::flush) {
      if (dirty_bytes_ + request.bytes.size() > kCacheBytes) return;
      if (dirty_.size() >= kMaxDirtyExtents) return;
      add_dirty(request.bytes);
      if (request.operation == Operation::write_and_flush) request.operation = Operation::flush;
    }
    if (request.operation == Operation::flush && dirty_bytes_ > 0) return;
    reply(request, now);
  }
}

void Hdd::answer_cached_reads(Seconds now) {
  std::erase_if(for_head_, [&](const Request& request) {
    if (request.operation != Operation::read || uncached_part(request).size() > 0) return false;
    follow_stream(request);
    reply(request, now);
    return true;
  });
}

void Hdd::add_dirty(Extent bytes) {
  auto it = dirty_.upper_bound(bytes.begin);
  if (it != dirty_.begin() && std::prev(it)->second >= bytes.begin) --it;
  for (; it != dirty_.end() && it->first <= bytes.end; it = dirty_.erase(it)) {
    bytes = {std::min(bytes.begin, it->first), std::max(bytes.end, it->second)};
    dirty_bytes_ -= it->second - it->first;
  }
  dirty_[bytes.begin] = bytes.end;
  dirty_bytes_ += bytes.size();
}

void Hdd::add_clean(Extent bytes) {
  std::erase_if(clean_, [&](Extent old) {
    if (old.end != bytes.begin) return false;
    bytes.begin = std::max(old.begin, bytes.end - 2 * kReadAheadBytes);
    return true;
  });
  clean_.push_back(bytes);
  if (clean_.size() > kMaxCleanExtents) clean_.pop_front();
}

Extent Hdd::uncached_part(const Request& request) const {
  Extent rest = request.bytes;
  if (request.operation != Operation::read) return rest;
  const auto trim = [&](Extent held) {
    if (held.begin <= rest.begin && rest.begin < held.end) rest.begin = held.end;
  };
  std::ranges::for_each(clean_, trim);
  const auto next = dirty_.upper_bound(rest.begin);
  if (next != dirty_.begin()) trim({std::prev(next)->first, std::prev(next)->second});
  return rest;
}

void Hdd::follow_stream(const Request& read) {
  const bool is_sequential = std::abs(read.bytes.begin - last_read_end_) <= kStreamGapBytes;
  last_read_end_ = read.bytes.end;
  read_ahead_.end = is_sequential ? last_read_end_ + kReadAheadBytes : 0;
}

// The nearest goes first. Destaging competes with requests only if a write or flush waits for it.
void Hdd::choose_job(Seconds now) {
  const auto request = nearest_request(now);
  const bool is_cache_pressed =
      !for_cache_.empty() && destage_run_ < slowness_ * kLongestDestageRun;
  if (for_head_.empty() || is_cache_pressed) {
    const auto extent = nearest_dirty_extent(now);
    if (extent.time_to_reach < request.time_to_reach) return start_destage(extent.which, now);
  }
  if (!for_head_.empty()) return start_request(request.which, now);
  if (head_ == read_ahead_.begin && read_ahead_.size() > 0) {
    start(Job::read_ahead, {head_, head_ + kReadAheadStepBytes}, now);
    read_ahead_.begin = head_;
  }
}

Hdd::Candidate<Hdd::Queue::iterator> Hdd::nearest_request(Seconds now) {
  Candidate<Queue::iterator> best{for_head_.end()};
  auto it = for_head_.begin();
  for (size_t seen = 0; it != for_head_.end() && seen < kReorderedRequests; ++it, ++seen) {
    const Seconds time = time_to_reach(uncached_part(*it).begin, now);
    if (time < best.time_to_reach) best = {it, time};
    if (now - it->arrival > slowness_ * kLongestWait) break;
  }
  return best;
}

// The elevator goes upwards, and takes the soonest of its next few stops.
Hdd::Candidate<Hdd::DirtyExtents::iterator> Hdd::nearest_dirty_extent(Seconds now) {
  Candidate<DirtyExtents::iterator> best{dirty_.end()};
  auto it = dirty_.lower_bound(elevator_);
  if (it == dirty_.end()) it = dirty_.begin();
  if (it != dirty_.end()) elevator_ = it->first;
  for (size_t seen = 0; it != dirty_.end() && seen < kReorderedRequests; ++it, ++seen) {
    const Seconds time = time_to_reach(it->first, now);
    if (time < best.time_to_reach) best = {it, time};
  }
  return best;
}

void Hdd::start_request(const Queue::iterator& request, Seconds now) {
  job_request_ = *request;
  for_head_.erase(request);
  destage_run_ = 0;
  start(Job::request, uncached_part(job_request_), now);
  if (job_request_.operation != Operation::read) return;
  follow_stream(job_request_);
  read_ahead_.begin = head_;
}

void Hdd::start_destage(DirtyExtents::iterator extent, Seconds now) {
  const auto [begin, end] = *extent;
  const int64_t step_end = std::min(end, begin + kDestageStepBytes);
  dirty_.erase(extent);
  if (step_end < end) dirty_[step_end] = end;
  start(Job::destage, {begin, step_end}, now);
  destage_run_ = for_head_.empty() ? 0 : destage_run_ + job_ends_ - now;
}

void Hdd::start(Job job, Extent bytes, Seconds now) {
  const Seconds time =
      time_to_reach(bytes.begin, now) + transfer_time(bytes, kPlatterBytesPerSecond);
  if (static_cast<double>(std::abs(bytes.begin - head_)) >= kTrackBytes) ++seeks_;
  busy_time_ += time;
  job_ = job;
  job_bytes_ = bytes;
  job_ends_ = now + time;
  head_ = bytes.end;
}

// The seek, and then the wait for the sector to come round.
Seconds Hdd::time_to_reach(int64_t offset, Seconds now) const {
  const auto distance = static_cast<double>(std::abs(offset - head_));
  const double stroke = distance / static_cast<double>(size_bytes_);
  const Seconds seek = distance < kTrackBytes
                           ? 0
                           : kShortestSeek + (kLongestSeek - kShortestSeek) * std::sqrt(stroke);
  const double turns = static_cast<double>(offset) / kTrackBytes -
                       (now / slowness_ + seek) / kTurnTime + kSlackTurns;
  return slowness_ * (seek + (turns - std::floor(turns) - kSlackTurns) * kTurnTime);
}

}  // namespace gfraid::modelled
