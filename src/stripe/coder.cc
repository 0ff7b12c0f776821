#include "stripe/coder.h"

#include <numeric>
#include <set>

#include "base/executor.h"

namespace gfraid {
namespace {

// The largest transform is about 100 KiB, and a steady workload needs about one for each slot.
constexpr size_t kMaxCachedTransforms = 256;

class AwaitedBatch final : public std::suspend_always, private Batch {
 public:
  AwaitedBatch(Codec& codec, const RecycledVector<Coding>& codings, Urgency urgency)
      : codec_(codec), codings_(codings), urgency_(urgency) {
    build_jobs();
  }
  AwaitedBatch(const AwaitedBatch&) = delete;

  bool await_suspend(std::coroutine_handle<> self) {
    coroutine_ = self;
    return !codec_.submit(*this, urgency_);
  }

 private:
  std::span<const Job> jobs() override { return jobs_; }
  void finished() override { executor_.post(coroutine_); }

  void replace_outputs() override {
    std::set<Buffer*> outputs;
    for (const Coding& coding : codings_) {
      outputs.insert(coding.outputs.begin(), coding.outputs.end());
    }
    for (Buffer* output : outputs) output->quarantine();
    build_jobs();
  }

  // One job for each run of rows.
  void build_jobs() {
    size_t pointer_count = 0;
    for (const Coding& coding : codings_) {
      const int runs = std::popcount(coding.rows & ~(coding.rows << 1));
      pointer_count += runs * (coding.inputs.size() + coding.outputs.size());
    }
    jobs_.clear();
    pointers_.clear();
    pointers_.reserve(pointer_count);
    for (const Coding& coding : codings_) {
      uint32_t* sums = coding.sums;
      for (Rows rows = coding.rows; rows != 0;) {
        const Range run = take_run(rows);
        GFRAID_CHECK(run.end <= coding.inputs.front()->size());
        const size_t first = pointers_.size();
        for (const Buffer* input : coding.inputs) pointers_.push_back(input->data() + run.begin);
        for (const Buffer* output : coding.outputs) pointers_.push_back(output->data() + run.begin);
        const std::span<std::byte* const> all = std::span(pointers_).subspan(first);
        jobs_.push_back({coding.transform.get(), all.first(coding.inputs.size()),
                         all.last(coding.outputs.size()), run.size(), coding.output, sums});
        sums += jobs_.back().sum_count();
      }
    }
  }

  Codec& codec_;
  const RecycledVector<Coding>& codings_;
  const Urgency urgency_;
  Executor& executor_ = Executor::current();
  std::coroutine_handle<> coroutine_;
  RecycledVector<std::byte*> pointers_;
  RecycledVector<Job> jobs_;
};

}  // namespace

std::shared_ptr<const Transform> Coder::encoder(const Geometry& geometry) {
  Positions all(geometry.slots());
  std::iota(all.begin(), all.end(), 0);
  return decoder(std::span(all).first(geometry.data_members),
                 std::span(all).last(geometry.parity_members));
}

std::shared_ptr<const Transform> Coder::decoder(std::span<const int> known,
                                                std::span<const int> wanted) {
  return transform(Kind::decode, static_cast<int>(known.size()), known, wanted);
}

std::shared_ptr<const Transform> Coder::updater(int k, std::span<const int> changed,
                                                std::span<const int> parities) {
  return transform(Kind::update, k, changed, parities);
}

std::shared_ptr<const Transform> Coder::verifier(int k, std::span<const int> present) {
  return transform(Kind::verify, k, present, {});
}

std::shared_ptr<const Transform> Coder::transform(Kind kind, int k, std::span<const int> first,
                                                  std::span<const int> second) {
  Positions key;
  key.reserve(first.size() + second.size() + 3);
  key.push_back(static_cast<int>(kind));
  key.push_back(k);
  key.push_back(static_cast<int>(first.size()));
  key.insert(key.end(), first.begin(), first.end());
  key.insert(key.end(), second.begin(), second.end());
  if (const auto found = transforms_.find(key); found != transforms_.end()) return found->second;

  if (transforms_.size() == kMaxCachedTransforms) transforms_.clear();
  const Matrix matrix = kind == Kind::decode   ? decode_matrix(k, first, second)
                        : kind == Kind::update ? update_matrix(k, first, second)
                                               : verify_matrix(k, first);
  return transforms_[std::move(key)] = make_transform(matrix);
}

Task<> Coder::run(const RecycledVector<Coding>& codings, Urgency urgency) {
  if (codings.empty()) co_return;
  AwaitedBatch batch(codec_, codings, urgency);
  co_await batch;
}

Task<bool> Coder::gives_zeros(RecycledVector<Coding>& codings, Buffer& scratch, Urgency urgency) {
  for (Coding& coding : codings) {
    coding.outputs = {&scratch};
    coding.output = Output::verdict;
  }
  co_await run(codings, urgency);
  for (const Coding& coding : codings) {
    for (Rows rows = coding.rows; rows != 0;) {
      if (scratch.data()[take_run(rows).begin] != std::byte{0}) co_return false;
    }
  }
  co_return true;
}

}  // namespace gfraid
