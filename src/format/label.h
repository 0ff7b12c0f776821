// The label: all that an array knows about itself, in one record under one checksum, so that it
// changes atomically. Every member has two copies, written in turn. See docs/format.md.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/range_set.h"
#include "base/units.h"
#include "base/uuid.h"
#include "format/doubt_record.h"
#include "format/geometry.h"
#include "format/lineage.h"
#include "format/map_sector.h"
#include "format/placement.h"
#include "format/sum_table.h"

namespace gfraid {

inline constexpr uint32_t kFormatVersion = 1;
inline constexpr std::array<uint64_t, 2> kLabelOffsets = {256 * kKiB, 384 * kKiB};
inline constexpr uint64_t kMaxLabelBytes = 128 * kKiB;
inline constexpr uint64_t kSealOffset = 252 * kKiB;
inline constexpr uint64_t kLogOffset = 512 * kKiB;
// Room for the largest update.
inline constexpr uint64_t kMinLogBytes = kBlockBytes + kMaxSliceWidthBytes;
inline constexpr uint64_t kMaxLogBytes = 128 * kMiB;
inline constexpr int kMaxMembers = 128;
inline constexpr uint64_t kMaxRegions = 65536;
inline constexpr size_t kMaxLostRanges = 4096;
inline constexpr size_t kMaxNameLength = 24;
inline constexpr int kNoSlot = -1;

enum class MemberState : uint8_t {
  active = 1,
  rebuilding = 2,  // Takes every write, and is up to date in its rebuilt_slices().
  spare = 3,
  failed = 4,
  removed = 5,  // Failed, and then removed by the admin.
};

// What must be rebuilt on a member that is not active.
enum class RebuildScope : uint8_t {
  written_regions = 0,
  everything = 1,
  new_parity = 2,  // Everything, and its slot has never been part of the array.
};

// The unused space in which a member may hold anything, because its rebuild went past that.
enum class Uninitialized : uint8_t { nothing = 0, written_regions = 1, everything = 2 };

enum class FailureCause : uint8_t {
  none = 0,
  absent = 1,
  admin = 2,
  read_error = 3,
  write_error = 4,
  flush_error = 5,
  timeout = 6,
  vanished = 7,
  truncated = 8,
  outdated = 9,
  damaged_log = 10,
  dropped_by_md = 11,
  foreign = 12,
};

struct Failure {
  FailureCause cause = FailureCause::none;
  Errno error = 0;
  int64_t unix_time = 0;

  // "a write failed: No space left on device"
  std::string describe() const;
  bool operator==(const Failure&) const = default;
};

// Random ids, renewed whenever a member is dropped. They tell apart histories that have diverged.
struct History {
  uint64_t current = 0;
  uint64_t previous = 0;
  bool operator==(const History&) const = default;
};

struct ErrorCounts {
  uint64_t read_errors = 0;
  uint64_t write_errors = 0;
  uint64_t corrupt_blocks = 0;
  bool operator==(const ErrorCounts&) const = default;
};

struct MemberRecord {
  Uuid uuid;
  int number = 0;  // Unique, below kMaxMembers. Names it in the log and in md's superblock.
  int slot = kNoSlot;
  MemberState state = MemberState::active;
  RebuildScope scope = RebuildScope::written_regions;
  uint64_t data_offset = 0;
  uint64_t synced_slices = 0;  // Of its rebuild; or, once it is active, of its initialization.
  uint64_t first_slice = 0;    // Where its rebuild began. That wraps round at the last slice.
  Uninitialized uninitialized = Uninitialized::nothing;
  ErrorCounts errors;
  bool is_failing = false;  // It serves, but is not to be relied on.

  // About the last time it was dropped: why, and what its own label must say if the device has not
  // changed since.
  Failure failure;
  uint64_t left_generation = 0;
  History left_history;

  bool is_live() const { return state == MemberState::active || state == MemberState::rebuilding; }
  // Of a rebuild through that many slices.
  uint64_t next_slice(uint64_t slices) const { return (first_slice + synced_slices) % slices; }
  RangeSet rebuilt_slices(uint64_t slices) const;
  void forget_progress() { first_slice = synced_slices = 0; }

  // Whether it is right in unused space too. md is told of no other member.
  bool is_initialized() const {
    return state == MemberState::active && uninitialized == Uninitialized::nothing;
  }
  // A truncated device needs a full rebuild: its size can be restored, but not its contents.
  void rule_out_catching_up() { scope = std::max(scope, RebuildScope::everything); }
  bool operator==(const MemberRecord&) const = default;
};

enum class ScrubState : uint8_t { idle = 0, healing = 1, checking = 2 };

// The scrub that is under way, or else the last one.
struct ScrubRecord {
  ScrubState state = ScrubState::idle;
  uint64_t next_slice = 0;
  int64_t finished_unix_time = 0;  // Of the last one that ran to its end, or zero.
  uint64_t damaged_blocks = 0;     // Corrupt or unreadable, and traced to their members.
  uint64_t healed_blocks = 0;
  uint64_t undecided_rows = 0;
  uint64_t accepted_rows = 0;   // Made consistent on the admin's word, with no proof.
  uint64_t unchecked_rows = 0;  // They had no block to spare, so nothing could be compared.
  bool was_cancelled = false;
  bool operator==(const ScrubRecord&) const = default;
};

// One bit for each region, which is the same `region_bytes` of every member's data.
struct RegionBits {
  std::vector<bool> written;   // A member that is away may have missed a write here.
  std::vector<bool> unsynced;  // Parity may not match the data here, even after the log is redone.
  std::vector<bool> exposed;   // Unsynced, and a cut may have torn any row here.

  static RegionBits none(size_t regions) {
    const std::vector<bool> clear(regions);
    return {clear, clear, clear};
  }
  bool operator==(const RegionBits&) const = default;
};

// The same part of every member, for one of the logs. It is used in two halves, in turn, unless it
// is too small for that.
struct LogArea {
  uint64_t offset = 0;
  uint64_t bytes = 0;

  uint64_t end() const { return offset + bytes; }
  uint64_t halves() const { return bytes >= 2 * kMinLogBytes ? 2 : 1; }
  uint64_t half_bytes() const { return round_down(bytes / halves(), kBlockBytes); }
  uint64_t offset_of_half(uint64_t half) const { return offset + half * half_bytes(); }
};

// A change of the array's shape or size that is under way. The label's geometry is the new one,
// except that the members' data keeps its old size until the end.
struct Reshape {
  int old_data_members = 0;
  int old_rotating_parities = 0;
  uint64_t frontier = 0;      // See Placement.
  uint64_t table_offset = 0;  // Of checksums that lie after the data, from a member's data offset.
  uint64_t final_data_bytes = 0;
  SumLayout final_sums;  // Without a nonce.

  bool operator==(const Reshape&) const = default;
};

struct Label {
  Uuid array_uuid;
  std::string name;
  int64_t created_unix_time = 0;

  Geometry geometry;
  std::optional<Reshape> reshape;
  uint64_t region_bytes = 0;
  uint64_t log_bytes = 0;
  uint64_t intent_bytes = 0;      // The end of `log_bytes` that is set aside for the intent log.
  uint64_t table_room_bytes = 0;  // Between the log and the map, for checksums before the data.
  MapLayout map;
  SumLayout sums;
  TableVersion table_stamp;    // A share of the checksums with a lower one is out of date.
  std::vector<bool> sum_gaps;  // By zone, if it has checksums: used blocks there may lack a sum.

  uint64_t generation = 0;
  uint64_t base_generation = 0;  // One that reached every member that this label lists as live.
  History history;
  Lineage lineage;
  uint64_t log_epoch = 0;     // Only records of this epoch and of the next count.
  uint64_t intent_epoch = 0;  // The same for the intent log. Zero while that is closed.
  uint64_t md_events = 0;     // The event count in md's superblocks, or up to two less.

  std::vector<MemberRecord> members;
  RegionBits regions;
  bool is_in_use = false;              // The log may name regions that lack their `written` bit.
  bool has_every_written_bit = false;  // It does not, as when a member is away.
  bool has_unsynced_space = false;     // Parity may be wrong in some unused space.
  // A growth has moved zeros that clients wrote to unused space, and has left them to
  // initialization.
  bool has_displaced_zeros = false;
  RangeSet lost_bytes;  // Ranges of the volume.
  DoubtRecord doubts;
  // The array has run under the first release, whose rebuilds wrote doubtful blocks inverted.
  bool may_have_inverted_blocks = false;
  ScrubRecord scrub;

  // Of an array's labels, the one with the highest rank is the one to trust.
  std::pair<uint64_t, uint64_t> rank() const { return {base_generation, generation}; }
  LogArea log_area() const { return {kLogOffset, log_bytes - intent_bytes}; }
  LogArea intent_area() const { return {log_area().end(), intent_bytes}; }
  uint64_t table_room_offset() const { return kLogOffset + log_bytes; }
  uint64_t map_offset() const { return table_room_offset() + table_room_bytes; }
  uint64_t metadata_end() const { return map_offset() + map.bytes; }
  // What a member needs from its data offset on.
  // During a reshape, that is enough for the rest of it too.
  uint64_t member_bytes() const;

  // The same without the checksums, which a member can do without.
  uint64_t member_data_bytes() const {
    return std::max(geometry.member_data_bytes, final_geometry().member_data_bytes);
  }

  // Where checksums that lie after the data begin, from a member's data offset.
  uint64_t table_offset() const {
    return reshape ? reshape->table_offset : geometry.member_data_bytes;
  }

  Placement placement() const;
  uint64_t size_bytes() const { return placement().size_bytes(); }

  // As it will be once any reshape has ended.
  Geometry final_geometry() const;
  uint64_t region_count() const { return divide_up(geometry.member_data_bytes, region_bytes); }
  uint64_t slices_per_region() const { return region_bytes / geometry.slice_width_bytes(); }
  Range slices_of_region(uint64_t region) const {
    return {region * slices_per_region(),
            std::min((region + 1) * slices_per_region(), geometry.slices())};
  }
  // Whether `own`, some member's label, is an earlier state of this array and not of a copy of it.
  bool descends_from(const Label& own) const;
  // Whether md, which knows no intents, lost bytes, doubts or reshape, could return wrong bytes.
  bool would_mislead_md() const;
  const MemberRecord* find(const Uuid& uuid) const;
  MemberRecord* find(const Uuid& uuid);
  // The member of `slot` that is in `state`, if there is one.
  const MemberRecord* find(int slot, MemberState state) const;
  int active_slots() const;
  bool is_vacant(int slot) const;
  // Whether the records keep the bounds that docs/format.md states.
  bool has_sane_members() const;
  // The lowest number that no member has. Throws Error if there is none.
  int unused_number() const;

  bool operator==(const Label&) const = default;
};

// A label as one member holds it.
struct LabelCopy {
  Label label;
  Uuid member_uuid;
};

bool is_valid_array_name(std::string_view name);
// Throws Error, which states what a valid name is.
void require_valid_name(const std::string& name);

// The bytes left for the label's doubts, given its present lost ranges and the largest possible
// size of everything else.
size_t room_for_doubts(const Label& label);

// A whole number of blocks.
std::vector<std::byte> encode_label(const Label& label, const Uuid& member_uuid);

// The size of the label that begins with `first_block`, or nothing if no label does.
std::optional<size_t> label_size(std::span<const std::byte> first_block);

// A label that is intact, but needs a later version of gfraid.
struct LaterFormat : Error {
  LaterFormat(Error error, const Uuid& array) : Error(std::move(error)), array_uuid(array) {}
  Uuid array_uuid;
};

// Nothing if the bytes are no label, or a damaged one. Throws LaterFormat.
std::optional<LabelCopy> decode_label(std::span<const std::byte> bytes);

}  // namespace gfraid
