// Metadata and messages that are intact but absurd, as the fuzzers have found them.

#include <gtest/gtest.h>

#include "assembly/assemble.h"
#include "daemon/messages.h"
#include "fuzz/shelf.h"
#include "support/md_fields.h"

namespace gfraid::fuzz {
namespace {

using namespace md_fields;

// Of 2 data members and 1 parity.
Shelf small_array() {
  Input none({});
  return Shelf(none);
}

void add_to_superblocks(Shelf& shelf, size_t offset, uint64_t amount) {
  for (const auto& disk : shelf.disks) {
    Block& block = disk->blocks[kMdSuperblockOffset];
    store(block, offset, load<uint64_t>(block, offset) + amount);
    seal_as_md(*disk);
  }
}

void change_labels(Shelf& shelf, void (*change)(Label&)) {
  std::vector<DeviceMetadata> devices = shelf.examine();
  for (size_t i = 0; i < devices.size(); ++i) {
    LabelCopy& copy = devices[i].copy.value();
    change(copy.label);
    for (const uint64_t offset : kLabelOffsets) {
      shelf.disks[i]->write(offset, encode_label(copy.label, copy.member_uuid));
    }
  }
}

std::string why_not_adopted(Shelf& shelf) {
  try {
    assemble_from_md(shelf.examine(), "tank", MdPurpose::adopt, shelf);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

void expect_only_readable(Shelf& shelf) {
  EXPECT_FALSE(assemble_and_start(shelf, shelf.examine(), true, false));
  for (const auto& disk : shelf.disks) EXPECT_TRUE(disk->changed.empty());
  EXPECT_TRUE(assemble_and_start(shelf, shelf.examine(), false, true));
}

TEST(Absurd, SectorCountsDoNotWrapRoundToPlausibleSizes) {
  for (const size_t offset : {kSizeAt, kDataOffsetAt, kOwnOffsetAt}) {
    Shelf shelf = small_array();
    EXPECT_EQ(why_not_adopted(shelf), "");
    add_to_superblocks(shelf, offset, uint64_t{1} << 55);
    EXPECT_NE(why_not_adopted(shelf), "") << offset;
  }
}

TEST(Absurd, MdMembersThatShareAUuidAreRefused) {
  Shelf shelf = small_array();
  store(shelf.disks[1]->blocks[kMdSuperblockOffset], kMemberUuidAt,
        shelf.examine()[0].md->member_uuid());
  seal_as_md(*shelf.disks[1]);
  EXPECT_TRUE(why_not_adopted(shelf).starts_with("d0 and d1 have the same device UUID"));
  EXPECT_FALSE(assemble_and_start(shelf, shelf.examine(), true, false));
}

TEST(Absurd, ASuperblockIsSignedOnlyWithTheLabelsShape) {
  Shelf shelf = small_array();
  change_labels(shelf, [](Label& label) { label.geometry.chunk_bytes = 4096; });
  ASSERT_TRUE(assemble_and_start(shelf, shelf.examine(), false, false));
  EXPECT_EQ(shelf.examine()[0].md->chunk_bytes(), 4096U);
}

TEST(Absurd, TheLastGenerationIsOnlyRead) {
  Shelf shelf = small_array();
  change_labels(shelf, [](Label& label) { label.generation = (uint64_t{1} << 62) - 1; });
  expect_only_readable(shelf);
}

TEST(Absurd, MdsLastEventIsOnlyRead) {
  Shelf shelf = small_array();
  add_to_superblocks(shelf, kEventsAt, UINT64_MAX - shelf.examine()[0].md->events());
  expect_only_readable(shelf);
}

TEST(Absurd, AReportMustMatchItsSlots) {
  const auto decode = [](const char* fields) {
    return decode_reply(fmt::format(R"({{"report": {{{}}}}})", fields));
  };
  EXPECT_NO_THROW(decode(R"("data_members": 1, "members": [{"slot": 0}])"));
  for (const char* fields :
       {R"("data_members": 2, "members": [{"slot": 0}])", R"("data_members": 1, "members": [{}])",
        R"("data_members": 1, "members": [{"slot": 0, "state": "failed"}])",
        R"("data_members": -1)", R"("data_members": 2147483647, "parity_members": 1)",
        R"("size_bytes": -1e300)"}) {
    EXPECT_THROW(decode(fields), Error) << fields;
  }
}

TEST(Absurd, TheLargestRealReportIsWithinTheLimits) {
  Report report;
  report.members.assign(kMaxSlots + kMaxMembers, {.failure = FailureReport()});
  report.lost_ranges.resize(kMaxLostRanges);
  report.scrub.undecided_volume_offsets.assign(100, std::vector<uint64_t>(kMaxDataChunks));
  EXPECT_NO_THROW(decode_reply(encode(Reply{.report = report})));
}

}  // namespace
}  // namespace gfraid::fuzz
