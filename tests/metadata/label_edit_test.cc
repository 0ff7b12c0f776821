#include "metadata/label_edit.h"

#include <gtest/gtest.h>

namespace gfraid {
namespace {

MemberRecord new_record(int number, int slot) {
  return {.uuid = Uuid::from_random(0, number + 1),
          .number = number,
          .slot = slot,
          .data_offset = 4 * kMiB};
}

Label label_of_2_plus_1() {
  return {.geometry = {.data_members = 2,
                       .parity_members = 1,
                       .rotating_parities = 1,
                       .chunk_bytes = 64 * kKiB,
                       .member_data_bytes = kMiB},
          .members = {new_record(0, 0), new_record(1, 1), new_record(2, 2)}};
}

TEST(LabelEdit, ARebuiltMemberTakesOverItsSlot) {
  Label label = label_of_2_plus_1();
  const MemberRecord successor = new_record(3, 1);
  apply_edit(edit::StartRebuild{successor, successor.uuid}, label);
  apply_edit(edit::SaveRebuild{{successor.uuid}, {0, label.geometry.slices()}}, label);
  apply_edit(edit::Activate{successor.uuid}, label);
  EXPECT_EQ(label.members, (std::vector{new_record(0, 0), new_record(2, 2), successor}));
}

TEST(LabelEdit, AParityThatWasNeverBuiltGoesWithItsSlot) {
  Label label = label_of_2_plus_1();
  MemberRecord parity = new_record(3, 3);
  parity.scope = RebuildScope::new_parity;
  apply_edit(edit::StartRebuild{parity, parity.uuid}, label);
  EXPECT_EQ(label.geometry.parity_members, 2);
  label.find(parity.uuid)->state = MemberState::failed;
  apply_edit(edit::Retire{parity.uuid}, label);
  EXPECT_EQ(label, label_of_2_plus_1());
}

TEST(LabelEditDeathTest, OneThatWouldBreakARuleAborts) {
  Label label = label_of_2_plus_1();
  const MemberRecord successor = new_record(3, 1);
  apply_edit(edit::StartRebuild{successor, successor.uuid}, label);
  EXPECT_DEATH(apply_edit(edit::Activate{successor.uuid}, label), "synced_slices");
  EXPECT_DEATH(apply_edit(edit::Retire{successor.uuid}, label), "is_live");
  EXPECT_DEATH(apply_edit(edit::StartRebuild{new_record(4, 1), Uuid()}, label), "sane");
}

}  // namespace
}  // namespace gfraid
