#include "assembly/second_path.h"

#include <algorithm>
#include <map>
#include <random>

#include "assembly/access.h"
#include "assembly/create.h"
#include "base/reactor.h"
#include "disk/sysfs.h"

namespace gfraid {
namespace {

// The format has no use for this block.
constexpr uint64_t kMarkOffset = kLabelOffsets[0] - kBlockBytes;

std::vector<BlockDevice> partitions_of(const DeviceMetadata& device) {
  const std::optional<BlockDevice> disk = BlockDevice::at(device.path());
  return disk ? disk->partitions() : std::vector<BlockDevice>();
}

std::optional<uint64_t> generation_now(const std::string& path, const Uuid& member) {
  std::vector<std::string> ignored;
  const std::vector<DeviceMetadata> found =
      open_available({&path, 1}, FileDisk::Access::peek, ignored);
  if (found.empty() || !found[0].copy || found[0].copy->member_uuid != member) return std::nullopt;
  return found[0].copy->label.generation;
}

// Reads the member first. Its generation only rises, so a second path to the same disk cannot then
// show a lower one.
bool is_older_copy(const std::string& path, const LiveMember& member) {
  const std::optional<uint64_t> of_member = generation_now(member.path, member.uuid);
  const std::optional<uint64_t> of_device = generation_now(path, member.uuid);
  return of_member && of_device && *of_device < *of_member;
}

[[noreturn]] void refuse_second_path(const std::string& path, const LiveMember& member) {
  if (member.slot == kNoSlot) {
    throw Error(
        "{0} has the label of {1}, a spare of the running array {2}, and may be a second path to "
        "that disk; nothing was written. Name another device, or first run: gfraid remove {2} {1}",
        path, member.path, member.array_name);
  }
  throw Error(
      "{0} has the label of {1}, slot {3} of the running array {2}, and may be a second path to "
      "that disk; nothing was written. Name another device. If it is only a copy, stop and start "
      "{2}, after which the two can be told apart",
      path, member.path, member.array_name, member.slot);
}

Task<Blocks> read_block(std::shared_ptr<Disk> disk, uint64_t offset) {
  const Blocks block(kBlockBytes);
  const Errno error = co_await perform(disk, DiskIo(DiskIo::Operation::read, offset, block));
  if (error == 0) co_return block;
  throw Error("cannot read {}: {}; check the device, or use another", disk->info().path,
              describe_errno(error));
}

Blocks random_block() {
  std::mt19937_64 random(std::random_device{}());
  Blocks block(kBlockBytes);
  std::ranges::generate(block.bytes(), [&] { return static_cast<std::byte>(random()); });
  return block;
}

class Marks {
 public:
  explicit Marks(std::span<const DeviceMetadata> devices) : devices_(devices) {}

  void write() {
    for (const DeviceMetadata& device : devices_) {
      originals_.push_back(reactor_.run(read_block(device.disk, kMarkOffset)));
    }
    for (const DeviceMetadata& device : devices_) {
      marks_.push_back(random_block());
      reactor_.run(write_or_throw(device.disk, kMarkOffset, marks_.back()));
    }
  }

  // Throws Error if the part of `device` that begins at `start` has another device's mark.
  void check(const DeviceMetadata& device, uint64_t start) {
    const uint64_t offset = start + kMarkOffset;
    if (offset + kBlockBytes > device.disk->info().size_bytes) return;
    const Blocks found = reactor_.run(read_block(device.disk, offset));
    for (size_t i = 0; i < marks_.size(); ++i) {
      if (&devices_[i] == &device || !std::ranges::equal(found.bytes(), marks_[i].bytes())) {
        continue;
      }
      throw Error(
          "{} and {} are two paths to one disk; nothing was changed. Name each disk once, or name "
          "the multipath device that joins its paths",
          device.path(), devices_[i].path());
    }
  }

  void erase() {
    for (size_t i = 0; i < marks_.size(); ++i) {
      reactor_.run(write_or_throw(devices_[i].disk, kMarkOffset, originals_[i]));
    }
  }

 private:
  std::span<const DeviceMetadata> devices_;
  Reactor reactor_;
  std::vector<Blocks> originals_;
  std::vector<Blocks> marks_;
};

}  // namespace

void require_no_live_member(std::span<const DeviceMetadata> devices,
                            const LiveMemberLookup& lookup) {
  std::vector<std::string> partitions;
  for (const DeviceMetadata& device : devices) {
    for (const BlockDevice& part : partitions_of(device)) partitions.push_back(part.node());
  }
  std::vector<DeviceMetadata> suspects = open_all(partitions, FileDisk::Access::peek);
  suspects.insert(suspects.end(), devices.begin(), devices.end());

  std::map<Uuid, std::vector<LiveMember>> live;
  for (const DeviceMetadata& device : suspects) {
    if (!device.copy && device.read_error != 0) {
      throw Error(
          "{} cannot be read ({}), so it cannot show that it is no member of a running array; "
          "nothing was written; check the device, or use another",
          device.path(), describe_errno(device.read_error));
    }
    if (!device.copy) continue;
    const Uuid& array = device.copy->label.array_uuid;
    if (!live.contains(array)) live[array] = lookup(array);
    for (const LiveMember& member : live[array]) {
      if (member.uuid == device.copy->member_uuid && !is_older_copy(device.path(), member)) {
        refuse_second_path(device.path(), member);
      }
    }
  }
}

void require_separate_disks(std::span<const DeviceMetadata> devices) {
  if (devices.size() < 2) return;
  Marks marks(devices);
  try {
    marks.write();
    for (const DeviceMetadata& device : devices) {
      marks.check(device, 0);
      for (const BlockDevice& part : partitions_of(device))
        marks.check(device, part.offset_bytes());
    }
  } catch (const Error&) {
    marks.erase();
    throw;
  }
  marks.erase();
}

}  // namespace gfraid
