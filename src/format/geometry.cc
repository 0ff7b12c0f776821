#include "format/geometry.h"

#include <fmt/core.h>

#include <bit>

namespace gfraid {
namespace {

bool is_power_of_two_between(uint64_t value, uint32_t least, uint32_t most) {
  return std::has_single_bit(value) && least <= value && value <= most;
}

}  // namespace

std::optional<std::string> chunk_problem(uint64_t bytes) {
  if (is_power_of_two_between(bytes, kBlockBytes, kMaxChunkBytes)) return std::nullopt;
  return fmt::format("the chunk size is a power of two from 4 KiB to 1 MiB, not {} bytes", bytes);
}

std::optional<std::string> Geometry::problem() const {
  if (parity_members < 1 || parity_members > kMaxParityChunks) {
    return fmt::format("an array has 1 to {} parity members, not {}", kMaxParityChunks,
                       parity_members);
  }
  if (data_members < kMinDataMembers || data_members > kMaxDataChunks) {
    return fmt::format("an array has {} to {} data members beside its {} for parity, not {}",
                       kMinDataMembers, kMaxDataChunks, parity_members, std::max(data_members, 0));
  }
  if (rotating_parities < 1 || rotating_parities > parity_members) {
    return fmt::format("{} of {} parities cannot rotate", rotating_parities, parity_members);
  }
  if (std::optional<std::string> problem = chunk_problem(chunk_bytes)) return problem;
  if (!is_power_of_two_between(sector_bytes, kSectorBytes, kBlockBytes)) {
    return fmt::format("sectors are 512 to 4096 bytes, not {}", sector_bytes);
  }
  if (member_data_bytes == 0 || member_data_bytes % chunk_bytes != 0 ||
      member_data_bytes > kMaxMemberDataBytes) {
    return fmt::format("a member cannot hold {} bytes of data", member_data_bytes);
  }
  return std::nullopt;
}

Geometry::Place Geometry::locate(uint64_t volume_offset) const {
  const uint64_t chunk = volume_offset / chunk_bytes;
  const uint64_t stripe = chunk / data_members;
  return {stripe * slices_per_stripe() + volume_offset % chunk_bytes / slice_width_bytes(),
          static_cast<int>(chunk % data_members)};
}

uint64_t Geometry::volume_offset(uint64_t slice, int position) const {
  const uint64_t stripe = slice / slices_per_stripe();
  return (stripe * data_members + position) * chunk_bytes +
         slice % slices_per_stripe() * slice_width_bytes();
}

std::vector<Range> Geometry::volume_bytes_of(Range slices) const {
  std::vector<Range> bytes;
  while (slices.size() > 0) {
    const uint64_t stripes =
        slices.begin % slices_per_stripe() == 0 ? slices.size() / slices_per_stripe() : 0;
    if (stripes > 0) {
      const uint64_t begin = volume_offset(slices.begin, 0);
      bytes.push_back({begin, begin + stripes * stripe_bytes()});
      slices.begin += stripes * slices_per_stripe();
      continue;
    }
    for (int position = 0; position < data_members; ++position) {
      const uint64_t begin = volume_offset(slices.begin, position);
      bytes.push_back({begin, begin + slice_width_bytes()});
    }
    ++slices.begin;
  }
  return bytes;
}

// md's left-symmetric layout: the parities step back one slot with each stripe, and the data
// follows them round.
int Geometry::slot_of(uint64_t slice, int position) const {
  const int rotating = data_members + rotating_parities;
  if (position >= rotating) return position;
  const int first_parity = rotating - 1 - static_cast<int>(slice / slices_per_stripe() % rotating);
  return (first_parity + rotating_parities + position) % rotating;
}

}  // namespace gfraid
