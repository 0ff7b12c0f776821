#include "sim/md_stand_in.h"

#include <algorithm>

#include "format/md_superblock.h"
#include "support/md_fields.h"

namespace gfraid::sim {
namespace {

using namespace md_fields;

std::optional<MdSuperblock> superblock_of(const SimDisk& disk) {
  return MdSuperblock::decode(disk.peek(kMdSuperblockOffset));
}

// Gives the disk the event count and roles of `newest`, with no signature.
void stop_cleanly(SimDisk& disk, const MdSuperblock& newest) {
  disk.flush_cache();  // As md does before every superblock that it writes.
  Block block = disk.peek(kMdSuperblockOffset);
  std::ranges::copy(newest.bytes().subspan(kUpdateTimeAt), &block[kUpdateTimeAt]);
  store(block, kResyncOffsetAt, ~uint64_t{0});
  write_superblock_as_md(disk, block);
}

}  // namespace

void write_superblock_as_md(SimDisk& disk, Block block) {
  store(block, kUpdateTimeAt, uint64_t{1});
  seal(block);
  disk.poke(kMdSuperblockOffset, block);
}

MdStandIn::MdStandIn(Rig& rig) : rig_(rig) {
  std::vector<std::pair<SimDisk*, MdSuperblock>> found;
  for (SimDisk* disk : rig.disks) {
    if (const auto superblock = superblock_of(*disk)) found.emplace_back(disk, *superblock);
  }
  std::erase_if(found, [](const auto& entry) { return entry.second.features() != 0; });
  if (found.empty()) return;
  newest_ =
      std::ranges::max(found, {}, [](const auto& entry) { return entry.second.events(); }).second;
  const int parities = newest_.level() - 4;
  geometry_ = {static_cast<int>(newest_.raid_disks()) - parities,
               parities,
               parities,
               static_cast<uint32_t>(newest_.chunk_bytes()),
               rig.geometry.sector_bytes,
               newest_.member_data_bytes()};
  if (geometry_.problem() || parities > 2)
    violation("an array that md cannot read has an md superblock");
  members_.resize(geometry_.slots());
  for (const auto& [disk, superblock] : found) {
    const int slot = newest_.slot_of(superblock.member_number());
    if (slot == kNoSlot || superblock.events() + 1 < newest_.events()) continue;
    members_[slot] = disk;
    dirty_ |= superblock.is_dirty();
  }
}

bool MdStandIn::is_whole() const {
  return !members_.empty() && std::ranges::count(members_, nullptr) == 0;
}

SimDisk* MdStandIn::member_at(uint64_t slice, int position) const {
  return members_[geometry_.slot_of(slice, position)];
}

// RAID 6's P and Q by Horner's rule, eight bytes at a time.
Block MdStandIn::parity_of(uint64_t offset, int parity) const {
  const uint64_t slice = offset / geometry_.slice_width_bytes();
  std::array<uint64_t, kBlockBytes / 8> sum{};
  for (int position = geometry_.data_members; position-- > 0;) {
    const auto data =
        std::bit_cast<decltype(sum)>(member_at(slice, position)->peek(rig_.data_offset + offset));
    for (size_t i = 0; i < sum.size(); ++i) {
      const uint64_t carries = sum[i] & 0x8080808080808080;
      const uint64_t doubled = (sum[i] ^ carries) << 1 ^ (carries >> 7) * 0x1d;
      sum[i] = (parity == 0 ? sum[i] : doubled) ^ data[i];
    }
  }
  return std::bit_cast<Block>(sum);
}

bool MdStandIn::would_start() const {
  return is_whole() || (!dirty_ && std::ranges::count(members_, nullptr) == 1);
}

// A missing block is the sum of the other data and P.
Block MdStandIn::data_at(uint64_t offset, int position) const {
  const uint64_t slice = offset / geometry_.slice_width_bytes();
  if (const SimDisk* disk = member_at(slice, position))
    return disk->peek(rig_.data_offset + offset);
  Block sum{};
  for (int other = 0; other <= geometry_.data_members; ++other) {
    if (other == position) continue;
    std::ranges::transform(sum, member_at(slice, other)->peek(rig_.data_offset + offset),
                           sum.begin(), std::bit_xor());
  }
  return sum;
}

void MdStandIn::check(const Oracle& oracle) const {
  if (!would_start()) return;
  const Geometry& geometry = geometry_;
  for (uint64_t offset = 0; offset < geometry.member_data_bytes; offset += kBlockBytes) {
    const uint64_t at = rig_.data_offset + offset;
    const auto is_damaged = [at](SimDisk* disk) { return disk != nullptr && disk->is_damaged(at); };
    if (std::ranges::any_of(members_, is_damaged)) continue;
    const uint64_t slice = offset / geometry.slice_width_bytes();
    for (int position = 0; position < geometry.data_members; ++position) {
      oracle.check_for_md(
          geometry.volume_offset(slice, position) + offset % geometry.slice_width_bytes(),
          data_at(offset, position));
    }
    if (!is_whole()) continue;
    for (int parity = 0; parity < geometry.rotating_parities && !dirty_; ++parity) {
      if (parity_of(offset, parity) == member_at(slice, geometry.data_members + parity)->peek(at)) {
        continue;
      }
      violation(fmt::format("md takes the array for clean, but slice {} has wrong parity", slice));
    }
  }
}

void MdStandIn::write(uint64_t volume_offset, const Block& block) {
  const Geometry& geometry = geometry_;
  const uint32_t width = geometry.slice_width_bytes();
  const Geometry::Place place = geometry.locate(volume_offset);
  member_at(place.slice, place.position)
      ->poke(rig_.data_offset + place.slice * width + volume_offset % width, block);
  for (uint64_t offset = 0; offset < geometry.member_data_bytes; offset += kBlockBytes) {
    for (int parity = 0; parity < geometry.rotating_parities; ++parity) {
      member_at(offset / width, geometry.data_members + parity)
          ->poke(rig_.data_offset + offset, parity_of(offset, parity));
    }
  }
  for (SimDisk* disk : members_) stop_cleanly(*disk, newest_);
}

}  // namespace gfraid::sim
