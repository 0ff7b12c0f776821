#include "workload.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <mutex>
#include <numeric>
#include <random>
#include <thread>

#include "base/error.h"
#include "codec/load.h"
#include "codec/transform.h"

namespace gfraid::bench {
namespace {

// Submits each job as a batch of its own, round and round, and sleeps while it must wait.
class BatchLoop {
 public:
  explicit BatchLoop(std::span<const Job> jobs) {
    for (const Job& job : jobs) idle_.push_back(&batches_.emplace_back(*this, job));
  }

  Rate run(Codec& codec, size_t depth, Urgency urgency, double seconds) {
    const Stopwatch stopwatch;
    depth = std::min(depth, batches_.size());
    size_t count = 0;
    for (; count < batches_.size() || stopwatch.seconds() < seconds; ++count) {
      std::unique_lock lock(mutex_);
      // A deep queue is topped up in bursts, not with a wake-up for each batch.
      if (in_flight() == depth) wait_for_fewer_than(depth - depth / 8, lock);
      OneJob& batch = *idle_.front();
      idle_.pop_front();
      lock.unlock();
      if (codec.submit(batch, urgency)) batch.finished();
    }
    std::unique_lock lock(mutex_);
    wait_for_fewer_than(1, lock);
    if (abandoned_) throw Error("the GPU failed: {}", codec.status().fallback_reason);
    return stopwatch.rate(count * codec::load_of(batches_.front().jobs()).bytes);
  }

 private:
  struct OneJob final : Batch {
    OneJob(BatchLoop& owner, const Job& only) : loop(owner), job(only) {}

    std::span<const Job> jobs() override { return {&job, loop.abandoned_ ? 0U : 1U}; }
    void replace_outputs() override { loop.abandoned_ = true; }
    void finished() override {
      const std::lock_guard lock(loop.mutex_);
      loop.idle_.push_back(this);
      if (loop.in_flight() < loop.wake_below_) loop.changed_.notify_one();
    }

    BatchLoop& loop;
    Job job;
  };

  size_t in_flight() const { return batches_.size() - idle_.size(); }

  void wait_for_fewer_than(size_t count, std::unique_lock<std::mutex>& lock) {
    wake_below_ = count;
    changed_.wait(lock, [&] { return in_flight() < count; });
  }

  std::deque<OneJob> batches_;
  std::atomic<bool> abandoned_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<OneJob*> idle_;
  size_t wake_below_ = 0;
};

// Calls `work` with a share of the jobs on each of so many threads.
void share_out(std::span<const Job> jobs, size_t threads,
               const std::function<void(std::span<const Job>)>& work) {
  threads = std::clamp<size_t>(threads, 1, jobs.size());
  std::vector<std::jthread> workers;
  workers.reserve(threads);
  for (size_t i = 0; i < threads; ++i) {
    workers.emplace_back(work, std::span(jobs.begin() + jobs.size() * i / threads,
                                         jobs.begin() + jobs.size() * (i + 1) / threads));
  }
}

}  // namespace

Workload::Workload(std::span<std::byte> memory, Shape shape, size_t chunk_bytes, size_t pitch_bytes)
    : shape_(shape),
      chunk_bytes_(chunk_bytes),
      encoder_(make_transform(encode_matrix(shape.k, shape.m))) {
  std::vector<int> positions(shape.k + shape.m);
  std::iota(positions.begin(), positions.end(), 0);
  const std::span all(positions);
  decoder_ = make_transform(decode_matrix(shape.k, all.last(shape.k), all.first(shape.m)));

  chunks_.resize(memory.size() / pitch_bytes / all.size() * all.size());
  if (chunks_.empty()) throw Error("no {}+{} stripe fits; raise --memory", shape.k, shape.m);
  for (size_t i = 0; i < chunks_.size(); ++i) chunks_[i] = &memory[i * pitch_bytes];
  sums_.resize(chunks_.size() * (chunk_bytes / kSummedBlockBytes));
  std::ranges::shuffle(chunks_, std::mt19937());
  share_out(jobs(Operation::encode), std::thread::hardware_concurrency(), codec::run_with_isal);
}

std::vector<Job> Workload::jobs(Operation operation) {
  const auto [k, m] = shape_;
  std::vector<Job> jobs;
  for (size_t first = 0; first < chunks_.size(); first += k + m) {
    const std::span stripe = std::span(chunks_).subspan(first, k + m);
    jobs.push_back(operation != Operation::decode
                       ? Job{encoder_.get(), stripe.first(k), stripe.last(m), chunk_bytes_}
                       : Job{decoder_.get(), stripe.last(k), stripe.first(m), chunk_bytes_});
    if (operation == Operation::encode_with_sums)
      jobs.back().sums = &sums_[first * jobs.back().block_count()];
  }
  return jobs;
}

// Any k positions fix the others, so parity that agrees proves a decode right too.
void Workload::check(Operation operation) {
  std::atomic<bool> wrong = false;
  const auto check_share = [&](std::span<const Job> share) {
    std::vector<std::byte> scratch(chunk_bytes_ * shape_.m);
    std::vector<std::byte*> expected(shape_.m);
    for (int row = 0; row < shape_.m; ++row) expected[row] = &scratch[row * chunk_bytes_];
    for (const Job& job : share) {
      std::vector<uint32_t> sums(job.sum_count());
      const Job again{job.transform, job.inputs, expected, chunk_bytes_, job.output, sums.data()};
      codec::run_with_isal({&again, 1});
      if (!std::equal(sums.begin(), sums.end(), job.sums)) wrong = true;
      for (int row = 0; row < shape_.m; ++row) {
        if (std::memcmp(expected[row], job.outputs[row], chunk_bytes_) != 0) wrong = true;
      }
    }
  };
  share_out(jobs(operation == Operation::decode ? Operation::encode : operation),
            std::thread::hardware_concurrency(), check_share);
  if (wrong) throw Error("the results for {}+{} are wrong", shape_.k, shape_.m);
}

Rate Workload::run(Operation operation, const std::function<Rate(std::span<const Job>)>& code) {
  const std::vector<Job> all = jobs(operation);
  for (const Job& job : all) {
    for (std::byte* output : job.outputs) std::memset(output, 0xa5, chunk_bytes_);
  }
  std::ranges::fill(sums_, 0);
  const Rate rate = code(all);
  check(operation);
  return rate;
}

Rate Workload::run_batches(Codec& codec, Operation operation, size_t depth, Urgency urgency,
                           double seconds) {
  return run(operation, [&](std::span<const Job> all) {
    return BatchLoop(all).run(codec, depth, urgency, seconds);
  });
}

Rate Workload::run_isal(Operation operation, int threads, double seconds) {
  return run(operation, [&](std::span<const Job> all) {
    std::atomic<uint64_t> bytes = 0;
    const Stopwatch stopwatch;
    share_out(all, threads, [&](std::span<const Job> share) {
      do {
        codec::run_with_isal(share);
        bytes += codec::load_of(share).bytes;
      } while (stopwatch.seconds() < seconds);
    });
    return stopwatch.rate(bytes);
  });
}

}  // namespace gfraid::bench
