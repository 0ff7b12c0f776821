#include "test_array.h"

#include <algorithm>
#include <thread>

#include "assembly/assemble.h"
#include "free_disk.h"
#include "metadata/metadata.h"

namespace gfraid::bench {
namespace {

using namespace std::chrono_literals;

// With room for the labels and the log.
uint64_t member_bytes(const TestArrayOptions& options, Shape shape) {
  const uint64_t data_bytes = round_up(options.size_bytes / shape.k, options.chunk_bytes);
  return data_bytes + std::clamp(data_bytes / 15, 4 * kMiB, 128 * kMiB);
}

// The engine waits for a failed member's disk to be released, so it gets a pointer of its own.
std::shared_ptr<Disk> lend(const std::shared_ptr<Disk>& disk) {
  return {disk.get(), [](Disk* /*owned_elsewhere*/) {}};
}

void require(Errno error, const char* what) {
  if (error != 0) throw Error("{} failed: {}", what, describe_errno(error));
}

Task<Errno> write_first_edition(Volume& volume, Range range) {
  Errno error = 0;
  for (uint64_t at = range.begin; at < range.end && error == 0; at += Contents::kMaxLengthBytes) {
    const uint64_t length = std::min(Contents::kMaxLengthBytes, range.end - at);
    Payload payload = co_await volume.allocate(at, static_cast<uint32_t>(length));
    payload.copy_from(Contents::bytes(at, length, Contents::Edition::first));
    error = co_await volume.write(std::move(payload), false);
  }
  co_return error;
}

// The array then starts as all used, as an adopted one does. Its members must hold zeros.
Task<> void_map(const Assembly& assembly, Host& host) {
  Metadata metadata(assembly, host, false);
  const LabelEdit edit = edit::SetMapId{0};
  co_await metadata.ledger.commit_or_throw(edit);
}

Task<Errno> flip_block(std::shared_ptr<Disk> disk, uint64_t offset) {
  const Blocks block(kBlockBytes);
  const Errno error = co_await perform(disk, DiskIo(DiskIo::Operation::read, offset, block));
  if (error != 0) co_return error;
  // The first, so that no buffer which the damage passes through can look blank.
  block.bytes().front() ^= std::byte{1};
  co_return co_await perform(disk, DiskIo(DiskIo::Operation::write, offset, block));
}

}  // namespace

TestArray::TestArray(const TestArrayOptions& options, Shape shape)
    : disks_(options.members, options.paths, shape.k + shape.m, member_bytes(options, shape)),
      plan_(
          plan_array({"bench", shape.m, options.chunk_bytes, options.layout, options.has_checksums},
                     disks_.all(), host_)) {
  const bool is_free = options.members == MemberKind::free;
  for (const auto& disk : disks_.all()) {
    if (auto* free = dynamic_cast<FreeDisk*>(disk.get())) {
      free->keep(plan_.label, contents_.sample_stride());
    }
  }
  Reactor().run(create_array(plan_, host_));
  // Free members get only the samples, so writing does not make their space used.
  if (is_free) Reactor().run(void_map(find_array(), host_));
  engine_.emplace(find_array(), options.engine, host_);
  for (const Range range :
       is_free ? contents_.samples() : std::vector{Range{0, geometry_.size_bytes()}}) {
    require(engine_->reactors()[0]->run(write_first_edition(engine_->volume(), range)), "a write");
  }
  await_task({});
  // What has only just become used would be logged even with --fast.
  require(engine_->stop(), "a stop");
  engine_.reset();
  engine_.emplace(find_array(), options.engine, host_);
  const ArrayStatus status = engine_->status();
  if (status.used_bytes != geometry_.size_bytes() ||
      (status.checksums && status.checksums->covered_bytes != status.used_bytes)) {
    throw Error("part of the array is unused or has no checksums, and would be measured too fast");
  }
}

Assembly TestArray::find_array() {
  std::vector<std::shared_ptr<Disk>> lent(disks_.all().size());
  std::ranges::transform(disks_.all(), lent.begin(), lend);
  return assemble(Reactor().run(examine(std::move(lent))), std::nullopt, false, host_);
}

void TestArray::discard(Range range) {
  require(engine_->reactors()[0]->run(engine_->volume().discard(range.begin, range.size(), true)),
          "a discard");
}

void TestArray::degrade() { lose_members(0); }

Rate TestArray::rebuild() {
  Reactor reactor;
  std::vector<DeviceMetadata> devices;
  for (int slot = 0; slot < geometry_.parity_members; ++slot) {
    const std::shared_ptr<Disk>& disk = disks_.all()[slot];
    // So that a rebuild which wrote nothing would show.
    require(reactor.run(flip_block(disk, plan_.label.members[slot].data_offset)), "a write");
    devices.push_back({lend(disk)});
  }
  engine_->call(&Array::pause_tasks, true);
  engine_->call(&Array::add, std::move(devices));
  const Stopwatch stopwatch;
  engine_->call(&Array::pause_tasks, false);
  const Rate rate = await_task(stopwatch);
  if (engine_->status().state != ArrayState::healthy) throw Error("the rebuild has failed");
  return rate;
}

Rate TestArray::scrub() {
  const auto flip = [this] {
    require(Reactor().run(flip_block(disks_.all()[0], plan_.label.members[0].data_offset)),
            "a write");
  };
  flip();
  const Stopwatch stopwatch;
  engine_->call(&Array::scrub, RepairMode::check);
  const Rate rate = await_task(stopwatch);
  const ScrubRecord result = engine_->status().scrub;
  if (const uint64_t found = result.damaged_blocks + result.undecided_rows; found != 1) {
    throw Error("wrong result: the scrub found {} damaged blocks, and there was one", found);
  }
  // The row stays on record until a scrub that may write has been there.
  flip();
  engine_->call(&Array::scrub, RepairMode::heal);
  await_task({});
  return rate;
}

void TestArray::check_contents() {
  if (engine_->status().damage.rows > 0) throw Error("wrong result: the array has found damage");
  const std::vector<std::byte> bytes = read_samples();
  std::span<const std::byte> rest = bytes;
  for (const Range sample : contents_.samples()) {
    if (!contents_.matches(sample.begin, rest.first(sample.size()))) {
      throw Error("wrong result: the stripe at byte {} is not what was written", sample.begin);
    }
    rest = rest.subspan(sample.size());
  }
}

void TestArray::check_parity() {
  const std::vector<std::byte> before = read_samples();
  lose_members(std::min(geometry_.parity_members, geometry_.data_members));
  if (read_samples() != before) throw Error("wrong result: the parity does not match the data");
}

void TestArray::lose_members(int first_slot) {
  for (const MemberStatus& member : engine_->status().members) {
    const int index = member.record.slot - first_slot;
    if (index >= 0 && index < geometry_.parity_members) {
      engine_->call(&Array::fail, member.record.uuid, false);
    }
  }
}

std::vector<std::byte> TestArray::read_samples() {
  std::vector<std::byte> bytes;
  for (const Range sample : contents_.samples()) {
    for (uint64_t at = sample.begin; at < sample.end; at += geometry_.chunk_bytes) {
      bytes.resize(bytes.size() + geometry_.chunk_bytes);
      require(engine_->read(at, std::span(bytes).last(geometry_.chunk_bytes)), "a read");
    }
  }
  return bytes;
}

Rate TestArray::await_task(const Stopwatch& stopwatch) {
  while (engine_->status().task) std::this_thread::sleep_for(2ms);
  return stopwatch.rate(geometry_.size_bytes());
}

}  // namespace gfraid::bench
