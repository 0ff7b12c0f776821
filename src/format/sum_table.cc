#include "format/sum_table.h"

#include <algorithm>
#include <bit>

#include "format/wire.h"

namespace gfraid {
namespace {

constexpr std::array<char, 8> kShareMagic = {'G', 'F', 'R', 'A', 'I', 'D', 'C', 'S'};
// A small table has shorter runs, so that little of the last ones is wasted.
constexpr uint64_t kLeastRunsPerSlot = 16;

struct DiskShareHeader {
  std::array<char, 8> magic;
  uint32_t crc;  // Of the rest of this structure.
  uint32_t reserved;
  ShareHeader fields;
};
static_assert(sizeof(DiskShareHeader) == 96 && sizeof(SumLayout) == 16);

struct DiskSumPage {
  uint32_t crc;  // Of the rest of the block.
  uint32_t reserved;
  uint64_t share_id;
  uint64_t index;
  TableVersion version;
  std::array<uint64_t, 3> zeros;
  std::array<Sum, kMaxSumsPerPage> sums;
};
static_assert(sizeof(DiskSumPage) == kBlockBytes);

uint32_t checksum_of_share_header(std::span<const std::byte> block) {
  return crc32c(block.first(sizeof(DiskShareHeader)).subspan(offsetof(DiskShareHeader, reserved)));
}

uint32_t checksum_of_sum_page(std::span<const std::byte> block) {
  return crc32c(block.first(kBlockBytes).subspan(offsetof(DiskSumPage, reserved)));
}

}  // namespace

Sum sum_of(std::span<const std::byte> block) { return sum_from_crc(crc32c(block)); }

Sum sum_of_zeros() {
  static const Sum kSum = sum_of(std::array<std::byte, kBlockBytes>{});
  return kSum;
}

SumLayout SumLayout::on_members(const Geometry& geometry, TablePlace place, uint64_t most_bytes,
                                uint32_t sums_per_page) {
  SumLayout layout{.place = place,
                   .copies = static_cast<uint8_t>(geometry.parity_members + 1),
                   .slots = static_cast<uint8_t>(geometry.slots()),
                   .sums_per_page = sums_per_page};
  const uint64_t run_pages =
      layout.pages(geometry.size_bytes()) / (kLeastRunsPerSlot * layout.slots);
  layout.run_pages =
      static_cast<uint8_t>(std::bit_floor(std::clamp<uint64_t>(run_pages, 1, kMaxRunPages)));
  while (layout.copies > 2 && layout.share_bytes(geometry.size_bytes()) > most_bytes)
    --layout.copies;
  return layout;
}

SumLayout SumLayout::elsewhere() {
  return {.place = TablePlace::elsewhere,
          .copies = 1,
          .slots = 1,
          .run_pages = kMaxRunPages,
          .sums_per_page = kMaxSumsPerPage};
}

bool SumLayout::suits(const Geometry& geometry) const {
  if (!is_on()) return *this == SumLayout{};
  const int most_slots = place == TablePlace::elsewhere ? 1 : geometry.slots();
  return place <= TablePlace::elsewhere && copies >= 1 && copies <= slots &&
         copies <= kMaxParityChunks + 1 && slots <= most_slots && run_pages >= 1 &&
         run_pages <= kMaxRunPages && sums_per_page >= 16 && sums_per_page <= kMaxSumsPerPage;
}

uint64_t SumLayout::pages(uint64_t volume_bytes) const {
  return divide_up(volume_bytes / kBlockBytes, sums_per_page);
}

uint64_t SumLayout::share_bytes(uint64_t volume_bytes) const {
  const uint64_t runs = divide_up(divide_up(pages(volume_bytes), run_pages) * copies, slots);
  return (1 + runs * run_pages) * kBlockBytes;
}

SumLayout::Spot SumLayout::spot_of(uint64_t page, int copy) const {
  const uint64_t turn = page / run_pages * copies + copy;
  return {static_cast<int>(turn % slots),
          (1 + turn / slots * run_pages + page % run_pages) * kBlockBytes};
}

void encode_share_header(const ShareHeader& header, std::span<std::byte> block) {
  store(block, 0, DiskShareHeader{.magic = kShareMagic, .fields = header});
  store(block, offsetof(DiskShareHeader, crc), checksum_of_share_header(block));
}

std::optional<ShareHeader> decode_share_header(std::span<const std::byte> block) {
  const auto header = load<DiskShareHeader>(block);
  const bool is_sound =
      header.magic == kShareMagic && header.crc == checksum_of_share_header(block);
  return is_sound ? std::optional(header.fields) : std::nullopt;
}

void encode_sum_page(const SumPage& page, uint64_t share_id, uint64_t index,
                     std::span<std::byte> block) {
  store(block, 0, DiskSumPage{0, 0, share_id, index, page.version, {}, page.sums});
  store(block, 0, checksum_of_sum_page(block));
}

std::optional<SumPage> decode_sum_page(std::span<const std::byte> block, uint64_t share_id,
                                       uint64_t index) {
  const auto page = load<DiskSumPage>(block);
  if (page.share_id != share_id || page.index != index || page.crc != checksum_of_sum_page(block)) {
    return std::nullopt;
  }
  return SumPage{page.version, page.sums};
}

}  // namespace gfraid
