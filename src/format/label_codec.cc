// The label to and from its bytes.
#include <algorithm>
#include <utility>

#include "format/label.h"
#include "format/wire.h"

namespace gfraid {
namespace {

constexpr std::array<char, 8> kLabelMagic = {'G', 'F', 'R', 'A', 'I', 'D', 'L', 'B'};
constexpr uint8_t kDiskNoSlot = 0xff;
// Incompatible features.
constexpr uint32_t kExtended = 1;    // An Extension follows the header.
constexpr uint32_t kTwoLogs = 2;     // A LogState follows that.
constexpr uint32_t kSpaceMap = 4;    // And then a MapLayout.
constexpr uint32_t kChecksums = 8;   // And then a TableState.
constexpr uint32_t kReshaping = 16;  // And then a DiskReshape.
constexpr uint32_t kUsualFeatures = kExtended | kTwoLogs | kSpaceMap | kChecksums;
constexpr uint32_t kFeatures = kUsualFeatures | kReshaping;
// Bits of Extension::flags.
constexpr uint64_t kInvertedBlocks = 1;
constexpr uint64_t kMergedDoubts = 2;
constexpr uint64_t kInUse = 4;
constexpr uint64_t kUnsyncedSpace = 8;
constexpr uint64_t kDisplacedZeros = 16;
constexpr uint64_t kCancelledScrub = 32;
constexpr uint64_t kEveryWrittenBit = 64;
// A bit of DiskMember::flags: its `failure_unix_time` is the first slice of its rebuild instead.
constexpr int kHasFirstSlice = 8;

struct Section {
  uint32_t offset;
  uint32_t count;
};

struct LabelHeader {
  std::array<char, 8> magic;
  uint32_t crc;  // Of every byte after it.
  uint32_t label_bytes;
  uint32_t version;
  uint32_t compatible_features;
  uint32_t incompatible_features;
  uint8_t data_members;
  uint8_t parity_members;
  uint8_t rotating_parities;
  ScrubState scrub_state;
  Uuid array_uuid;
  Uuid member_uuid;
  std::array<char, 32> name;
  int64_t created_unix_time;
  uint32_t chunk_bytes;
  uint32_t sector_bytes;
  uint64_t member_data_bytes;
  uint64_t region_bytes;
  uint64_t log_offset;
  uint64_t log_bytes;
  uint64_t log_epoch;
  uint64_t generation;
  uint64_t base_generation;
  History history;
  uint64_t md_events;
  uint64_t scrub_next_slice;
  int64_t scrub_finished_unix_time;
  uint64_t scrub_damaged_blocks;
  uint64_t scrub_healed_blocks;
  uint64_t scrub_undecided_rows;
  Section members;
  Section written;
  Section unsynced;
  Section lost;
};
static_assert(sizeof(LabelHeader) == 264);
constexpr size_t kChecksummedFrom = offsetof(LabelHeader, label_bytes);

struct Extension {
  uint64_t flags;
  uint64_t scrub_accepted_rows;
  uint64_t scrub_unchecked_rows;
  Section exposed;
  Section marks;
  Section doubts;
};
static_assert(sizeof(Extension) == 48);

struct LogState {
  uint64_t intent_bytes;
  uint64_t intent_epoch;
};

struct TableState {
  SumLayout layout;
  uint64_t room_bytes;
  TableVersion stamp;
  Section gaps;
};

struct DiskReshape {
  uint32_t old_data_members;
  uint32_t old_rotating_parities;
  uint64_t frontier;
  uint64_t table_offset;
  uint64_t final_data_bytes;
  SumLayout final_sums;
};
static_assert(sizeof(DiskReshape) == 48);

constexpr size_t kLogStateAt = sizeof(LabelHeader) + sizeof(Extension);
constexpr size_t kMapLayoutAt = kLogStateAt + sizeof(LogState);
constexpr size_t kTableStateAt = kMapLayoutAt + sizeof(MapLayout);
constexpr size_t kReshapeAt = kTableStateAt + sizeof(TableState);
constexpr size_t kSectionsAt = kReshapeAt + sizeof(DiskReshape);
static_assert(kSectionsAt == 448);

struct DiskMember {
  Uuid uuid;
  uint8_t number;
  uint8_t slot;
  MemberState state;
  RebuildScope scope;
  FailureCause failure_cause;
  uint8_t flags;  // Bit 0 if it is failing, and above that what is uninitialized.
  uint16_t failure_errno;
  int64_t failure_unix_time;
  uint64_t data_offset;
  uint64_t synced_slices;
  uint64_t left_generation;
  History left_history;
  ErrorCounts errors;
};
static_assert(sizeof(DiskMember) == 96);

// The room that the lost ranges and the doubts share.
constexpr size_t kListBytes = kMaxLabelBytes - kSectionsAt - kMaxMembers * sizeof(DiskMember) -
                              (3 * kMaxRegions + kMaxZones) / 8 - Lineage::kMaxMarks * sizeof(Mark);
static_assert(kListBytes >= kMaxLostRanges * sizeof(Range) + 24 * kKiB);

DiskMember to_disk(const MemberRecord& member) {
  return {.uuid = member.uuid,
          .number = static_cast<uint8_t>(member.number),
          .slot = member.slot == kNoSlot ? kDiskNoSlot : static_cast<uint8_t>(member.slot),
          .state = member.state,
          .scope = member.scope,
          .failure_cause = member.failure.cause,
          .flags = static_cast<uint8_t>(static_cast<int>(member.uninitialized) << 1 |
                                        (member.is_failing ? 1 : 0) |
                                        (member.first_slice != 0 ? kHasFirstSlice : 0)),
          .failure_errno = static_cast<uint16_t>(member.failure.error),
          .failure_unix_time = member.first_slice != 0 ? static_cast<int64_t>(member.first_slice)
                                                       : member.failure.unix_time,
          .data_offset = member.data_offset,
          .synced_slices = member.synced_slices,
          .left_generation = member.left_generation,
          .left_history = member.left_history,
          .errors = member.errors};
}

MemberRecord from_disk(const DiskMember& member) {
  const bool has_first_slice = (member.flags & kHasFirstSlice) != 0;
  return {.uuid = member.uuid,
          .number = member.number,
          .slot = member.slot == kDiskNoSlot ? kNoSlot : member.slot,
          .state = member.state,
          .scope = member.scope,
          .data_offset = member.data_offset,
          .synced_slices = member.synced_slices,
          .first_slice = has_first_slice ? static_cast<uint64_t>(member.failure_unix_time) : 0,
          .uninitialized = static_cast<Uninitialized>((member.flags & ~kHasFirstSlice) >> 1),
          .errors = member.errors,
          .is_failing = (member.flags & 1) != 0,
          .failure = {member.failure_cause, member.failure_errno,
                      has_first_slice ? 0 : member.failure_unix_time},
          .left_generation = member.left_generation,
          .left_history = member.left_history};
}

LabelHeader to_disk(const Label& label, const Uuid& member_uuid) {
  const Geometry& geometry = label.geometry;
  LabelHeader header{.magic = kLabelMagic,
                     .version = kFormatVersion,
                     .incompatible_features = kUsualFeatures | (label.reshape ? kReshaping : 0),
                     .data_members = static_cast<uint8_t>(geometry.data_members),
                     .parity_members = static_cast<uint8_t>(geometry.parity_members),
                     .rotating_parities = static_cast<uint8_t>(geometry.rotating_parities),
                     .scrub_state = label.scrub.state,
                     .array_uuid = label.array_uuid,
                     .member_uuid = member_uuid,
                     .created_unix_time = label.created_unix_time,
                     .chunk_bytes = geometry.chunk_bytes,
                     .sector_bytes = geometry.sector_bytes,
                     .member_data_bytes = geometry.member_data_bytes,
                     .region_bytes = label.region_bytes,
                     .log_offset = kLogOffset,
                     .log_bytes = label.log_bytes,
                     .log_epoch = label.log_epoch,
                     .generation = label.generation,
                     .base_generation = label.base_generation,
                     .history = label.history,
                     .md_events = label.md_events,
                     .scrub_next_slice = label.scrub.next_slice,
                     .scrub_finished_unix_time = label.scrub.finished_unix_time,
                     .scrub_damaged_blocks = label.scrub.damaged_blocks,
                     .scrub_healed_blocks = label.scrub.healed_blocks,
                     .scrub_undecided_rows = label.scrub.undecided_rows};
  label.name.copy(header.name.data(), kMaxNameLength);
  return header;
}

Label from_disk(const LabelHeader& header) {
  return {.array_uuid = header.array_uuid,
          .name = {header.name.begin(), std::ranges::find(header.name, '\0')},
          .created_unix_time = header.created_unix_time,
          .geometry = {header.data_members, header.parity_members, header.rotating_parities,
                       header.chunk_bytes, header.sector_bytes, header.member_data_bytes},
          .region_bytes = header.region_bytes,
          .log_bytes = header.log_bytes,
          .generation = header.generation,
          .base_generation = header.base_generation,
          .history = header.history,
          .log_epoch = header.log_epoch,
          .md_events = header.md_events,
          .scrub = {header.scrub_state, header.scrub_next_slice, header.scrub_finished_unix_time,
                    header.scrub_damaged_blocks, header.scrub_healed_blocks,
                    header.scrub_undecided_rows}};
}

template <OnDisk T>
Section append(std::vector<std::byte>& bytes, const std::vector<T>& items) {
  const Section section{static_cast<uint32_t>(bytes.size()), static_cast<uint32_t>(items.size())};
  const std::span<const std::byte> added = std::as_bytes(std::span(items));
  bytes.insert(bytes.end(), added.begin(), added.end());
  return section;
}

template <OnDisk T>
std::optional<std::vector<T>> extract(std::span<const std::byte> bytes, Section section) {
  if (section.offset + uint64_t{section.count} * sizeof(T) > bytes.size()) return std::nullopt;
  std::vector<T> items(section.count);
  for (size_t i = 0; i < items.size(); ++i) {
    items[i] = load<T>(bytes, section.offset + i * sizeof(T));
  }
  return items;
}

std::vector<uint64_t> pack(const std::vector<bool>& bits) {
  std::vector<uint64_t> words(divide_up(bits.size(), 64));
  for (size_t i = 0; i < bits.size(); ++i) words[i / 64] |= uint64_t{bits[i]} << i % 64;
  return words;
}

std::vector<bool> unpack(const std::vector<uint64_t>& words, size_t count) {
  std::vector<bool> bits(count);
  for (size_t i = 0; i < count; ++i) bits[i] = (words[i / 64] >> i % 64 & 1) != 0;
  return bits;
}

// A checksum shows that a label is as it was written, not that it makes sense.
bool header_is_sane(const Label& label) {
  const Geometry& geometry = label.geometry;
  return is_valid_array_name(label.name) && !geometry.problem() && label.region_bytes != 0 &&
         label.region_bytes <= uint64_t{1} << 62 &&
         label.region_bytes % geometry.chunk_bytes == 0 && label.region_count() <= kMaxRegions &&
         label.log_bytes >= kMinLogBytes && label.log_bytes <= kMaxLogBytes &&
         label.log_bytes % kBlockBytes == 0 && label.base_generation < label.generation &&
         label.generation < uint64_t{1} << 62 && label.scrub.state <= ScrubState::checking &&
         label.scrub.next_slice <= geometry.slices();
}

bool decode_reshape(std::span<const std::byte> bytes, Label& label) {
  const auto found = load<DiskReshape>(bytes, kReshapeAt);
  const Geometry& geometry = label.geometry;
  if (found.old_data_members < kMinDataMembers ||
      std::cmp_greater(found.old_data_members, geometry.data_members) ||
      found.old_rotating_parities < 1 ||
      std::cmp_greater(found.old_rotating_parities, geometry.parity_members) ||
      found.frontier > geometry.slices()) {
    return false;
  }
  label.reshape = {static_cast<int>(found.old_data_members),
                   static_cast<int>(found.old_rotating_parities),
                   found.frontier,
                   found.table_offset,
                   found.final_data_bytes,
                   found.final_sums};
  const uint64_t end = label.placement().final_frontier();
  const uint64_t data_bytes = geometry.member_bytes_of({0, end}).end;
  return found.frontier <= end && !label.final_geometry().problem() &&
         found.final_data_bytes >= data_bytes && found.final_sums.suits(geometry) &&
         found.table_offset >= (found.frontier == end ? data_bytes : geometry.member_data_bytes) &&
         found.table_offset <= kMaxMemberDataBytes && found.table_offset % kBlockBytes == 0;
}

// A reshape keeps the checksums on the members, or leaves them as they are.
bool reshape_suits_the_rest(const Label& label) {
  SumLayout present = label.sums;
  present.nonce = 0;
  const SumLayout& last = label.reshape->final_sums;
  const bool moves = last.place == TablePlace::after_data && present.is_on() &&
                     present.place != TablePlace::elsewhere;
  const bool keeps_size = label.final_geometry() == label.geometry;
  return label.map.id != 0 &&
         (moves || (last == present && (keeps_size || present.place != TablePlace::before_data)));
}

bool decode_sections(std::span<const std::byte> bytes, const LabelHeader& header, Label& label) {
  const auto members = extract<DiskMember>(bytes, header.members);
  const auto written = extract<uint64_t>(bytes, header.written);
  const auto unsynced = extract<uint64_t>(bytes, header.unsynced);
  const auto lost = extract<Range>(bytes, header.lost);
  const uint64_t words = divide_up(label.region_count(), 64);
  if (!members || !written || !unsynced || !lost || written->size() != words ||
      unsynced->size() != words || lost->size() > kMaxLostRanges) {
    return false;
  }
  for (const DiskMember& member : *members) label.members.push_back(from_disk(member));
  label.regions = {unpack(*written, label.region_count()), unpack(*unsynced, label.region_count())};
  for (const Range& range : *lost) {
    if (range.begin >= range.end || range.end > label.size_bytes()) return false;
    label.lost_bytes.insert(range);
  }
  return label.has_sane_members();
}

bool decode_extension(std::span<const std::byte> bytes, Label& label) {
  const auto extension = load<Extension>(bytes, sizeof(LabelHeader));
  const auto exposed = extract<uint64_t>(bytes, extension.exposed);
  const auto marks = extract<Mark>(bytes, extension.marks);
  const auto encoded_doubts = extract<std::byte>(bytes, extension.doubts);
  if (!exposed || !marks || !encoded_doubts ||
      exposed->size() != divide_up(label.region_count(), 64) || marks->empty() ||
      marks->size() > Lineage::kMaxMarks) {
    return false;
  }
  std::optional<DoubtRecord> doubts = decode_doubts(*encoded_doubts, label.geometry.slots(),
                                                    label.geometry.member_data_bytes / kBlockBytes);
  if (!doubts) return false;
  label.regions.exposed = unpack(*exposed, label.region_count());
  label.lineage.marks = *marks;
  label.doubts = std::move(*doubts);
  label.doubts.is_merged = (extension.flags & kMergedDoubts) != 0;
  label.may_have_inverted_blocks = (extension.flags & kInvertedBlocks) != 0;
  label.is_in_use = (extension.flags & kInUse) != 0;
  label.has_unsynced_space = (extension.flags & kUnsyncedSpace) != 0;
  label.has_displaced_zeros = (extension.flags & kDisplacedZeros) != 0;
  label.scrub.was_cancelled = (extension.flags & kCancelledScrub) != 0;
  label.has_every_written_bit = (extension.flags & kEveryWrittenBit) != 0;
  label.scrub.accepted_rows = extension.scrub_accepted_rows;
  label.scrub.unchecked_rows = extension.scrub_unchecked_rows;
  return true;
}

bool decode_log_state(std::span<const std::byte> bytes, Label& label) {
  const auto state = load<LogState>(bytes, kLogStateAt);
  label.intent_bytes = state.intent_bytes;
  label.intent_epoch = state.intent_epoch;
  if (state.intent_bytes == 0) return state.intent_epoch == 0;
  return state.intent_bytes % kBlockBytes == 0 && state.intent_bytes >= kMinLogBytes &&
         state.intent_bytes <= label.log_bytes - kMinLogBytes;
}

bool decode_map_layout(std::span<const std::byte> bytes, Label& label) {
  label.map = load<MapLayout>(bytes, kMapLayoutAt);
  return label.map == MapLayout{} || (label.map.suits(label.geometry) && label.has_sane_members());
}

bool decode_table_state(std::span<const std::byte> bytes, Label& label) {
  const auto state = load<TableState>(bytes, kTableStateAt);
  const auto gaps = extract<uint64_t>(bytes, state.gaps);
  const uint64_t zones = state.layout.is_on() ? zone_count(label.geometry) : 0;
  if (!gaps || gaps->size() != divide_up(zones, 64) || !state.layout.suits(label.geometry) ||
      state.room_bytes > kMaxLogBytes || state.room_bytes % kBlockBytes != 0) {
    return false;
  }
  label.sums = state.layout;
  label.table_room_bytes = state.room_bytes;
  label.table_stamp = state.stamp;
  label.sum_gaps = unpack(*gaps, zones);
  const bool fits = label.sums.place != TablePlace::before_data ||
                    label.sums.share_bytes(label.size_bytes()) <= state.room_bytes;
  // A map is given its room first, from the end of the log.
  return fits && (state.room_bytes == 0 || label.map.bytes != 0) && label.has_sane_members();
}

}  // namespace

size_t room_for_doubts(const Label& label) {
  return kListBytes - label.lost_bytes.range_count() * sizeof(Range);
}

std::vector<std::byte> encode_label(const Label& label, const Uuid& member_uuid) {
  std::vector<DiskMember> members;
  members.reserve(label.members.size());
  for (const MemberRecord& member : label.members) members.push_back(to_disk(member));

  std::vector<std::byte> bytes(kSectionsAt);
  LabelHeader header = to_disk(label, member_uuid);
  header.members = append(bytes, members);
  header.written = append(bytes, pack(label.regions.written));
  header.unsynced = append(bytes, pack(label.regions.unsynced));
  header.lost = append(bytes, label.lost_bytes.ranges());
  const Extension extension{.flags = (label.may_have_inverted_blocks ? kInvertedBlocks : 0) |
                                     (label.doubts.is_merged ? kMergedDoubts : 0) |
                                     (label.is_in_use ? kInUse : 0) |
                                     (label.has_unsynced_space ? kUnsyncedSpace : 0) |
                                     (label.has_displaced_zeros ? kDisplacedZeros : 0) |
                                     (label.scrub.was_cancelled ? kCancelledScrub : 0) |
                                     (label.has_every_written_bit ? kEveryWrittenBit : 0),
                            .scrub_accepted_rows = label.scrub.accepted_rows,
                            .scrub_unchecked_rows = label.scrub.unchecked_rows,
                            .exposed = append(bytes, pack(label.regions.exposed)),
                            .marks = append(bytes, label.lineage.marks),
                            .doubts = append(bytes, encode_doubts(label.doubts))};
  store(bytes, sizeof(LabelHeader), extension);
  store(bytes, kLogStateAt, LogState{label.intent_bytes, label.intent_epoch});
  store(bytes, kMapLayoutAt, label.map);
  const TableState table{label.sums, label.table_room_bytes, label.table_stamp,
                         append(bytes, pack(label.sum_gaps))};
  store(bytes, kTableStateAt, table);
  if (const std::optional<Reshape>& reshape = label.reshape) {
    store(bytes, kReshapeAt,
          DiskReshape{static_cast<uint32_t>(reshape->old_data_members),
                      static_cast<uint32_t>(reshape->old_rotating_parities), reshape->frontier,
                      reshape->table_offset, reshape->final_data_bytes, reshape->final_sums});
  }
  bytes.resize(round_up(bytes.size(), kBlockBytes));
  GFRAID_CHECK(bytes.size() <= kMaxLabelBytes);

  header.label_bytes = static_cast<uint32_t>(bytes.size());
  store(bytes, 0, header);
  store(bytes, offsetof(LabelHeader, crc), crc32c(std::span(bytes).subspan(kChecksummedFrom)));
  return bytes;
}

std::optional<size_t> label_size(std::span<const std::byte> first_block) {
  if (first_block.size() < kBlockBytes) return std::nullopt;
  const auto header = load<LabelHeader>(first_block);
  if (header.magic != kLabelMagic || header.label_bytes == 0 ||
      header.label_bytes > kMaxLabelBytes || header.label_bytes % kBlockBytes != 0) {
    return std::nullopt;
  }
  return header.label_bytes;
}

std::optional<LabelCopy> decode_label(std::span<const std::byte> bytes) {
  const std::optional<size_t> size = label_size(bytes);
  if (!size || *size > bytes.size()) return std::nullopt;
  bytes = bytes.first(*size);
  const auto header = load<LabelHeader>(bytes);
  if (header.crc != crc32c(bytes.subspan(kChecksummedFrom))) return std::nullopt;
  if (header.version != kFormatVersion || (header.incompatible_features & ~kFeatures) != 0) {
    throw LaterFormat(
        Error("its label has format version {} and features {:#x}, but this gfraid "
              "knows only version {} with {:#x}; install a later gfraid",
              header.version, header.incompatible_features, kFormatVersion, kFeatures),
        header.array_uuid);
  }

  Label label = from_disk(header);
  if (header.log_offset != kLogOffset || !header_is_sane(label) ||
      ((header.incompatible_features & kReshaping) != 0 && !decode_reshape(bytes, label)) ||
      !decode_sections(bytes, header, label) || label.find(header.member_uuid) == nullptr) {
    return std::nullopt;
  }
  if ((header.incompatible_features & kExtended) == 0) {
    label.regions.exposed = label.regions.unsynced;
    label.may_have_inverted_blocks = true;
  } else if (!decode_extension(bytes, label)) {
    return std::nullopt;
  }
  if ((header.incompatible_features & kTwoLogs) != 0 && !decode_log_state(bytes, label)) {
    return std::nullopt;
  }
  if ((header.incompatible_features & kSpaceMap) != 0 && !decode_map_layout(bytes, label)) {
    return std::nullopt;
  }
  if ((header.incompatible_features & kChecksums) != 0 && !decode_table_state(bytes, label)) {
    return std::nullopt;
  }
  if (label.reshape && !reshape_suits_the_rest(label)) return std::nullopt;
  return LabelCopy{std::move(label), header.member_uuid};
}

}  // namespace gfraid
