#include "sim/rig.h"

#include <cstring>

#include "assembly/assemble.h"
#include "assembly/member_plan.h"

namespace gfraid::sim {
namespace {

MapLayout map_of(const Shape& shape) {
  const uint64_t units = divide_up(shape.stripes, shape.stripes_per_unit);
  return {divide_up(units, kUnitsPerMapBlock) * kBlockBytes,
          shape.stripes_per_unit * shape.chunk_bytes};
}

SumLayout sums_of(const Shape& shape) {
  if (shape.table_copies == 0) return {};
  return {.nonce = 1,
          .place = TablePlace::after_data,
          .copies = static_cast<uint8_t>(shape.table_copies),
          .slots = static_cast<uint8_t>(shape.data_members + shape.parity_members),
          .run_pages = 2,
          .sums_per_page = shape.sums_per_page};
}

uint64_t bytes_after_data(const Shape& shape, const Geometry& geometry) {
  const SumLayout sums = sums_of(shape);
  const uint64_t table_bytes = sums.is_on() ? sums.share_bytes(geometry.size_bytes()) : 0;
  return table_bytes + (shape.has_room_after_data ? margin_for(0) + 64 * kKiB : 0);
}

}  // namespace

std::optional<LabelCopy> label_on(const SimDisk& disk) {
  std::optional<LabelCopy> newest;
  for (const uint64_t offset : kLabelOffsets) {
    const size_t size = label_size(disk.peek(offset)).value_or(kBlockBytes);
    Bytes bytes;
    while (bytes.size() < size) {
      const Block& block = disk.peek(offset + bytes.size());
      bytes.insert(bytes.end(), block.begin(), block.end());
    }
    std::optional<LabelCopy> copy = decode_label(bytes);
    if (copy && (!newest || copy->label.rank() > newest->label.rank())) newest = std::move(copy);
  }
  return newest;
}

Task<std::string> SimHost::save_block(int slot, uint64_t volume_offset,
                                      std::span<const std::byte> bytes) {
  if (!can_save_blocks) throw Error("there is no room");
  saved_blocks.push_back({slot, volume_offset, {bytes.begin(), bytes.end()}});
  co_return fmt::format("saved block {}", saved_blocks.size());
}

Task<std::string> SimHost::store_last_mark(const Label& label) {
  if (!can_store_mark) co_return "the system disk is full";
  newest_mark = label.lineage.newest();
  co_return "";
}

Rig::Rig(World& the_world, const Shape& shape, size_t shards)
    : world(the_world),
      host(world),
      codec(world),
      geometry{
          shape.data_members,
          shape.parity_members,
          shape.layout == Layout::md ? std::min(shape.parity_members, 2) : shape.parity_members,
          shape.chunk_bytes,
          shape.sector_bytes,
          shape.stripes * shape.chunk_bytes},
      map_bytes{kLogOffset + shape.log_bytes, kLogOffset + shape.log_bytes + map_of(shape).bytes},
      data_offset(std::max(kMiB, map_bytes.end)),
      plan(MemoryPlan::make(geometry, 0, shards)),
      options{.timing = {.io_deadline = 50 * kTick, .stall_timeout = 300 * kTick, .tick = kTick}},
      shape_(shape),
      disk_bytes_(data_offset + geometry.member_data_bytes + bytes_after_data(shape, geometry)) {
  // Not through plan_array(), which would want larger disks and regions.
  Assembly assembly;
  std::vector<MemberRecord> members;
  for (int slot = 0; slot < geometry.slots(); ++slot) {
    disks.push_back(&make_disk(!shape.zeroes_cheaply));
    members.push_back(
        {.uuid = host.random_uuid(), .number = slot, .slot = slot, .data_offset = data_offset});
    assembly.opened.push_back({members.back().uuid, disks.back()->open()});
  }
  Label& label = assembly.label = new_label("sim", geometry, std::move(members), host);
  label.log_bytes = shape.log_bytes;
  label.map = map_of(shape);
  label.sums = sums_of(shape);
  label.region_bytes = shape.stripes_per_region * shape.chunk_bytes;
  label.regions = RegionBits::none(label.region_count());
  world.run(create_array(std::move(assembly), host));
}

Rig::~Rig() {
  if (array) world.run(stop());
  for (const auto& disk : every_disk_) disk->kill_process();
  world.drain();
  if (pool_) pool_->end_quarantine();
}

DiskInfo Rig::info_of_new_disk() const {
  return {.path = fmt::format("disk{}", every_disk_.size()),
          .size_bytes = disk_bytes_,
          .sector_bytes = shape_.sector_bytes,
          .rotational = shape_.rotational,
          .zeroes_cheaply = shape_.zeroes_cheaply,
          .discards = shape_.discards};
}

void Rig::follow(const ArrayStatus& status) {
  geometry.data_members = status.geometry.data_members;
  geometry.rotating_parities = status.geometry.rotating_parities;
  if (!status.is_reshaping) geometry.member_data_bytes = status.geometry.member_data_bytes;
}

void Rig::enlarge_disks(uint64_t bytes) {
  const uint64_t least = data_offset + geometry.member_data_bytes + margin_for(0);
  disk_bytes_ = std::max(disk_bytes_, least) + bytes;
  for (const auto& disk : every_disk_) {
    const uint64_t old_bytes = disk->info().size_bytes;
    disk->truncate(disk_bytes_);
    disk->fill_with_garbage(old_bytes, std::max(old_bytes, disk_bytes_ - margin_for(0)));
  }
}

SimDisk& Rig::make_disk(bool has_garbage) {
  DiskInfo info = info_of_new_disk();
  if (info.zeroes_cheaply && has_garbage && world.dice.one_in(8)) info.zeroes_cheaply = false;
  SimDisk& disk = *every_disk_.emplace_back(std::make_unique<SimDisk>(world, info));
  if (has_garbage) disk.fill_with_garbage(data_offset, data_offset + geometry.member_data_bytes);
  return disk;
}

SimDisk& Rig::new_disk() { return make_disk(true); }

SimDisk& Rig::disk_at(const std::string& path) const {
  return *every_disk_.at(std::stoul(path.substr(std::strlen("disk"))));
}

Task<std::vector<DeviceMetadata>> Rig::examine(std::vector<SimDisk*> which) {
  std::vector<std::shared_ptr<Disk>> handles(which.size());
  std::ranges::transform(which, handles.begin(), &SimDisk::open);
  return gfraid::examine(std::move(handles));
}

Task<DeviceMetadata> Rig::examine(SimDisk& disk) {
  std::vector<DeviceMetadata> devices = co_await examine(std::vector<SimDisk*>(1, &disk));
  co_return std::move(devices.front());
}

Task<> Rig::start(bool force) {
  std::vector<DeviceMetadata> devices = co_await examine(disks);
  Assembly assembly = assemble(std::exchange(devices, {}), std::nullopt, force, host);
  co_await start(std::move(assembly));
}

Task<> Rig::start(Assembly assembly) {
  if (!pool_) pool_ = plan.make_pool();
  Platform platform{plan, world.executors(plan.shards), pool_.get(), &codec, &host};
  const std::shared_ptr<Bytes> file = options.read_only ? nullptr : inherited;
  if (file) platform.inherited = *file;
  if (table_disk != nullptr && assembly.label.sums.place == TablePlace::elsewhere) {
    assembly.table_device = table_disk->open();
  }
  array = co_await Array::open(std::move(assembly), platform, options);
  if (file == inherited) inherited.reset();
}

Task<Errno> Rig::stop() {
  const Errno error = co_await array->stop();
  array.reset();
  co_return error;
}

void Rig::crash(bool loses_power) {
  inherited.reset();
  for (const auto& disk : every_disk_) {
    disk->kill_process();
    if (loses_power) disk->lose_power();
  }
}

// A copy, since the engine lives on. Until a start has ended, it is what that start has inherited.
std::shared_ptr<Bytes> Rig::kill_worker() {
  for (const auto& disk : every_disk_) disk->kill_process_and_hold_writes();
  if (!array) return std::make_shared<Bytes>(*inherited);
  const MappedFile file(pool_->file());
  return std::make_shared<Bytes>(file.bytes().begin(), file.bytes().end());
}

void Rig::destroy_map() const {
  for (SimDisk* disk : disks) disk->fill_with_garbage(map_bytes.begin, map_bytes.end);
}

Range Rig::share_on(const SimDisk& disk) const {
  if (&disk == table_disk) return {0, SumLayout::elsewhere().share_bytes(geometry.size_bytes())};
  const std::optional<LabelCopy> own = label_on(disk);
  const TablePlace place = own ? own->label.sums.place : TablePlace::none;
  if (place != TablePlace::after_data && place != TablePlace::before_data) return {};
  const uint64_t begin = place == TablePlace::after_data ? data_offset + own->label.table_offset()
                                                         : own->label.table_room_offset();
  return {begin, begin + own->label.sums.share_bytes(own->label.size_bytes())};
}

Task<> Rig::move_table_to_new_disk() {
  table_disk = &make_disk(false);
  return array->turn_on_checksums(table_disk->open());
}

Task<> Rig::add(DeviceMetadata device) const {
  std::vector<DeviceMetadata> devices;
  devices.push_back(std::move(device));
  co_await array->add(std::move(devices));
}

Task<> Rig::wait_for_tasks() const {
  while (array->status().task) co_await sleep_for(kTick / 4);
}

Task<Errno> Rig::write(uint64_t offset, std::span<const std::byte> bytes, bool fua) const {
  Payload payload = co_await array->volume().allocate(offset, static_cast<uint32_t>(bytes.size()));
  payload.copy_from(bytes);
  co_return co_await array->volume().write(std::move(payload), fua);
}

Task<Errno> Rig::read(uint64_t offset, std::span<std::byte> bytes) const {
  Payload payload =
      co_await array->volume().allocate_to_read(offset, static_cast<uint32_t>(bytes.size()));
  const Errno error = co_await array->volume().read(payload);
  if (error == 0) payload.copy_to(bytes);
  co_return error;
}

Bytes Rig::random_bytes(size_t size) const {
  Bytes bytes(size);
  const uint64_t step = world.dice.next() | 1;
  uint64_t word = world.dice.next();
  for (size_t at = 0; at < size; at += sizeof word, word += step) {
    std::memcpy(&bytes[at], &word, sizeof word);
  }
  return bytes;
}

}  // namespace gfraid::sim
