#include "assembly/md_view.h"

#include <algorithm>

namespace gfraid {
namespace {

void require_plain_features(const DeviceMetadata& device) {
  struct Obstacle {
    uint32_t feature;
    const char* text;
  };
  constexpr std::array kObstacles = {
      Obstacle{MdSuperblock::kLocked,
               "has lost or wrong blocks, which only gfraid's labels list; start it with gfraid, "
               "or dump it without --md"},
      Obstacle{MdSuperblock::kReshaping,
               "is being reshaped; assemble it and let that finish: mdadm --wait /dev/mdX"},
      Obstacle{MdSuperblock::kJournal,
               "has a write journal; assemble it, fail and remove the journal device, then run: "
               "echo resync >/sys/block/mdX/md/consistency_policy"},
      Obstacle{MdSuperblock::kPpl,
               "has a partial parity log; assemble it and run: mdadm --grow /dev/mdX "
               "--consistency-policy=resync"},
      Obstacle{MdSuperblock::kBadBlocks,
               "has bad blocks on record; assemble it and replace this member: mdadm /dev/mdX "
               "--add NEW --replace MEMBER"},
      Obstacle{MdSuperblock::kClustered,
               "is clustered; assemble it and run: mdadm --grow /dev/mdX --bitmap=none"},
  };
  constexpr uint32_t kHarmless = MdSuperblock::kBitmap | MdSuperblock::kRecovering |
                                 MdSuperblock::kReplacement | MdSuperblock::kRecoveryBitmap;
  const uint32_t features = device.md->features();
  for (const Obstacle& obstacle : kObstacles) {
    if ((features & obstacle.feature) != 0) {
      throw Error("the md array on {} {}", device.path(), obstacle.text);
    }
  }
  if ((features & ~kHarmless) != 0) {
    throw Error("the md array on {} uses features ({:#x}) that gfraid does not know; keep using md",
                device.path(), features & ~kHarmless);
  }
}

void require_known_shape(const DeviceMetadata& device) {
  const MdSuperblock& md = *device.md;
  if (md.level() != 5 && md.level() != 6) {
    throw Error(
        "the md array on {} is RAID {}, not 5 or 6; if md can convert it, assemble it and "
        "run: mdadm --grow /dev/mdX --level=5",
        device.path(), md.level());
  }
  if (md.layout() != MdSuperblock::kLeftSymmetric) {
    throw Error(
        "the md array on {} is not left-symmetric; assemble it and run: mdadm --grow "
        "/dev/mdX --layout=left-symmetric",
        device.path());
  }
  if (md.chunk_bytes() > kMaxChunkBytes) {
    throw Error(
        "the md array on {} has chunks above 1 MiB; assemble it and run: mdadm --grow "
        "/dev/mdX --chunk=1024",
        device.path());
  }
  if (md.raid_disks() > kMaxSlots) {
    throw Error("the md array on {} has {} members, more than gfraid can take; keep using md",
                device.path(), md.raid_disks());
  }
}

// md goes by the device numbers alone, but a label tells its members apart by their UUIDs.
void require_own_uuid(const DeviceMetadata& device,
                      const std::vector<const DeviceMetadata*>& others) {
  for (const DeviceMetadata* other : others) {
    if (other == nullptr || other->md->member_uuid() != device.md->member_uuid()) continue;
    throw Error(
        "{} and {} have the same device UUID; assemble the md array and replace one of them: "
        "mdadm /dev/mdX --add NEW --replace MEMBER",
        other->path(), device.path());
  }
}

}  // namespace

MdView MdView::of(const std::vector<DeviceMetadata>& devices, const DeviceMetadata& speaker) {
  MdView view{&speaker};
  const MdSuperblock& newest = *view.newest->md;
  require_known_shape(*view.newest);
  view.in_sync.resize(newest.raid_disks());

  for (const DeviceMetadata& device : devices) {
    if (!device.md || device.md->array_uuid() != newest.array_uuid()) continue;
    const MdSuperblock& md = *device.md;
    if (md.events() < newest.events() && newest.events() - md.events() > 1) continue;
    require_plain_features(device);
    const int slot = newest.slot_of(md.member_number());
    const uint64_t size = device.disk->info().size_bytes;
    // Check both superblocks' slots: a spare that missed the update which gave it a slot lacks the
    // recovery flag too.
    if (slot == kNoSlot || slot != own_slot(md) ||
        (md.features() & (MdSuperblock::kRecovering | MdSuperblock::kReplacement)) != 0 ||
        size < md.data_offset() || size - md.data_offset() < newest.member_data_bytes()) {
      continue;
    }
    if (view.in_sync[slot] != nullptr) {
      throw Error("{} and {} are both slot {} of the md array; leave out the one that is a copy",
                  view.in_sync[slot]->path(), device.path(), slot);
    }
    require_own_uuid(device, view.in_sync);
    view.in_sync[slot] = &device;
    view.dirty |= md.is_dirty();
  }
  if (const std::optional<std::string> problem = view.geometry().problem()) {
    throw Error("gfraid cannot use the md array on {}: {}; keep using md", view.newest->path(),
                *problem);
  }
  return view;
}

Geometry MdView::geometry() const {
  const MdSuperblock& md = *newest->md;
  const int parities = md.level() - 4;
  Geometry result{.data_members = static_cast<int>(md.raid_disks()) - parities,
                  .parity_members = parities,
                  .rotating_parities = parities,
                  .chunk_bytes = static_cast<uint32_t>(md.chunk_bytes()),
                  .sector_bytes = std::max(kSectorBytes, md.logical_block_bytes()),
                  .member_data_bytes =
                      round_down(md.member_data_bytes(), std::max<uint64_t>(md.chunk_bytes(), 1))};
  for (const DeviceMetadata* device : in_sync) {
    if (device == nullptr) continue;
    result.sector_bytes = std::max(result.sector_bytes, device->disk->info().sector_bytes);
  }
  return result;
}

bool MdView::is_degraded() const { return std::ranges::count(in_sync, nullptr) > 0; }

MemberRecord MdView::record(int slot) const {
  const DeviceMetadata& device = *in_sync[slot];
  const MdSuperblock& md = *device.md;
  if (md.member_number() >= kMaxMembers || md.data_offset() % kBlockBytes != 0) {
    throw Error(
        "{} has md's device number {} and data offset {}, but gfraid needs a number below {} "
        "and a multiple of 4 KiB; assemble the array and replace this member",
        device.path(), md.member_number(), md.data_offset(), kMaxMembers);
  }
  return {.uuid = md.member_uuid(),
          .number = static_cast<int>(md.member_number()),
          .slot = slot,
          .data_offset = md.data_offset()};
}

}  // namespace gfraid
