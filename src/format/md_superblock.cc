#include "format/md_superblock.h"

#include <algorithm>

#include "format/wire.h"

namespace gfraid {
namespace {

constexpr uint32_t kMdMagic = 0xa92b4efc;
constexpr uint16_t kRoleSpare = 0xffff;
constexpr uint64_t kClean = ~uint64_t{0};
// md's times have 40 bits of seconds. md zeroes the other 24 bits of the update time whenever it
// writes, so gfraid keeps a signature there to tell who wrote last.
constexpr int kSecondsBits = 40;
constexpr uint64_t kSecondsMask = (uint64_t{1} << kSecondsBits) - 1;

// Sizes and offsets are in sectors. A table of 16-bit roles follows, `role_count` long.
struct Fields {
  uint32_t magic;
  uint32_t major_version;
  uint32_t features;
  uint32_t padding;
  Uuid array_uuid;
  std::array<char, 32> name;
  uint64_t creation_time;
  int32_t level;
  uint32_t layout;
  uint64_t used_sectors;
  uint32_t chunk_sectors;
  uint32_t raid_disks;
  uint32_t bitmap_offset;
  std::array<uint8_t, 28> reshape;
  uint64_t data_offset;
  uint64_t available_sectors;
  uint64_t superblock_offset;
  uint64_t recovery_offset;
  uint32_t member_number;
  uint32_t corrected_reads;
  Uuid member_uuid;
  uint8_t member_flags;
  uint8_t bad_block_shift;
  uint16_t bad_block_sectors;
  uint32_t bad_block_offset;
  uint64_t update_time;
  uint64_t events;
  uint64_t resync_offset;
  uint32_t checksum;
  uint32_t role_count;
  uint32_t logical_block_bytes;
  std::array<uint8_t, 28> more_padding;
};
static_assert(sizeof(Fields) == 256 && offsetof(Fields, data_offset) == 128 &&
              offsetof(Fields, update_time) == 192);
// So a superblock that gfraid writes is one sector, and a power cut cannot tear it.
static_assert(sizeof(Fields) + kMaxMembers * sizeof(uint16_t) == kSectorBytes);

using Block = std::array<std::byte, kBlockBytes>;

size_t role_offset(size_t number) { return sizeof(Fields) + number * sizeof(uint16_t); }
size_t used_bytes(const Block& block) { return role_offset(load<Fields>(block).role_count); }

// Saturates, so that a huge sector count cannot wrap round to a plausible size.
uint64_t bytes_of(uint64_t sectors) {
  return std::min(sectors, (uint64_t{1} << 63) / kSectorBytes) * kSectorBytes;
}

uint32_t checksum(Block block) {
  const size_t size = used_bytes(block);
  store(block, offsetof(Fields, checksum), uint32_t{0});
  std::fill(block.begin() + static_cast<ptrdiff_t>(size), block.end(), std::byte{0});
  uint64_t sum = 0;
  for (size_t at = 0; at < size; at += sizeof(uint32_t)) sum += load<uint32_t>(block, at);
  return static_cast<uint32_t>(sum + (sum >> 32));
}

// The update time with gfraid's signature, a checksum of the superblock, in its top 24 bits.
uint64_t signed_update_time(Block block) {
  const uint64_t seconds = load<Fields>(block).update_time & kSecondsMask;
  store(block, offsetof(Fields, update_time), seconds);
  store(block, offsetof(Fields, checksum), uint32_t{0});
  const uint64_t signature = crc32c(std::span(block).first(used_bytes(block))) % 0xffffff + 1;
  return signature << kSecondsBits | seconds;
}

}  // namespace

std::optional<MdSuperblock> MdSuperblock::decode(std::span<const std::byte> block) {
  const auto fields = load<Fields>(block);
  if (fields.magic != kMdMagic || fields.major_version != 1 ||
      role_offset(fields.role_count) > kBlockBytes) {
    return std::nullopt;
  }
  MdSuperblock superblock;
  superblock.bytes_ = load<Block>(block);
  if (fields.checksum != checksum(superblock.bytes_)) return std::nullopt;
  return superblock;
}

MdSuperblock MdSuperblock::for_new_array(const Label& label) {
  MdSuperblock superblock;
  store(superblock.bytes_, 0,
        Fields{.magic = kMdMagic,
               .major_version = 1,
               .array_uuid = label.array_uuid,
               .creation_time = label.created_unix_time & kSecondsMask});
  return superblock;
}

MdSuperblock MdSuperblock::marker(const Label& label, const MemberRecord& member,
                                  uint64_t device_bytes) {
  Label own{.array_uuid = member.uuid,
            .name = label.name,
            .created_unix_time = label.created_unix_time,
            .geometry = label.geometry};
  own.geometry.rotating_parities = 1;
  MdState state{.locked = true};
  state.slots.fill(kNoSlot);
  MdSuperblock superblock = for_new_array(own);
  superblock.describe(own, member, device_bytes, state, 0, label.created_unix_time);
  return superblock;
}

MdSuperblock MdSuperblock::as_version_1_2() const {
  auto fields = load<Fields>(bytes_);
  fields.superblock_offset = kMdSuperblockOffset / kSectorBytes;
  fields.features &= ~uint32_t{kBitmap};
  fields.bitmap_offset = fields.bad_block_offset = 0;
  fields.bad_block_sectors = 0;
  MdSuperblock moved = *this;
  store(moved.bytes_, 0, fields);
  store(moved.bytes_, offsetof(Fields, checksum), checksum(moved.bytes_));
  return moved;
}

void MdSuperblock::describe(const Label& label, const MemberRecord& member, uint64_t device_bytes,
                            const MdState& state, uint64_t events, int64_t unix_time) {
  auto fields = load<Fields>(bytes_);
  const Geometry& geometry = label.geometry;
  fields.level = 4 + geometry.rotating_parities;
  fields.layout = kLeftSymmetric;
  fields.used_sectors = geometry.member_data_bytes / kSectorBytes;
  fields.chunk_sectors = geometry.chunk_bytes / kSectorBytes;
  fields.raid_disks = geometry.md_slots();
  fields.superblock_offset = kMdSuperblockOffset / kSectorBytes;
  fields.features = state.locked ? uint32_t{kLocked} : 0;
  fields.bitmap_offset = fields.bad_block_offset = 0;
  fields.bad_block_sectors = 0;
  fields.recovery_offset = 0;
  // Kernels that do not know this field refuse it, so it stays only where it says something.
  if (fields.logical_block_bytes <= state.sector_bytes) fields.logical_block_bytes = 0;
  // The udev rule that keeps md from assembling the members matches this prefix.
  fields.name = {};
  ("gfraid:" + label.name).copy(fields.name.data(), fields.name.size());
  fields.data_offset = member.data_offset / kSectorBytes;
  fields.available_sectors = (device_bytes - member.data_offset) / kSectorBytes;
  fields.member_number = member.number;
  fields.member_uuid = member.uuid;
  fields.update_time = unix_time & kSecondsMask;
  fields.events = events;
  fields.resync_offset = state.dirty ? 0 : kClean;
  fields.role_count = kMaxMembers;
  store(bytes_, 0, fields);
  for (size_t number = 0; number < kMaxMembers; ++number) {
    const int slot = state.slots[number];
    store(bytes_, role_offset(number), slot == kNoSlot ? kRoleSpare : static_cast<uint16_t>(slot));
  }
  store(bytes_, offsetof(Fields, update_time), signed_update_time(bytes_));
  store(bytes_, offsetof(Fields, checksum), checksum(bytes_));
}

bool MdSuperblock::is_signed() const {
  return load<Fields>(bytes_).update_time == signed_update_time(bytes_);
}

std::string MdSuperblock::name() const {
  const auto name = load<Fields>(bytes_).name;
  return {name.begin(), std::ranges::find(name, '\0')};
}

int64_t MdSuperblock::created_unix_time() const {
  return static_cast<int64_t>(load<Fields>(bytes_).creation_time & kSecondsMask);
}

int MdSuperblock::slot_of(uint32_t number) const {
  if (number >= load<Fields>(bytes_).role_count) return kNoSlot;
  const auto role = load<uint16_t>(bytes_, role_offset(number));
  return role < raid_disks() ? role : kNoSlot;
}

Uuid MdSuperblock::array_uuid() const { return load<Fields>(bytes_).array_uuid; }
Uuid MdSuperblock::member_uuid() const { return load<Fields>(bytes_).member_uuid; }
uint32_t MdSuperblock::features() const { return load<Fields>(bytes_).features; }
int MdSuperblock::level() const { return load<Fields>(bytes_).level; }
uint32_t MdSuperblock::layout() const { return load<Fields>(bytes_).layout; }
uint32_t MdSuperblock::raid_disks() const { return load<Fields>(bytes_).raid_disks; }
uint64_t MdSuperblock::events() const { return load<Fields>(bytes_).events; }
bool MdSuperblock::is_dirty() const { return load<Fields>(bytes_).resync_offset != kClean; }
uint32_t MdSuperblock::member_number() const { return load<Fields>(bytes_).member_number; }

uint64_t MdSuperblock::chunk_bytes() const {
  return uint64_t{load<Fields>(bytes_).chunk_sectors} * kSectorBytes;
}

uint64_t MdSuperblock::member_data_bytes() const {
  return bytes_of(load<Fields>(bytes_).used_sectors);
}

uint64_t MdSuperblock::data_offset() const { return bytes_of(load<Fields>(bytes_).data_offset); }

uint64_t MdSuperblock::own_offset() const {
  return bytes_of(load<Fields>(bytes_).superblock_offset);
}

uint64_t MdSuperblock::bitmap_offset() const {
  const int64_t sectors = static_cast<int32_t>(load<Fields>(bytes_).bitmap_offset);
  return own_offset() + sectors * kSectorBytes;
}

bool is_lockless_md_bitmap(std::span<const std::byte> bytes) {
  constexpr uint32_t kBitmapMagic = 0x6d746962;
  constexpr uint32_t kLocklessVersion = 6;
  return load<uint32_t>(bytes) == kBitmapMagic && load<uint32_t>(bytes, 4) == kLocklessVersion;
}

uint32_t MdSuperblock::logical_block_bytes() const {
  return load<Fields>(bytes_).logical_block_bytes;
}

}  // namespace gfraid
