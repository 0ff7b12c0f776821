// md superblocks with any fields under a valid checksum: adopted, read as by `dump`, or found on a
// gfraid array that md has run.

#include "assembly/assemble.h"
#include "fuzz/shelf.h"
#include "fuzz/targets.h"
#include "support/md_fields.h"

namespace gfraid::fuzz {
namespace {

constexpr int kMaxMdSteps = 24;

// A count of sectors that is too large must not come out as a plausible size.
void check_sectors(const MdSuperblock& md, size_t field_at, uint64_t bytes) {
  GFRAID_CHECK(bytes / kSectorBytes == load<uint64_t>(md.bytes(), field_at) || bytes > INT64_MAX);
}

void check(const MdSuperblock& md) {
  check_sectors(md, md_fields::kSizeAt, md.member_data_bytes());
  check_sectors(md, md_fields::kDataOffsetAt, md.data_offset());
  check_sectors(md, md_fields::kOwnOffsetAt, md.own_offset());
  const int slot = md.slot_of(md.member_number());
  GFRAID_CHECK(slot == kNoSlot || static_cast<uint32_t>(slot) < md.raid_disks());
  GFRAID_CHECK(!md.is_signed() && md.name().size() <= 32);
}

}  // namespace

bool md_superblock(Input input) {
  Shelf shelf(input);
  const bool by_label = input.one_in(2);
  const bool force = input.one_in(2);
  const auto purpose = input.pick({MdPurpose::adopt, MdPurpose::read, MdPurpose::salvage});
  if (!by_label) {
    const auto is_not_mds = [](const auto& d) { return !d->blocks.contains(kMdSuperblockOffset); };
    if (!is_not_mds(shelf.disks.front())) std::erase_if(shelf.disks, is_not_mds);
    for (MemoryDisk* disk : shelf.choose(input)) {
      for (const uint64_t offset : kLabelOffsets) disk->blocks.erase(offset);
    }
  }
  for (int step = 0; step < kMaxMdSteps && !input.empty(); ++step) {
    if (input.one_in(8)) {
      shelf.meddle(input);
      continue;
    }
    const FieldEdit edit(input, 280);
    for (MemoryDisk* disk : shelf.choose(input)) edit.apply(disk->blocks[kMdSuperblockOffset]);
  }
  for (const auto& disk : shelf.disks) seal_as_md(*disk);

  const std::vector<DeviceMetadata> devices = shelf.examine();
  for (const DeviceMetadata& device : devices) {
    if (device.md) check(*device.md);
  }
  const bool read_only = purpose != MdPurpose::adopt;
  if (by_label) return assemble_and_start(shelf, devices, force, read_only);
  Assembly assembly;
  try {
    assembly = assemble_from_md(devices, "tank", purpose, shelf);
  } catch (const Error&) {
    return false;
  }
  return shelf.start(assembly, read_only);
}

}  // namespace gfraid::fuzz
