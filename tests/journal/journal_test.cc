// What a logged write costs, and what a start can prove of it.
#include "format/log_record.h"
#include "journal/member_write.h"
#include "sim/filled_array.h"

namespace gfraid::sim {
namespace {

// Wide enough that a small write modifies its parity.
constexpr Shape kWide{.data_members = 6, .stripes_per_region = 1};
constexpr Range kLabels{kLabelOffsets[0], kLogOffset};
constexpr Range kSeal{kSealOffset, kSealOffset + kBlockBytes};

TEST(Journal, AWriteToAColdRegionNeedsNoLabelAndNoSeal) {
  FilledArray array(kWide);
  array.write_block(0, 0);
  EXPECT_EQ(array.blocks_written(kLabels, [&] { array.write_block(5, 0); }), 0);
  EXPECT_EQ(array.blocks_written(kSeal, [&] { array.write_block(9, 0); }), 0);
  EXPECT_EQ(array.blocks_written(kSeal, [&] { array.write_block(9, 0); }), 3);
}

TEST(Journal, AMemberCatchesUpOnRegionsThatOnlyTheLogNames) {
  FilledArray array(kWide);
  const int slot = array.slot_of(9, 0);
  array.write_block(0, 0);
  array.write_block(9, 0);
  array.cut_power();
  array.spoil(9, 0);  // As if the write in place had not reached it.
  array.unplug(slot);
  array.start();
  array.restart_with(slot);
  array.wait_for_tasks();
  EXPECT_EQ(array.status().state, ArrayState::healthy);
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Journal, TelltalesShowAMemberThatHasLostAnUnsealedCommit) {
  for (const int position : {0, 6, 7}) {
    FilledArray array(kWide);
    array.write_block(0, 0);
    SimDisk& copy = array.rig.new_disk();
    copy.copy_from(array.disk_of(9, position));
    ASSERT_EQ(array.blocks_written(kSeal, [&] { array.write_block(9, 0); }), 0);
    array.cut_power();
    array.disk_of(9, position).copy_from(copy);
    array.start();
    EXPECT_EQ(array.member(array.slot_of(9, position)).failure.cause, FailureCause::damaged_log);
    EXPECT_EQ(array.read_all(), 0);
  }
}

// The cut came when only the data block was in place, and then the record on that member rotted.
TEST(Journal, TelltalesAreSoughtOnTheMemberThatLacksTheCommitToo) {
  FilledArray array(kWide);
  const uint64_t place = array.disk_offset(9);
  const std::array parities = {array.disk_of(9, 6).peek(place), array.disk_of(9, 7).peek(place)};
  array.write_block(9, 0);
  array.cut_power();
  for (const int i : {0, 1}) array.disk_of(9, 6 + i).poke(place, parities[i]);
  array.disk_of(9, 0).corrupt(kLogOffset);
  array.unplug(array.slot_of(9, 1));
  array.start();
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Journal, RotInThePlaceOfATornCommitCostsNoMember) {
  FilledArray array(kWide);
  const Bytes before = array.contents;
  const uint64_t place = array.disk_offset(9);
  std::map<int, Block> old;
  for (const int position : {0, 6, 7}) old[position] = array.disk_of(9, position).peek(place);
  array.write_block(9, 0);
  array.cut_power();
  for (const auto& [position, block] : old) array.disk_of(9, position).poke(place, block);
  array.disk_of(9, 0).poke(kLogOffset, {});
  array.disk_of(9, 6).corrupt(place, kBlockBytes);
  array.contents = before;
  array.start();
  EXPECT_EQ(array.status().state, ArrayState::healthy);
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Journal, RedoesACommitWhoseHeadersTakeSeveralBlocks) {
  FilledArray array({.data_members = 6,
                     .parity_members = 3,
                     .chunk_bytes = 2 * kBlockBytes,
                     .stripes = 600,
                     .log_bytes = 8 * kMiB});
  array.rig.options.timing = {};  // No checkpoint comes in time.
  array.restart();
  SimDisk& dedicated = array.disk_of(0, 8);
  const Block old = dedicated.peek(array.disk_offset(500));
  size_t longest_header = 0;
  dedicated.on_write = [&](uint64_t, const Block& block) {
    longest_header = std::max(longest_header, log_header_size(block));
  };
  for (SimDisk* disk : array.disks) disk->latency = std::chrono::milliseconds(4);
  array.write_block(599, 0);  // After a slow commit, updates gather for longer.
  for (uint64_t slice = 0; slice < 512; ++slice) {
    array.write(array.rig.geometry.volume_offset(slice, 0), kBlockBytes, false);
  }
  array.flush();
  array.cut_power();
  dedicated.on_write = nullptr;
  ASSERT_GT(longest_header, kBlockBytes);
  dedicated.poke(array.disk_offset(500), old);
  for (const int position : {0, 1, 2}) array.unplug(array.slot_of(500, position));
  array.start();
  EXPECT_EQ(array.read_all(), 0);
}

Task<> flush_at_once(Volume& volume, std::span<Errno> errors) {
  TaskGroup flushes;
  for (Errno& error : errors) flushes.spawn(volume.flush(), error);
  co_await flushes.join();
}

TEST(Journal, ManyFlushesShareOneTraceOfAnUnloggedWrite) {
  FilledArray array({.rotational = true});
  array.rig.options.consistency = Consistency::fast;
  array.restart();
  array.write(0, array.rig.geometry.stripe_bytes(), false);
  std::vector<Errno> errors(300, EIO);
  const auto flush = [&] { array.world.run(flush_at_once(array.rig.array->volume(), errors)); };
  EXPECT_EQ(array.blocks_written(kSeal, flush), 6);
  EXPECT_EQ(std::ranges::max(errors), 0);
}

// A checkpoint needs every member, and these writes need only three. Each half holds ten.
TEST(Journal, WritesGoOnInTheOtherHalfWhileACheckpointWaits) {
  FilledArray array({.data_members = 6, .log_bytes = 40 * uint64_t{kBlockBytes}});
  array.write_block(0, 0);
  SimDisk& bystander = array.disk_of(0, 1);
  bystander.set_fault(Fault::hung, 2 * array.rig.options.timing.io_deadline);
  for (int count = 1; count < 20; ++count) array.write_block(0, 0);
  EXPECT_TRUE(array.member(array.slot_of(0, 1)).is_live());

  array.cut_power();
  array.unplug(array.slot_of(0, 0));
  array.start();
  EXPECT_EQ(array.read_all(), 0);
}

TEST(Journal, AFlushThatFailsOnAMemberReturnsOnceThatIsOnRecord) {
  FilledArray array;
  array.write(0, kBlockBytes, false);
  array.disk_of(0, 0).set_fault(Fault::failed_flush);
  array.flush();
  EXPECT_EQ(label_on(array.disk_of(0, 1))->label.active_slots(), 5);
}

// The first word of each sector stays as it was, and so would prove nothing.
TEST(Journal, ATelltaleIsAValueThatItsPlaceDidNotHold) {
  FilledArray array;
  const auto list_telltales = [](SimDisk& disk) -> Task<RecycledVector<Telltale>> {
    SharedMemberState shared;
    Member member({}, disk.open(), shared);
    BufferPool pool(kBlockBytes, 2);
    Buffer before = pool.take();
    Buffer after = pool.take();
    for (Buffer* buffer : {&before, &after}) std::fill_n(buffer->data(), kBlockBytes, std::byte{1});
    after.data()[kSectorBytes + 16] = std::byte{2};
    RecycledVector<Telltale> telltales;
    const MemberWrite write{&member, &after, 0, {0, kBlockBytes}};
    write.add_telltales(before, telltales);
    co_return telltales;
  };
  const RecycledVector<Telltale> telltales = array.world.run(list_telltales(array.rig.new_disk()));
  ASSERT_EQ(telltales.size(), 1U);
  EXPECT_EQ(telltales.front().offset, kSectorBytes + 16);
}

}  // namespace
}  // namespace gfraid::sim
