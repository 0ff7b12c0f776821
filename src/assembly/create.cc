#include "assembly/create.h"

#include <algorithm>
#include <bit>

#include "assembly/member_plan.h"
#include "base/signal.h"
#include "metadata/metadata.h"

namespace gfraid {
namespace {

using Operation = DiskIo::Operation;

// A small member gets 256 regions, so that it can still catch up in part. A large one gets regions
// of 64 MiB, so that a stream seldom enters a new one, or larger ones if that is needed to keep the
// map within half its limit.
uint64_t region_bytes_for(const Geometry& geometry) {
  const uint64_t bytes = geometry.member_data_bytes;
  return std::max(std::clamp(std::bit_floor(bytes / 256), kMiB, 64 * kMiB),
                  std::bit_ceil(divide_up(bytes, kMaxRegions / 2)));
}

Task<Errno> erase(std::shared_ptr<Disk> disk, Duration deadline = kDefaultIoDeadline) {
  // Erase the md superblock first: left without the labels, it would make this look like md's disk.
  const Blocks zeros(kBlockBytes);
  for (const uint64_t offset :
       std::vector{kMdSuperblockOffset, kLabelOffsets[0], kLabelOffsets[1]}) {
    if (offset + kBlockBytes > disk->info().size_bytes) break;
    const Errno error =
        co_await perform(disk, DiskIo(Operation::durable_write, offset, zeros), deadline);
    if (error != 0) co_return error;
  }
  co_return 0;
}

Task<Errno> deallocate(std::shared_ptr<Disk> disk, Operation how, uint64_t bytes) {
  for (uint64_t at = 0; at < bytes; at += kMaxZeroingBytes) {
    const uint64_t length = std::min(kMaxZeroingBytes, bytes - at);
    const Errno error = co_await perform(disk, DiskIo(how, at, length));
    if (error != 0) co_return error;
  }
  co_return co_await perform(disk, DiskIo(Operation::flush));
}

// Fails with EOPNOTSUPP if the disk is erased, but to zero it would be slow. A mere discard may
// leave anything, even in the labels' places.
Task<Errno> wipe(std::shared_ptr<Disk> disk, uint64_t bytes) {
  Errno error = co_await erase(disk);
  if (error != 0) co_return error;
  if (disk->info().zeroes_cheaply) co_return co_await deallocate(disk, Operation::zero, bytes);
  if (disk->info().discards) {
    error = co_await deallocate(disk, Operation::discard, bytes);
    if (error != kOverdue) error = co_await erase(disk);
  }
  co_return error != 0 ? error : EOPNOTSUPP;
}

void throw_if_failed(const Disk& disk, Errno error) {
  if (error == 0) return;
  throw Error("cannot write to {}: {}; check the device, or use another", disk.info().path,
              describe_errno(error));
}

// Moves a superblock of version 1.1 to the place of 1.2, as if md had written it there. The old one
// is looked for in any case, since an earlier try may have been cut off between the two writes.
Task<> leave_version_1_1(OpenedMember& opened) {
  if (opened.md && opened.md->own_offset() == 0) {
    opened.md = opened.md->as_version_1_2();
    co_await write_or_throw(opened.disk, kMdSuperblockOffset, Blocks(opened.md->bytes()));
  }
  const Blocks first(kBlockBytes);
  const Errno error = co_await perform(opened.disk, DiskIo(Operation::read, 0, first));
  throw_if_failed(*opened.disk, error);
  if (MdSuperblock::decode(first.bytes()))
    co_await write_or_throw(opened.disk, 0, Blocks(kBlockBytes));
}

// With `space`, first writes a map in which all is in that state.
Task<> write_labels(const Assembly& assembly, Host& host, std::optional<Space> space) {
  Metadata metadata(assembly, host, false);
  const std::shared_ptr<const Roster> roster = metadata.members.roster();
  if (space) metadata.space.set({0, assembly.label.geometry.slices()}, *space);
  Task<Errno> writing =
      space ? metadata.map_store.create(host.random() | 1) : metadata.ledger.commit();
  co_await writing;
  for (const auto& member : roster->members()) {
    if (member->has_failed()) throw_if_failed(*member->disk(), member->failure().error);
  }
}

}  // namespace

Label new_label(const std::string& name, const Geometry& geometry,
                std::vector<MemberRecord> members, Host& host) {
  uint64_t log_end = kLogOffset + kMaxLogBytes;
  for (const MemberRecord& member : members) log_end = std::min(log_end, member.data_offset);
  Label label{.array_uuid = host.random_uuid(),
              .name = name,
              .created_unix_time = host.unix_time(),
              .geometry = geometry,
              .region_bytes = region_bytes_for(geometry),
              .log_bytes = std::max(log_end, kLogOffset) - kLogOffset,
              .history = {host.random(), host.random()},
              .log_epoch = host.random(),
              .members = std::move(members)};
  label.regions = RegionBits::none(label.region_count());
  return label;
}

Assembly plan_array(const NewArray& array, const std::vector<std::shared_ptr<Disk>>& disks,
                    Host& host) {
  require_valid_name(array.name);
  const int parities = array.parity_members;
  Geometry geometry{.data_members = static_cast<int>(disks.size()) - parities,
                    .parity_members = parities,
                    .rotating_parities = rotating_parities(array.layout, parities),
                    .chunk_bytes = array.chunk_bytes,
                    .sector_bytes = kSectorBytes,
                    .member_data_bytes = array.chunk_bytes};
  for (const auto& disk : disks) {
    geometry.sector_bytes = std::max(geometry.sector_bytes, disk->info().sector_bytes);
  }
  if (const std::optional<std::string> problem = geometry.problem()) throw Error("{}", *problem);

  const DiskInfo smallest =
      std::ranges::min(disks, {}, [](const auto& disk) { return disk->info().size_bytes; })->info();
  const uint64_t least_bytes = room_for(smallest.size_bytes) + array.chunk_bytes;
  if (smallest.size_bytes < least_bytes) {
    throw Error("{} is too small, at {} bytes; a member needs at least {}", smallest.path,
                smallest.size_bytes, least_bytes);
  }
  geometry.member_data_bytes = round_down(smallest.size_bytes, array.chunk_bytes);
  if (const std::optional<std::string> problem = geometry.problem()) throw Error("{}", *problem);
  const MemberPlan member = plan_member(smallest.size_bytes, geometry, array.has_checksums);
  geometry.member_data_bytes = member.data_bytes;

  Assembly plan;
  std::vector<MemberRecord> members;
  for (int slot = 0; slot < geometry.slots(); ++slot) {
    members.push_back({.uuid = host.random_uuid(),
                       .number = slot,
                       .slot = slot,
                       .data_offset = member.data_offset});
    plan.opened.push_back({members.back().uuid, disks[slot]});
  }
  plan.label = new_label(array.name, geometry, std::move(members), host);
  apply_edit(edit::MakeRoomForMap{MapLayout::plan(geometry, plan.label.log_bytes)}, plan.label);
  plan.label.sums = member.sums;
  if (array.has_checksums) plan.label.sums.nonce = host.random();
  return plan;
}

Task<bool> create_array(Assembly plan, Host& host) {
  const Label& label = plan.label;
  std::vector<Errno> errors(plan.opened.size());
  TaskGroup wipes;
  for (size_t i = 0; i < errors.size(); ++i) {
    const uint64_t end = label.members[i].data_offset + label.member_bytes();
    wipes.spawn(wipe(plan.opened[i].disk, end), errors[i]);
  }
  co_await wipes.join();
  for (size_t i = 0; i < errors.size(); ++i) {
    if (errors[i] != EOPNOTSUPP) throw_if_failed(*plan.opened[i].disk, errors[i]);
  }

  const bool zeroed = std::ranges::count(errors, EOPNOTSUPP) == 0;
  co_await write_labels(plan, host, zeroed ? Space::zeroed : Space::unsynced);
  co_return zeroed;
}

Task<> adopt_array(Assembly assembly, Host& host) {
  for (OpenedMember& opened : assembly.opened) co_await leave_version_1_1(opened);
  co_await write_labels(assembly, host, std::nullopt);
}

Task<> write_or_throw(std::shared_ptr<Disk> disk, uint64_t offset, Blocks blocks,
                      Duration deadline) {
  const Errno error =
      co_await perform(disk, DiskIo(Operation::durable_write, offset, std::move(blocks)), deadline);
  throw_if_failed(*disk, error);
}

Task<> erase_marks(DeviceMetadata device) {
  const Blocks zeros(kBlockBytes);
  if (device.table_of) co_return co_await write_or_throw(device.disk, 0, zeros);
  if (device.has_marker || device.md)
    co_await write_or_throw(device.disk, kMdSuperblockOffset, zeros);
  for (const uint64_t offset : kLabelOffsets) {
    const Blocks block(kBlockBytes);
    const Errno error = co_await perform(device.disk, DiskIo(Operation::read, offset, block));
    throw_if_failed(*device.disk, error);
    if (label_size(block.bytes())) co_await write_or_throw(device.disk, offset, zeros);
  }
}

Task<> erase_member(std::shared_ptr<Disk> disk, Duration deadline) {
  const Errno error = co_await erase(disk, deadline);
  throw_if_failed(*disk, error);
}

}  // namespace gfraid
