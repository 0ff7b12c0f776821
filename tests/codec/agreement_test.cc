// Every backend gives the reference's bytes.
#include <gtest/gtest.h>

#include <bit>
#include <numeric>
#include <thread>

#include "harness.h"
#include "stand_in.h"

namespace gfraid::codec {
namespace {

class Agreement : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    CodecOptions options{.backend = GetParam() == "Isal" ? Backend::cpu : Backend::gpu,
                         .memory = arena_.memory(),
                         .deadline = std::chrono::minutes(1)};
    if (GetParam() == "Cuda") {
      try {
        open_cuda_device(options)->close();
      } catch (const std::runtime_error& error) {
        GTEST_SKIP() << "needs a GPU: " << error.what();
      }
    }
    codec_ = GetParam() == "StandIn"
                 ? open_codec_on(opener_of(std::make_shared<StandIn>()), options)
                 : open_codec(options);
  }

  void TearDown() override {
    if (!codec_) return;
    const CodecStatus status = codec_->status();
    EXPECT_EQ(status.fallback_reason, "");
    EXPECT_EQ(GetParam() == "Isal" ? status.gpu_bytes : status.cpu_bytes, 0);
  }

  void run(TestBatch& batch) {
    batch.start(*codec_);
    EXPECT_TRUE(batch.wait_and_check());
  }

  // k chunks of random data, followed by their m parities. They live in the arena.
  std::vector<const std::byte*> encode_stripe(int k, int m, size_t length_bytes) {
    TestBatch encode(arena_);
    run(encode.add(encode_matrix(k, m), length_bytes));
    const Job& encoded = encode.jobs()[0];
    std::vector<const std::byte*> stripe(encoded.inputs.begin(), encoded.inputs.end());
    stripe.insert(stripe.end(), encoded.outputs.begin(), encoded.outputs.end());
    return stripe;
  }

  void decode_every_pattern(int k, int m, int expected_patterns) {
    constexpr size_t kLength = 1088;
    const std::vector<const std::byte*> stripe = encode_stripe(k, m, kLength);

    TestBatch decode(arena_);
    std::vector<std::vector<int>> patterns;
    for (unsigned mask = 1; mask < 1U << (k + m); ++mask) {
      if (std::popcount(mask) > m) continue;
      std::vector<int> known, lost;
      for (int i = 0; i < k + m; ++i) ((mask >> i & 1) != 0 ? lost : known).push_back(i);
      known.resize(k);
      std::vector<const std::byte*> inputs(k);
      std::ranges::transform(known, inputs.begin(), [&](int i) { return stripe[i]; });
      decode.add(decode_matrix(k, known, lost), kLength, inputs);
      patterns.push_back(lost);
    }
    ASSERT_EQ(patterns.size(), expected_patterns);
    run(decode);
    for (size_t i = 0; i < patterns.size(); ++i) {
      for (size_t row = 0; row < patterns[i].size(); ++row) {
        EXPECT_EQ(std::memcmp(decode.jobs()[i].outputs[row], stripe[patterns[i][row]], kLength), 0);
      }
    }
  }

  Arena arena_;
  std::unique_ptr<Codec> codec_;
};

TEST_P(Agreement, EveryErasurePattern) {
  decode_every_pattern(8, 3, 11 + 55 + 165);
  decode_every_pattern(4, 4, 8 + 28 + 56 + 70);
}

// The rounds use the same addresses for other bytes, which would show a stale cache.
TEST_P(Agreement, MixedBatchesFromSeveralThreads) {
  const auto submit_many = [this](int seed) {
    std::mt19937 random(seed);
    std::deque<TestBatch> batches;
    for (int i = 0; i < 12; ++i) {
      TestBatch& batch = batches.emplace_back(arena_);
      for (size_t jobs = random() % 7; jobs > 0; --jobs) batch.add_random(random);
    }
    for (TestBatch& batch : batches) batch.start(*codec_);
    for (TestBatch& batch : batches) EXPECT_TRUE(batch.wait_and_check());
  };
  for (int round = 0; round < 3; ++round) {
    arena_.reuse();
    const std::jthread first(submit_many, 2 * round), second(submit_many, 2 * round + 1);
  }
}

TEST_P(Agreement, LongJobsAndManyShortOnes) {
  TestBatch batch(arena_);
  batch.add(encode_matrix(3, 2), (size_t{1} << 20) + 64).add(encode_matrix(64, 8), 8256);
  for (int i = 0; i < 300; ++i) batch.add(encode_matrix(2, 1), 64);
  run(batch);
}

// The value is the one that RFC 3720 defines, for 4096 zeros.
TEST_P(Agreement, SumsAreCrc32c) {
  std::byte* zeros = arena_.take(4096);
  std::fill_n(zeros, 4096, std::byte{0});
  TestBatch batch(arena_);
  run(batch.add(encode_matrix(2, 1), 4096, {zeros, zeros}).with_sums());
  EXPECT_EQ(std::count(batch.jobs()[0].sums, batch.jobs()[0].sums + 3, 0x98f94189), 3);
}

// The short jobs end in the middle of a block, and there are jobs enough for several plans.
TEST_P(Agreement, SumsOfEveryShapeAmongOtherJobs) {
  TestBatch batch(arena_);
  batch.add(encode_matrix(3, 2), size_t{67} * 4096).with_sums();
  batch.add(Matrix(Matrix::kMaxRows, Matrix::kMaxColumns), 8192).with_sums();
  for (size_t i = 0; i < 80; ++i) {
    const Matrix matrix = encode_matrix(int(2 + i % 9), int(1 + i % kMaxParityChunks));
    batch.add(matrix, i * 64);
    batch.add(matrix, 4096 * (1 + i % 2), {}, i % 3 == 0 ? Output::verdict : Output::products)
        .with_sums();
  }
  run(batch);
}

// Damage to a parity shows in one row alone. The places cover each byte of a GPU thread's sixteen,
// and both ends of the job.
TEST_P(Agreement, AVerdictNoticesOneWrongBitAnywhere) {
  constexpr int kData = 5;
  constexpr size_t kLength = 2 * 4096 + 64;
  for (int m = 1; m <= kMaxParityChunks; ++m) {
    arena_.reuse();
    const std::vector<const std::byte*> stripe = encode_stripe(kData, m, kLength);
    std::vector<int> all(stripe.size());
    std::iota(all.begin(), all.end(), 0);
    const Matrix checks = verify_matrix(kData, all);

    TestBatch verify(arena_);
    for (const int position : all) {
      for (size_t place = 0; place < 16; ++place) {
        std::vector<const std::byte*> damaged = stripe;
        std::byte* copy = std::copy_n(stripe[position], kLength, arena_.take(kLength)) - kLength;
        copy[place == 15 ? kLength - 1 : place * 561] ^= std::byte{1} << place % 8;
        damaged[position] = copy;
        verify.add(checks, kLength, damaged, Output::verdict);
      }
      verify.add(checks, kLength, stripe, Output::verdict);
    }
    run(verify);
    for (const Job& job : verify.jobs()) {
      EXPECT_EQ(int(*job.outputs[0]), std::ranges::equal(job.inputs, stripe) ? 0 : 1);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Codec, Agreement, testing::Values("Isal", "StandIn", "Cuda"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace gfraid::codec
