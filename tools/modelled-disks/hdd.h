// A spinning disk with one head, equal tracks with ideal skew, a queue that it reorders, a write
// cache and read-ahead. The head does one job at a time.
#pragma once

#include <deque>
#include <map>

#include "disk_model.h"

namespace gfraid::modelled {

class Hdd : public DiskModel {
 public:
  Hdd(Answers& answers, int64_t size_bytes) : DiskModel(answers), size_bytes_(size_bytes) {}

  void submit(const Request& request) override;
  Seconds next_step() const override { return job_ == Job::none ? kNever : job_ends_; }
  void step() override;

 private:
  enum class Job { none, request, destage, read_ahead };
  using Queue = std::deque<Request>;
  using DirtyExtents = std::map<int64_t, int64_t>;  // From begin to end.

  template <class Iterator>
  struct Candidate {
    Iterator which;
    Seconds time_to_reach = kNever;
  };

  void proceed(Seconds now);
  void reply(const Request& request, Seconds now);

  void admit_to_cache(Seconds now);
  void answer_cached_reads(Seconds now);
  void add_dirty(Extent bytes);
  void add_clean(Extent bytes);
  Extent uncached_part(const Request& request) const;
  void follow_stream(const Request& read);

  void choose_job(Seconds now);
  Candidate<Queue::iterator> nearest_request(Seconds now);
  Candidate<DirtyExtents::iterator> nearest_dirty_extent(Seconds now);
  void start_request(const Queue::iterator& request, Seconds now);
  void start_destage(DirtyExtents::iterator extent, Seconds now);
  void start(Job job, Extent bytes, Seconds now);
  Seconds time_to_reach(int64_t offset, Seconds now) const;

  const int64_t size_bytes_;
  Queue for_head_;   // Reads and FUA writes.
  Queue for_cache_;  // Other writes, and flushes.

  DirtyExtents dirty_;
  int64_t dirty_bytes_ = 0;   // With those that the head is writing.
  std::deque<Extent> clean_;  // What the head has lately read or written, oldest first.
  int64_t last_read_end_ = 0;
  Extent read_ahead_;

  Job job_ = Job::none;
  Request job_request_;
  Extent job_bytes_;
  Seconds job_ends_ = 0;
  int64_t head_ = 0;  // Where the job leaves it.
  int64_t elevator_ = 0;
  Seconds destage_run_ = 0;  // For how long destaging has kept requests from the head.
};

}  // namespace gfraid::modelled
