// Encodes one 2+1 stripe, through the public headers alone.
#include <gfraid/codec.h>

#include <array>
#include <cstdlib>
#include <future>

namespace {

struct Stripe final : gfraid::Batch {
  std::span<const gfraid::Job> jobs() override { return {&job, 1}; }
  void replace_outputs() override { std::abort(); }  // A real program takes other buffers.
  void finished() override { done.set_value(); }

  gfraid::Job job;
  std::promise<void> done;
};

constexpr size_t kChunkBytes = 65536;
alignas(kChunkBytes) std::array<std::byte, 3 * kChunkBytes> memory;

}  // namespace

int main() {
  memory[0] = std::byte{0x0f};
  memory[kChunkBytes] = std::byte{0x3c};
  const std::array<const std::byte*, 2> data = {&memory[0], &memory[kChunkBytes]};
  const std::array<std::byte*, 1> parity = {&memory[2 * kChunkBytes]};
  const auto encoder = gfraid::make_transform(gfraid::encode_matrix(2, 1));

  Stripe stripe;
  stripe.job = {encoder.get(), data, parity, kChunkBytes};
  const auto codec = gfraid::open_codec({.memory = memory});
  if (!codec->submit(stripe, gfraid::Urgency::bulk)) stripe.done.get_future().wait();
  return *parity[0] == std::byte{0x33} ? EXIT_SUCCESS : EXIT_FAILURE;
}
