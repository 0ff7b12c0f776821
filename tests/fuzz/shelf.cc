#include "fuzz/shelf.h"

#include <algorithm>
#include <cstring>

#include "assembly/assemble.h"
#include "assembly/create.h"
#include "base/log.h"
#include "format/wire.h"
#include "journal/recovery.h"
#include "support/md_fields.h"

namespace gfraid::fuzz {
namespace {

using Operation = DiskRequest::Operation;

constexpr size_t kSamples = 4;
constexpr size_t kMaxDisks = 8;
constexpr uint64_t kTableBytes = 8 * kKiB;

void check_opened(const Assembly& assembly) {
  for (const OpenedMember& opened : assembly.opened) {
    const MemberRecord* member = assembly.label.find(opened.uuid);
    const uint64_t size = opened.disk->info().size_bytes;
    GFRAID_CHECK(member != nullptr && member->data_offset <= size);
    GFRAID_CHECK(assembly.label.geometry.member_data_bytes <= size - member->data_offset);
    GFRAID_CHECK(std::ranges::count(assembly.opened, opened.disk, &OpenedMember::disk) == 1);
    GFRAID_CHECK(std::ranges::count(assembly.opened, opened.uuid, &OpenedMember::uuid) == 1);
  }
}

void check_same_shape(const MdSuperblock& md, const Geometry& geometry) {
  GFRAID_CHECK(md.level() == 4 + geometry.rotating_parities &&
               md.raid_disks() == static_cast<uint32_t>(geometry.md_slots()));
  GFRAID_CHECK(md.layout() == MdSuperblock::kLeftSymmetric &&
               (md.features() & ~MdSuperblock::kLocked) == 0);
  GFRAID_CHECK(md.chunk_bytes() == geometry.chunk_bytes &&
               md.member_data_bytes() == geometry.member_data_bytes);
}

Task<std::unique_ptr<Metadata>> recovered(const Assembly& assembly, Host& host, bool read_only) {
  auto metadata = std::make_unique<Metadata>(assembly, host, read_only);
  const Errno error = co_await recover(*metadata, assembly.force);
  GFRAID_CHECK(error == 0);
  co_await metadata->checksums.drain();
  co_return metadata;
}

}  // namespace

void MemoryDisk::submit(DiskRequest& request) {
  const Range range{request.offset, request.offset + request.length};
  GFRAID_CHECK((range.begin | range.end) % kBlockBytes == 0);
  GFRAID_CHECK(range.begin <= range.end && range.end <= facts.size_bytes);
  if (request.operation != Operation::read) changed.insert(range);
  if (request.operation == Operation::zero) {
    blocks.erase(blocks.lower_bound(range.begin), blocks.lower_bound(range.end));
  }
  uint64_t at = range.begin;
  for (const iovec& part : request.parts) {
    const std::span bytes(static_cast<std::byte*>(part.iov_base), part.iov_len);
    request.operation == Operation::read ? read(at, bytes) : write(at, bytes);
    at += part.iov_len;
  }
  const int result = static_cast<int>(at - range.begin);
  world->after({}, [&request, result] { request.completed(result); });
}

void MemoryDisk::read(uint64_t offset, std::span<std::byte> bytes) const {
  static constexpr Block kZeros{};
  for (size_t at = 0; at < bytes.size(); at += kBlockBytes) {
    const auto block = blocks.find(offset + at);
    store(bytes, at, block != blocks.end() ? block->second : kZeros);
  }
}

void MemoryDisk::write(uint64_t offset, std::span<const std::byte> bytes) {
  for (size_t at = 0; at < bytes.size(); at += kBlockBytes) {
    blocks[offset + at] = load<Block>(bytes, at);
  }
}

// Beside the active members, the label lists a failed one, a spare and a lost range.
Shelf::Shelf(int data_members, int parity_members, bool rotating) : world(0) {
  log::set_level(log::Level::off);
  const int rotating_parities = rotating ? parity_members : std::min(parity_members, 2);
  const Geometry geometry{data_members, parity_members, rotating_parities,
                          16 * kKiB,    kSectorBytes,   kDataBytes};
  Assembly plan;
  std::vector<MemberRecord> members;
  const auto list = [&](int slot, MemberState state) {
    members.push_back({random_uuid(), static_cast<int>(members.size()), slot, state,
                       RebuildScope::written_regions, kDataOffset});
  };
  for (int slot = 0; slot < geometry.slots(); ++slot) {
    MemoryDisk disk;
    disk.facts = {fmt::format("d{}", slot), kDataOffset + kDataBytes + kTableBytes, kSectorBytes};
    add(disk);
    list(slot, MemberState::active);
    plan.opened.push_back({members.back().uuid, disks.back()});
  }
  list(0, MemberState::failed);
  list(kNoSlot, MemberState::spare);
  plan.label = new_label("tank", geometry, members, *this);
  plan.label.log_bytes = kLogBytes;
  // Either would keep md out, and so the superblocks from being of any interest.
  if (geometry.md_slots() == 0) {
    plan.label.lost_bytes.insert({4096, 8192});
    plan.label.doubts.rows[{Doubt::no_witness, 1}].insert({0, 1});
  }
  plan.label.doubts.rows[{Doubt::mismatch}].insert({0, 1});
  // An adopted array gets its map only later.
  if (parity_members == 1) {
    world.run(adopt_array(plan, *this));
    return;
  }
  plan.label.map = MapLayout::plan(geometry, kLogBytes);
  if (parity_members == 3)
    plan.label.sums = SumLayout::on_members(geometry, TablePlace::after_data, kTableBytes);
  world.run(create_array(plan, *this));
}

Shelf::Shelf(Input& input) : Shelf(sample(input.below(kSamples))) {}

Shelf::Shelf(const Shelf& other) {
  for (const auto& disk : other.disks) add(*disk);
}

const Shelf& Shelf::sample(size_t index) {
  static const std::array<Shelf, kSamples> kShelves = {Shelf(2, 1, false), Shelf(2, 2, false),
                                                       Shelf(2, 3, false), Shelf(2, 3, true)};
  return kShelves[index];
}

void Shelf::add(MemoryDisk disk) {
  disk.world = &world;
  disk.changed = {};
  disks.push_back(std::make_shared<MemoryDisk>(std::move(disk)));
}

void Shelf::meddle(Input& input) {
  const auto disk = disks.begin() + static_cast<ptrdiff_t>(input.below(disks.size()));
  const size_t choice = input.below(3);
  if (choice == 0 && disks.size() > 1) {
    disks.erase(disk);
  } else if (choice == 1 && disks.size() < kMaxDisks) {
    add(**disk);
  } else {
    const uint64_t size = input.number() % (uint64_t{1} << 63);
    for (MemoryDisk* chosen : choose(input)) chosen->facts.size_bytes = size;
  }
}

std::vector<MemoryDisk*> Shelf::choose(Input& input) const {
  const unsigned mask = input.one_in(2) ? input.byte() : ~0U;
  std::vector<MemoryDisk*> chosen;
  for (size_t i = 0; i < disks.size(); ++i) {
    if ((mask >> i & 1) != 0) chosen.push_back(disks[i].get());
  }
  return chosen;
}

std::vector<DeviceMetadata> Shelf::examine() {
  return world.run(gfraid::examine({disks.begin(), disks.end()}));
}

bool Shelf::start(const Assembly& assembly, bool read_only,
                  const std::function<void(const Metadata&)>& inspect) {
  check_opened(assembly);
  std::unique_ptr<Metadata> metadata;
  try {
    assembly.require_enough_members();
    metadata = world.run(recovered(assembly, *this, read_only));
  } catch (const Error&) {
    return false;
  }
  for (const auto& disk : disks) {
    const bool is_accepted = std::ranges::count(assembly.opened, disk, &OpenedMember::disk) > 0;
    GFRAID_CHECK(disk->changed.empty() || (is_accepted && !read_only));
  }
  if (!read_only) check_what_was_written(*metadata);
  if (inspect) inspect(*metadata);
  return true;
}

// Whatever gfraid agrees to run, it must be able to run again.
void Shelf::check_what_was_written(const Metadata& metadata) {
  const Label label = *metadata.ledger.committed();
  const std::vector<DeviceMetadata> devices = examine();
  const std::shared_ptr<const Roster> roster = metadata.members.roster();
  for (const auto& member : roster->members()) {
    const DeviceMetadata& device =
        *std::ranges::find(devices, member->disk(), &DeviceMetadata::disk);
    GFRAID_CHECK(device.copy && device.intact_copies == 2);
    GFRAID_CHECK(device.copy->label == label && device.copy->member_uuid == member->uuid());
    const uint64_t data_offset = label.find(member->uuid())->data_offset;
    const RangeSet& changed = dynamic_cast<const MemoryDisk&>(*device.disk).changed;
    GFRAID_CHECK(!changed.intersects({kLogOffset, label.table_room_offset()}));
    GFRAID_CHECK(!changed.intersects({label.metadata_end(), data_offset}));
    GFRAID_CHECK(!changed.intersects({data_offset + label.member_bytes(), UINT64_MAX}));
    if (!member->is_initialized() || member->slot() >= label.geometry.md_slots()) continue;
    GFRAID_CHECK(device.md && device.md->is_signed() && device.md->data_offset() == data_offset);
    GFRAID_CHECK(device.md->slot_of(device.md->member_number()) == member->slot());
    check_same_shape(*device.md, label.geometry);
  }
  const Assembly again = assemble(devices, label.array_uuid, true, *this);
  GFRAID_CHECK(!again.md_has_written && again.usable_slots() == label.active_slots());
}

Task<std::string> Shelf::save_block(int /*slot*/, uint64_t /*volume_offset*/,
                                    std::span<const std::byte> /*bytes*/) {
  sim::violation("a start healed a block");
}

void seal_as_md(MemoryDisk& disk) {
  const auto found = disk.blocks.find(kMdSuperblockOffset);
  if (found != disk.blocks.end()) md_fields::seal(found->second);
}

bool assemble_and_start(Shelf& shelf, const std::vector<DeviceMetadata>& devices, bool force,
                        bool read_only) {
  Assembly assembly;
  try {
    assembly = assemble(devices, std::nullopt, force, shelf);
  } catch (const Error&) {
    return false;
  }
  return shelf.start(assembly, read_only);
}

}  // namespace gfraid::fuzz
