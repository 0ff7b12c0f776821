// Batches that check themselves against the reference.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <mutex>
#include <random>
#include <vector>

#include "codec/transform.h"
#include "gfraid/codec.h"

namespace gfraid::codec {

// Hands out buffers of random bytes. It is never unmapped, since a lost GPU may write to it.
class Arena {
 public:
  explicit Arena(size_t bytes = size_t{32} << 20)
      : memory_(static_cast<std::byte*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
                bytes) {}

  std::span<std::byte> memory() const { return memory_; }
  void reuse() { used_bytes_ = 0; }

  std::byte* take(size_t bytes) {
    const size_t offset = used_bytes_.fetch_add(bytes);
    if (offset + bytes > memory_.size()) std::abort();
    std::mt19937_64 random(++seed_);
    for (size_t i = 0; i < bytes; i += sizeof(uint64_t)) {
      const uint64_t word = random();
      std::memcpy(&memory_[offset + i], &word, sizeof word);
    }
    return &memory_[offset];
  }

 private:
  std::span<std::byte> memory_;
  std::atomic<size_t> used_bytes_ = 0;
  std::atomic<uint64_t> seed_ = 0;
};

// Set once, and waited for.
class Flag {
 public:
  void set() {
    const std::lock_guard lock(mutex_);
    is_set_ = true;
    changed_.notify_all();
  }
  void wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return is_set_; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_set_ = false;
};

class TestBatch final : public Batch {
 public:
  static constexpr uint32_t kNoSum = 0xdeadbeef;  // What a job's sums hold at first.

  explicit TestBatch(Arena& arena) : arena_(arena) {}

  // Random inputs, unless they are given.
  TestBatch& add(const Matrix& matrix, size_t length_bytes,
                 std::vector<const std::byte*> inputs = {}, Output output = Output::products) {
    while (std::ssize(inputs) < matrix.columns()) inputs.push_back(arena_.take(length_bytes));
    Case& added = cases_.emplace_back(Case{make_transform(matrix), std::move(inputs)});
    Job job{added.transform.get(), added.inputs, {}, length_bytes, output};
    added.outputs.resize(job.output_count());
    job.outputs = added.outputs;
    jobs_.push_back(job);
    take_outputs(jobs_.size() - 1);
    return *this;
  }

  // For the job that was added last.
  TestBatch& with_sums() {
    Job& job = jobs_.back();
    cases_.back().sums.assign(job.summed_buffers() * job.block_count(), kNoSum);
    job.sums = cases_.back().sums.data();
    return *this;
  }

  TestBatch& add_random(std::mt19937& random) {
    const int most_columns = random() % 4 == 0 ? Matrix::kMaxColumns : 12;
    const int rows = int(1 + random() % Matrix::kMaxRows);
    Matrix matrix(rows, int(1 + random() % most_columns));
    for (int row = 0; row < matrix.rows(); ++row) {
      for (int column = 0; column < matrix.columns(); ++column) {
        matrix.at(row, column) = static_cast<uint8_t>(random());
      }
    }
    const Output output = random() % 4 == 0 ? Output::verdict : Output::products;
    if (random() % 4 == 0) {
      return add(matrix, (1 + random() % 2) * kSummedBlockBytes, {}, output).with_sums();
    }
    return add(matrix, random() % (1100 / matrix.columns()) * kJobAlignmentBytes, {}, output);
  }

  // True if it ran on this thread.
  bool start(Codec& codec, Urgency urgency = Urgency::bulk) {
    const bool ran = codec.submit(*this, urgency);
    if (ran) finished();
    return ran;
  }

  bool wait_and_check() {
    finished_.wait();
    return std::ranges::all_of(jobs_, is_done) && finishes_ == 1;
  }

  // Whether the outputs and sums are what the reference makes of the inputs.
  static bool is_done(const Job& job) {
    std::vector expected(job.outputs.size(), std::vector<std::byte>(job.output_bytes()));
    std::vector<std::byte*> starts(expected.size());
    std::ranges::transform(expected, starts.begin(), [](auto& bytes) { return bytes.data(); });
    std::vector<uint32_t> sums(job.sum_count());
    run_reference({job.transform, job.inputs, starts, job.length_bytes, job.output, sums.data()});
    return std::equal(sums.begin(), sums.end(), job.sums) &&
           std::ranges::equal(
               expected, job.outputs, [](const auto& bytes, const std::byte* output) {
                 return bytes.empty() || std::memcmp(bytes.data(), output, bytes.size()) == 0;
               });
  }

  int replacements() const { return replacements_; }

  std::span<const Job> jobs() override { return jobs_; }

  void replace_outputs() override {
    ++replacements_;
    for (size_t i = 0; i < jobs_.size(); ++i) take_outputs(i);
  }

  void finished() override {
    ++finishes_;
    finished_.set();
  }

 private:
  struct Case {
    std::shared_ptr<const Transform> transform;
    std::vector<const std::byte*> inputs;
    std::vector<std::byte*> outputs;
    std::vector<uint32_t> sums;
  };

  void take_outputs(size_t job) {
    const size_t bytes = std::max(jobs_[job].output_bytes(), kJobAlignmentBytes);
    for (std::byte*& output : cases_[job].outputs) output = arena_.take(bytes);
  }

  Arena& arena_;
  std::deque<Case> cases_;
  std::vector<Job> jobs_;
  int replacements_ = 0;
  std::atomic<int> finishes_ = 0;
  Flag finished_;
};

}  // namespace gfraid::codec
