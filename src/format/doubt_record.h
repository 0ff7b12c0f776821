// The rows of an array that are in doubt, and why. See docs/damage.md and docs/format.md.
//
// A record that has outgrown its room merges neighbouring ranges. That is safe: a set that holds
// too many rows only makes the array more careful. This is not true of `stranded`, so that set is
// ignored once the record has been merged.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/range_set.h"

namespace gfraid {

enum class Doubt : uint8_t {
  // Doubts about a whole row. The first two allow decoding only if one extra block agrees:
  mismatch,  // Data and parity disagree, and nobody knows which block is wrong.
  torn,      // A crash or power cut may have come between the writes of its data and parity.
  // These two are only reported:
  undecodable,  // Too few of its blocks could be read.
  unproven,     // It was a mismatch, until a write had to make its parity afresh.

  // Doubts about one slot's block in a row:
  no_witness,   // It is wrong, or may be stale, or was never rebuilt. It is not served.
  overwritten,  // Written in a mismatch or torn row, so parity can neither blame nor restore it.
  old,          // Its member was away. If that is why it is no witness, an admin may vouch for it.
  unreadable,   // Only reported.
  stranded,     // A write had to list it as lost, but its member, which is away, still has it.
};

struct DoubtKey {
  Doubt doubt;
  int slot = 0;  // Zero for the doubts of a row.
  auto operator<=>(const DoubtKey&) const = default;
};

struct DoubtRecord {
  std::map<DoubtKey, RangeSet> rows;  // No set is empty.
  bool is_merged = false;             // Some of the rows are only neighbours of doubtful ones.

  // Null if there are none.
  const RangeSet* find(DoubtKey key) const;
  // The rows that have a doubt about the whole row, of any kind.
  RangeSet undecided_rows() const;
  // The rows in which the block of `slot` is `no_witness`, and cannot be decoded either.
  RangeSet irreplaceable_rows(int slot) const;

  // How many more blocks the worst row can lose, given that a sound row can lose `spare`.
  int margin(int spare) const;

  // Merges neighbours until the encoding takes at most `bytes`, which must allow one range a set.
  void shrink_to(size_t bytes);

  bool operator==(const DoubtRecord&) const = default;
};

// Encodes only `record.rows`, not `is_merged`.
std::vector<std::byte> encode_doubts(const DoubtRecord& record);
// Nothing unless the encoding is well formed, and names only slots and rows below those counts.
std::optional<DoubtRecord> decode_doubts(std::span<const std::byte> bytes, int slots,
                                         uint64_t rows);

}  // namespace gfraid
