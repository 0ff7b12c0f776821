// Where each byte of the volume, and each parity, lies on the members.
//
// A *stripe* is one chunk on every member. Its *positions* are its k data chunks in the volume's
// order, then its m parities. A member's *slot* is its place in the array; positions rotate over
// the slots from stripe to stripe.
//
// The engine works on *slices*: a stripe cut lengthwise so that no member has more than 64 KiB of
// it. With chunks up to that size a slice is a stripe. A *row* is one 4 KiB block of each position.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/range_set.h"
#include "base/units.h"
#include "gfraid/matrix.h"

namespace gfraid {

inline constexpr int kMinDataMembers = 2;
inline constexpr int kMaxSlots = kMaxDataChunks + kMaxParityChunks;
inline constexpr uint32_t kMaxChunkBytes = kMiB;
inline constexpr uint32_t kMaxSliceWidthBytes = 64 * kKiB;

// Keeps the volume's size below 2^63.
inline constexpr uint64_t kMaxMemberDataBytes = uint64_t{1} << 56;

// Why `bytes` is not a valid chunk size, or nothing if it is valid.
std::optional<std::string> chunk_problem(uint64_t bytes);

struct Geometry {
  int data_members = 0;       // k
  int parity_members = 0;     // m
  int rotating_parities = 0;  // r: the other parities each have a member to themselves.
  uint32_t chunk_bytes = 0;
  uint32_t sector_bytes = 0;
  uint64_t member_data_bytes = 0;  // What each member holds, in whole chunks.

  struct Place {
    uint64_t slice;
    int position;
  };

  // What is out of bounds, if anything is.
  std::optional<std::string> problem() const;

  int slots() const { return data_members + parity_members; }
  // The first md_slots() members are an md RAID 5 or 6. Zero if md cannot read this layout.
  int md_slots() const { return rotating_parities <= 2 ? data_members + rotating_parities : 0; }
  uint64_t size_bytes() const { return member_data_bytes * data_members; }
  uint32_t stripe_bytes() const { return chunk_bytes * data_members; }

  // One member's share of a slice. Slice s begins s times this far into each member's data.
  uint32_t slice_width_bytes() const { return std::min(chunk_bytes, kMaxSliceWidthBytes); }
  uint32_t slices_per_stripe() const { return chunk_bytes / slice_width_bytes(); }
  uint64_t slices() const { return member_data_bytes / slice_width_bytes(); }
  // Row r is the block at r times its size in each member's data.
  uint32_t rows_per_slice() const { return slice_width_bytes() / kBlockBytes; }
  Range rows_of(Range slices) const {
    return {slices.begin * rows_per_slice(), slices.end * rows_per_slice()};
  }

  // Where they lie in each member's data.
  Range member_bytes_of(Range slices) const {
    return {slices.begin * slice_width_bytes(), slices.end * slice_width_bytes()};
  }

  // Those of the stripes that the volume's `bytes` touch.
  Range slices_around(Range bytes) const {
    return {bytes.begin / stripe_bytes() * slices_per_stripe(),
            divide_up(bytes.end, stripe_bytes()) * slices_per_stripe()};
  }
  // The volume's bytes in the stripes that `slices` touch.
  Range bytes_around(Range slices) const {
    return {slices.begin / slices_per_stripe() * stripe_bytes(),
            divide_up(slices.end, slices_per_stripe()) * stripe_bytes()};
  }

  // Just the bytes of the volume that lie in `slices`.
  std::vector<Range> volume_bytes_of(Range slices) const;

  Place locate(uint64_t volume_offset) const;
  // Where a data position's share of the slice begins in the volume.
  uint64_t volume_offset(uint64_t slice, int position) const;
  int slot_of(uint64_t slice, int position) const;

  bool operator==(const Geometry&) const = default;
};

}  // namespace gfraid
