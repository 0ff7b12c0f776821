#include <gtest/gtest.h>

#include <functional>
#include <random>

#include "disk/overlay.h"
#include "format/intent_record.h"
#include "format/label.h"
#include "format/log_record.h"
#include "format/wire.h"

namespace gfraid {
namespace {

std::vector<int> slots_of_stripe(const Geometry& geometry, uint64_t stripe) {
  std::vector<int> slots(geometry.slots());
  for (int position = 0; position < geometry.slots(); ++position) {
    slots[position] = geometry.slot_of(stripe * geometry.slices_per_stripe(), position);
  }
  return slots;
}

TEST(Geometry, RotatesLikeMdAndLeavesFurtherParitiesInPlace) {
  const Geometry geometry{3, 3, 2, 64 * kKiB, 512, kMiB};
  EXPECT_EQ(slots_of_stripe(geometry, 0), (std::vector{1, 2, 3, 4, 0, 5}));
  EXPECT_EQ(slots_of_stripe(geometry, 1), (std::vector{0, 1, 2, 3, 4, 5}));
  EXPECT_EQ(slots_of_stripe(geometry, 2), (std::vector{4, 0, 1, 2, 3, 5}));
  EXPECT_EQ(slots_of_stripe(geometry, 5), slots_of_stripe(geometry, 0));
}

TEST(Geometry, CutsLargeChunksIntoSlices) {
  const Geometry geometry{3, 1, 1, 256 * kKiB, 512, kMiB};
  // The third slice of the second chunk of the second stripe.
  const uint64_t offset = (3 + 1) * 256 * kKiB + 128 * kKiB;
  EXPECT_EQ(geometry.locate(offset + 512).slice, 6U);
  EXPECT_EQ(geometry.locate(offset + 512).position, 1);
  EXPECT_EQ(geometry.volume_offset(6, 1), offset);
}

TEST(Wire, TheChecksumIsCrc32c) {
  EXPECT_EQ(crc32c(std::as_bytes(std::span("123456789", 9))), 0xe3069283);
}

TEST(Crc, OfTwoRunsFollowsFromThatOfEach) {
  std::vector<std::byte> bytes(4 * kBlockBytes + 5);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>(i * i / 7);
  for (const size_t second : {kBlockBytes, 3 * kBlockBytes}) {
    EXPECT_EQ(join_crcs(crc32c(std::span(bytes).first(bytes.size() - second)),
                        crc32c(std::span(bytes).last(second)), second),
              crc32c(bytes));
  }
}

std::vector<std::byte> encode(const IntentRecord& record) {
  std::vector<std::byte> bytes(record.logged_bytes());
  encode_intent_record(record, bytes);
  return bytes;
}

TEST(IntentRecord, DecodesOnlyIfIntactAndWithinTheVolume) {
  const Geometry geometry{2, 1, 1, 64 * kKiB, kSectorBytes, kMiB};
  const std::vector<std::byte> block(kBlockBytes, std::byte{7});
  const IntentRecord record{3, 4, {{kSectorBytes, 0, block}, {kMiB, 2}}};
  std::vector<std::byte> bytes = encode(record);
  EXPECT_EQ(decode_intent_record(bytes, geometry), record);
  for (std::byte& byte : bytes) {
    byte ^= std::byte{0x10};
    ASSERT_FALSE(decode_intent_record(bytes, geometry)) << &byte - bytes.data();
    byte ^= std::byte{0x10};
  }
  for (const Intent& absurd : {Intent{2 * kMiB, 0, block}, Intent{63 * kKiB, 0, block},
                               Intent{1, 0, block}, Intent{0, 1, block}, Intent{}}) {
    EXPECT_FALSE(decode_intent_record(encode(IntentRecord{3, 4, {absurd}}), geometry));
  }
}

TEST(MapSector, DecodesOnlyIfIntactAndInItsPlace) {
  const MapSector sector{3, true, {4, 5}};
  std::vector<std::byte> bytes(kSectorBytes);
  encode_map_sector(sector, 6, 7, bytes);
  EXPECT_EQ(decode_map_sector(bytes, 6, 7), sector);
  EXPECT_FALSE(decode_map_sector(bytes, 8, 7));
  EXPECT_FALSE(decode_map_sector(bytes, 6, 8));
  for (std::byte& byte : bytes) {
    byte ^= std::byte{0x10};
    ASSERT_FALSE(decode_map_sector(bytes, 6, 7)) << &byte - bytes.data();
    byte ^= std::byte{0x10};
  }
}

TEST(MapLayout, GetsCoarserToKeepWithinItsShareOfTheLog) {
  const auto plan = [](uint64_t member_bytes, uint64_t log_bytes) {
    const Geometry geometry{8, 2, 2, 64 * kKiB, kSectorBytes, member_bytes};
    const MapLayout map = MapLayout::plan(geometry, log_bytes);
    EXPECT_TRUE(map.suits(geometry));
    return map;
  };
  EXPECT_EQ(plan(kGiB, 64 * kMiB), (MapLayout{2 * kBlockBytes, 64 * kKiB}));
  EXPECT_EQ(plan(4096 * kGiB, 128 * kMiB), (MapLayout{1012 * kKiB, 1088 * kKiB}));
  EXPECT_EQ(plan(4096 * kGiB, 512 * kKiB), (MapLayout{64 * kKiB, 17216 * kKiB}));
  EXPECT_EQ(plan(uint64_t{1} << 56, 128 * kMiB).bytes, kMiB);
}

Label sample_label() {
  Label label{.array_uuid = Uuid::from_random(1, 2),
              .name = "tank",
              .created_unix_time = 3,
              .geometry = {2, 1, 1, 64 * kKiB, 4096, 100 * kMiB},
              .region_bytes = kMiB,
              .log_bytes = 508 * kKiB,
              .map = {kBlockBytes, 128 * kKiB, 26},
              .generation = 9,
              .base_generation = 8,
              .history = {4, 5},
              .log_epoch = 6,
              .md_events = 7,
              .regions = RegionBits::none(100),
              .scrub = {ScrubState::checking, 10, 11, 12, 13, 14, 23, 24}};
  for (int i = 0; i < 3; ++i) {
    label.members.push_back(
        {.uuid = Uuid::from_random(i, 9), .number = i, .slot = i, .data_offset = kMiB});
  }
  label.members.push_back({Uuid::from_random(3, 9),
                           127,
                           1,
                           MemberState::failed,
                           RebuildScope::everything,
                           2 * kMiB,
                           15,
                           0,
                           Uninitialized::everything,
                           {16, 17, 18},
                           true,
                           {FailureCause::write_error, ENOSPC, 19},
                           2,
                           {20, 21}});
  label.regions.written[64] = label.regions.unsynced[99] = true;
  label.regions.exposed[99] = true;
  label.lost_bytes.insert({4096, 8704});
  label.lineage.add({22, 3});
  label.intent_bytes = 128 * kKiB;
  label.intent_epoch = 25;
  label.is_in_use = label.has_unsynced_space = true;
  label.doubts.rows[{Doubt::mismatch}].insert({5, 7});
  label.doubts.rows[{Doubt::mismatch}].insert({20000, 25600});
  label.doubts.rows[{Doubt::no_witness, 2}].insert({6, 7});
  label.doubts.is_merged = label.may_have_inverted_blocks = true;
  return label;
}

std::vector<std::byte> encode(const Label& label) {
  return encode_label(label, label.members[0].uuid);
}

TEST(Label, DecodesToWhatWasEncoded) {
  const Label label = sample_label();
  const std::optional<LabelCopy> copy = decode_label(encode(label));
  ASSERT_TRUE(copy);
  EXPECT_TRUE(copy->label == label);
  EXPECT_EQ(copy->member_uuid, label.members[0].uuid);
}

TEST(Label, NoDamagedByteGoesUnnoticed) {
  std::vector<std::byte> bytes = encode(sample_label());
  for (std::byte& byte : bytes) {
    byte ^= std::byte{0x10};
    ASSERT_FALSE(decode_label(bytes)) << &byte - bytes.data();
    byte ^= std::byte{0x10};
  }
}

TEST(Label, AValidChecksumOverNonsenseIsNoLabel) {
  const std::vector<std::function<void(Label&)>> absurdities = {
      [](Label& label) { label.geometry.chunk_bytes = 0; },
      [](Label& label) { label.geometry.parity_members = 9; },
      [](Label& label) { label.region_bytes = 0; },
      [](Label& label) { label.regions.written.resize(1); },
      [](Label& label) { label.log_bytes = kMiB; },
      [](Label& label) { label.intent_bytes = 0; },
      [](Label& label) { label.intent_bytes = label.log_bytes; },
      [](Label& label) { label.name = "../etc"; },
      [](Label& label) { label.members[1].slot = 0; },
      [](Label& label) { label.members[1].slot = 3; },
      [](Label& label) { label.members[1].number = 0; },
      [](Label& label) { label.members[1].number = 128; },
      [](Label& label) { label.lost_bytes.insert({0, kGiB}); },
      [](Label& label) { label.lineage.marks.clear(); },
      [](Label& label) { label.regions.exposed.clear(); },
      [](Label& label) { label.doubts.rows[{Doubt::torn}].insert({0, 25601}); },
      [](Label& label) { label.doubts.rows[{Doubt::torn, 1}].insert({0, 1}); },
      [](Label& label) { label.doubts.rows[{Doubt::no_witness, 3}].insert({0, 1}); },
      [](Label& label) { label.doubts.rows[{Doubt{200}}].insert({0, 1}); },
  };
  for (size_t i = 0; i < absurdities.size(); ++i) {
    Label label = sample_label();
    absurdities[i](label);
    EXPECT_FALSE(decode_label(encode(label))) << i;
  }
}

std::vector<std::byte> label_with_word(size_t offset, uint32_t value) {
  std::vector<std::byte> bytes = encode(sample_label());
  store(bytes, offset, value);
  store(bytes, 8, crc32c(std::span(bytes).subspan(12)));
  return bytes;
}

TEST(Label, OnlyAnIncompatibleFeatureOrVersionIsRefused) {
  EXPECT_THROW(decode_label(label_with_word(16, kFormatVersion + 1)), Error);
  EXPECT_EQ(encode(decode_label(label_with_word(20, 4))->label), encode(sample_label()));
  EXPECT_THROW(decode_label(label_with_word(24, 32)), Error);
}

// Scattered evenly over a member of 20 TB.
Label label_with_mismatches(uint64_t count) {
  Label label = sample_label();
  label.geometry.member_data_bytes = label.region_bytes = round_down(20'000'000'000'000, kMiB);
  label.regions = RegionBits::none(1);
  label.map = MapLayout::plan(label.geometry, kBlockBytes);
  label.doubts.is_merged = false;
  const uint64_t step = label.geometry.member_data_bytes / kBlockBytes / (count + 1);
  for (uint64_t i = 1; i <= count; ++i) {
    label.doubts.rows[{Doubt::mismatch}].insert({i * step, i * step + 1});
  }
  return label;
}

TEST(Doubts, TwentyThousandScatteredRowsFitAsTheyAre) {
  Label label = label_with_mismatches(20'000);
  const DoubtRecord before = label.doubts;
  label.doubts.shrink_to(room_for_doubts(label));
  EXPECT_TRUE(decode_label(encode(label))->label.doubts == before);
}

TEST(Doubts, AFullRecordMergesOnlyItsLargestSetAndForgetsNothing) {
  Label label = label_with_mismatches(100'000);
  label.doubts.rows[{Doubt::no_witness, 2}].insert({8, 9});
  for (uint64_t i = 2; i <= kMaxLostRanges; ++i)
    label.lost_bytes.insert({i * kMiB, i * kMiB + 512});
  const DoubtRecord before = label.doubts;
  label.doubts.shrink_to(room_for_doubts(label));

  const DoubtRecord after = decode_label(encode(label))->label.doubts;
  EXPECT_TRUE(after.is_merged);
  const RangeSet& mismatches = *before.find({Doubt::mismatch});
  EXPECT_TRUE(mismatches.intersection(*after.find({Doubt::mismatch})) == mismatches);
  EXPECT_TRUE(*after.find({Doubt::no_witness, 2}) == *before.find({Doubt::no_witness, 2}));
}

TEST(Lineage, AHostKnowsAnArrayThatHasRunElsewhereForLongerThanItsMarksReach) {
  Lineage lineage;
  lineage.add({1, 10});
  const Lineage at_home = lineage;
  EXPECT_FALSE(Lineage().has_passed(at_home.newest()));
  for (uint64_t i = 1; i <= Lineage::kMaxMarks; ++i) {
    EXPECT_TRUE(lineage.continues(at_home, 10));
    lineage.add({1 + i, 10 + i});
    EXPECT_TRUE(lineage.has_passed(at_home.newest()));
  }
  EXPECT_FALSE(lineage.continues(at_home, 10));
  EXPECT_FALSE(lineage.has_passed({999, 20}));
}

TEST(Lineage, ACopyThatRanWithoutAddingAMarkShowsByItsGeneration) {
  Lineage upgraded;
  upgraded.add({1, 10});
  EXPECT_TRUE(upgraded.continues(Lineage(), 9));
  EXPECT_FALSE(upgraded.continues(Lineage(), 10));
}

TEST(LogRecord, DecodesToWhatWasEncodedIfItFitsTheMember) {
  for (const size_t count : {kExtentsInOneBlock, kMaxExtentsPerRecord}) {
    LogRecord record{.epoch = 1, .sequence = 2, .member_number = 127, .overlap = 1};
    record.members.set(0).set(127);
    record.extents.assign(count - 1, {4096, 8192, LogExtent::Kind::data, 3});
    record.extents.back() = {0, kGiB, LogExtent::Kind::zeros};
    record.telltales.push_back({127, 8, 4});
    std::vector<std::byte> bytes(log_header_bytes(count));
    encode_log_header(record, bytes);
    EXPECT_EQ(log_header_size(bytes), count == kExtentsInOneBlock ? kBlockBytes : 6 * kBlockBytes);
    EXPECT_TRUE(decode_log_header(bytes, kGiB) == record);
    EXPECT_FALSE(decode_log_header(bytes, kGiB - kBlockBytes));
    bytes.back() ^= std::byte{1};
    EXPECT_FALSE(decode_log_header(bytes, kGiB));
  }
}

TEST(Overlay, GivesEachBlockItsLastValue) {
  constexpr uint64_t kBlocks = 24;
  constexpr uint64_t kUnchanged = 0;
  constexpr uint64_t kZeros = 1;
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    Overlay overlay;
    std::vector<uint64_t> model(kBlocks, kUnchanged);
    for (uint64_t step = 1; step <= 6; ++step) {
      const uint64_t first = random() % kBlocks;
      const uint64_t end = first + 1 + random() % (kBlocks - first);
      const bool zeros = random() % 2 == 0;
      overlay.set({first * kBlockBytes, end * kBlockBytes},
                  zeros ? std::nullopt : std::optional(step * kMiB));
      for (uint64_t i = first; i < end; ++i) {
        model[i] = zeros ? kZeros : step * kMiB + (i - first) * kBlockBytes;
      }
    }
    std::vector<uint64_t> found;
    while (found.size() < kBlocks) {
      const Overlay::Run run =
          overlay.first_run({found.size() * kBlockBytes, kBlocks * kBlockBytes});
      ASSERT_GT(run.range.size(), 0U);
      for (uint64_t at = 0; at < run.range.size(); at += kBlockBytes) {
        found.push_back(
            std::array{kUnchanged, kZeros, run.logged_at + at}[static_cast<size_t>(run.source)]);
      }
    }
    ASSERT_EQ(found, model);
  }
}

}  // namespace
}  // namespace gfraid
