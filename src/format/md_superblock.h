// Linux md's version 1.2 superblock, which gfraid keeps true so that md can open its arrays.
// Bytes that gfraid has no name for are preserved. See docs/format.md.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/uuid.h"
#include "format/label.h"

namespace gfraid {

inline constexpr uint64_t kMdSuperblockOffset = 4 * kKiB;

// Where version 1.0 lies. Version 1.1 is at the very start.
inline uint64_t md_end_offset(uint64_t device_bytes) {
  return round_down(device_bytes, kBlockBytes) - 8 * kKiB;
}

// Whether the bitmap that begins with these bytes is md's lockless one. An array that has it is
// never synced as a whole, so its parity means nothing where it has not been written.
bool is_lockless_md_bitmap(std::span<const std::byte> bytes);

// What gfraid changes in the superblocks while an array runs.
struct MdState {
  std::array<int, kMaxMembers> slots{};  // By member number; kNoSlot unless the member is in sync.
  bool dirty = false;
  bool locked = false;  // md is to refuse the array.
  std::string name;
  uint32_t sector_bytes = 0;  // The largest among those members, which md gives its device.
  bool operator==(const MdState&) const = default;
};

class MdSuperblock {
 public:
  // Bits of features().
  enum Feature : uint32_t {
    kBitmap = 1,
    kRecovering = 2,
    kReshaping = 4,
    kBadBlocks = 8,
    kReplacement = 16,
    kRecoveryBitmap = 128,
    kClustered = 256,
    kJournal = 512,
    kPpl = 1024 | 2048,
    kLocked = 1U << 31,  // gfraid's own. md refuses a member with a feature that it does not know.
  };
  static constexpr uint32_t kLeftSymmetric = 2;

  // Nothing unless `block` has the magic number and a valid checksum.
  static std::optional<MdSuperblock> decode(std::span<const std::byte> block);
  // The fields that name the array. The others are for describe() to fill in.
  static MdSuperblock for_new_array(const Label& label);

  // For a device that md is not to use, so that blkid shows it as a member all the same. It is
  // locked, and a spare of an array of its own, which has the member's UUID.
  static MdSuperblock marker(const Label& label, const MemberRecord& member, uint64_t device_bytes);
  bool is_marker() const { return features() == kLocked && array_uuid() == member_uuid(); }

  // The same superblock as version 1.2, with no bitmap and no log of bad blocks.
  MdSuperblock as_version_1_2() const;

  // Makes this the superblock of `member`, and signs it. md's bitmap and bad-block log are
  // dropped: gfraid keeps neither true, and needs their space.
  void describe(const Label& label, const MemberRecord& member, uint64_t device_bytes,
                const MdState& state, uint64_t events, int64_t unix_time);

  std::span<const std::byte> bytes() const { return bytes_; }

  // Whether gfraid wrote it last. If not, md did.
  bool is_signed() const;
  Uuid array_uuid() const;
  Uuid member_uuid() const;
  std::string name() const;
  int64_t created_unix_time() const;
  uint32_t features() const;
  int level() const;
  uint32_t layout() const;
  uint32_t raid_disks() const;
  uint64_t chunk_bytes() const;
  uint64_t member_data_bytes() const;
  uint64_t data_offset() const;
  // Where the superblock says that it lies: kMdSuperblockOffset, for version 1.2.
  uint64_t own_offset() const;
  // Where on the device its bitmap lies, if it has one.
  uint64_t bitmap_offset() const;
  // Zero if none is recorded.
  uint32_t logical_block_bytes() const;
  uint64_t events() const;
  bool is_dirty() const;
  uint32_t member_number() const;
  // The slot that this superblock gives to the member with that number, or kNoSlot.
  int slot_of(uint32_t number) const;

 private:
  std::array<std::byte, kBlockBytes> bytes_{};
};

}  // namespace gfraid
