#include "assembly/examine.h"

#include "base/signal.h"
#include "disk/disk_queue.h"
#include "format/wire.h"

namespace gfraid {
namespace {

constexpr std::chrono::milliseconds kRereadPause{500};

// Retries a failed read once. A transient error would otherwise hide the newer copy of a label, and
// the next label would be written over that copy.
Task<Errno> read_insistently(const DeviceMetadata& device, uint64_t offset, Blocks blocks,
                             Duration deadline) {
  const Errno error =
      co_await perform(device.disk, DiskIo(DiskIo::Operation::read, offset, blocks), deadline);
  if (error == 0 || error == kOverdue) co_return error;
  co_await sleep_for(kRereadPause);
  co_return co_await perform(device.disk, DiskIo(DiskIo::Operation::read, offset, blocks),
                             deadline);
}

// Notes the error, and returns no bytes, if they cannot be read.
Task<Blocks> read(DeviceMetadata& device, uint64_t offset, size_t size, Duration deadline) {
  if (offset + size > device.disk->info().size_bytes) co_return Blocks();
  const Blocks blocks(size);
  const Errno error = co_await read_insistently(device, offset, blocks, deadline);
  if (error == 0) co_return blocks;
  device.read_error = error;
  device.problem = "it cannot be read: " + describe_errno(error);
  co_return Blocks();
}

Task<> read_superblock(DeviceMetadata& device, Duration deadline) {
  const Blocks block = co_await read(device, kMdSuperblockOffset, kBlockBytes, deadline);
  if (!block.bytes().empty()) device.md = MdSuperblock::decode(block.bytes());
  device.has_marker = device.md && device.md->is_marker();
  if (device.has_marker) device.md.reset();
}

Task<> read_table_header(DeviceMetadata& device, Duration deadline) {
  const Blocks block = co_await read(device, 0, kBlockBytes, deadline);
  if (block.bytes().empty()) co_return;
  device.begins_blank = is_zero(block.bytes());
  if (const auto header = decode_share_header(block.bytes())) device.table_of = header->array_uuid;
}

// A bad sector here says nothing against the device.
Task<> read_older_superblock(DeviceMetadata& device, Duration deadline) {
  const uint64_t size = device.disk->info().size_bytes;
  for (int minor = 1; minor >= 0 && size >= kLogOffset && !device.md; --minor) {
    const uint64_t offset = minor == 1 ? 0 : md_end_offset(size);
    const Blocks block(kBlockBytes);
    const Errno error = co_await read_insistently(device, offset, block, deadline);
    if (error != 0) co_return;
    device.md = MdSuperblock::decode(block.bytes());
    if (device.md && device.md->own_offset() != offset) device.md.reset();
  }
}

Task<> read_bitmap_header(DeviceMetadata& device, Duration deadline) {
  const uint64_t offset = device.md->bitmap_offset();
  if (offset >= device.disk->info().size_bytes) co_return;
  const Blocks block =
      co_await read(device, round_down(offset, kBlockBytes), kBlockBytes, deadline);
  device.has_lockless_bitmap =
      !block.bytes().empty() && is_lockless_md_bitmap(block.bytes().subspan(offset % kBlockBytes));
}

// What only a device without a label, or one that md has had, can hold.
Task<> read_the_rest(DeviceMetadata& device, Duration deadline) {
  const auto is_unknown = [&] { return !device.array_uuid() && device.problem.empty(); };
  if (is_unknown()) co_await read_table_header(device, deadline);
  if (is_unknown() && !device.table_of) co_await read_older_superblock(device, deadline);
  if (!device.md) co_return;
  device.begins_blank = false;
  if ((device.md->features() & MdSuperblock::kBitmap) != 0) {
    co_await read_bitmap_header(device, deadline);
  }
}

Task<> read_label(DeviceMetadata& device, int index, Duration deadline) {
  Blocks blocks = co_await read(device, kLabelOffsets[index], kBlockBytes, deadline);
  const std::optional<size_t> size = label_size(blocks.bytes());
  if (!size) co_return;
  if (*size > kBlockBytes) blocks = co_await read(device, kLabelOffsets[index], *size, deadline);

  std::optional<LabelCopy> copy;
  try {
    copy = decode_label(blocks.bytes());
  } catch (const LaterFormat& error) {
    device.problem = error.what();
    device.later_array = error.array_uuid;
  }
  if (!copy) {
    if (device.problem.empty()) device.problem = "its label is damaged";
    co_return;
  }
  ++device.intact_copies;
  if (device.copy && device.copy->label.generation > copy->label.generation) co_return;
  device.copy = std::move(copy);
  device.copy_index = index;
}

}  // namespace

std::optional<Uuid> DeviceMetadata::array_uuid() const {
  if (copy) return copy->label.array_uuid;
  if (md) return md->array_uuid();
  return std::nullopt;
}

void DeviceMetadata::require_known_format(const Uuid& array) const {
  if (later_array == array) throw Error("{}: {}", path(), problem);
}

Task<std::vector<DeviceMetadata>> examine(std::vector<std::shared_ptr<Disk>> disks,
                                          Duration deadline) {
  std::vector<DeviceMetadata> devices(disks.size());
  TaskGroup reads;
  for (size_t i = 0; i < disks.size(); ++i) {
    devices[i].disk = std::move(disks[i]);
    reads.spawn(read_superblock(devices[i], deadline));
    reads.spawn(read_label(devices[i], 0, deadline));
    reads.spawn(read_label(devices[i], 1, deadline));
  }
  co_await reads.join();
  for (DeviceMetadata& device : devices) {
    // md leaves the space before its data alone, so a label outlives the disk's move to an md
    // array.
    const bool is_leftover =
        device.copy && device.md && device.md->array_uuid() != device.array_uuid();
    if (is_leftover) device.problem = "md has since made it part of another array";
    if (device.later_array || is_leftover) device.copy.reset();
    if (device.copy) device.problem.clear();
    reads.spawn(read_the_rest(device, deadline));
  }
  co_await reads.join();
  co_return devices;
}

const Label* newest_label(const std::vector<DeviceMetadata>& devices, const Uuid& array_uuid,
                          const std::optional<Mark>& known) {
  const auto standing = [&known](const Label& label) {
    return std::pair(known && label.lineage.has_passed(*known), label.rank());
  };
  const Label* newest = nullptr;
  for (const DeviceMetadata& device : devices) {
    if (!device.copy || device.array_uuid() != array_uuid) continue;
    const Label& label = device.copy->label;
    if (newest == nullptr || standing(label) > standing(*newest)) newest = &label;
  }
  return newest;
}

bool is_unchanged_since_it_left(const Label& label, const MemberRecord& member, const Label& own) {
  const History& left = member.left_history;
  return label.descends_from(own) && member.left_generation != 0 &&
         own.generation >= member.left_generation &&
         (own.history.current == left.current || own.history.current == left.previous);
}

}  // namespace gfraid
