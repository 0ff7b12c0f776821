#include "metadata/label_edit.h"

#include <algorithm>

#include "base/check.h"

namespace gfraid {
namespace {

MemberRecord& record_of(const Uuid& member, Label& label) {
  MemberRecord* record = label.find(member);
  GFRAID_CHECK(record != nullptr);
  return *record;
}

void erase_record(Uuid member, Label& label) {
  std::erase_if(label.members, [member](const MemberRecord& record) {
    GFRAID_CHECK(record.uuid != member || !record.is_live());
    return record.uuid == member;
  });
}

void change(Label& label, const edit::AddSpare& edit) {
  GFRAID_CHECK(edit.record.state == MemberState::spare);
  if (edit.replaces) erase_record(*edit.replaces, label);
  label.members.push_back(edit.record);
}

void change(Label& label, const edit::StartRebuild& edit) {
  erase_record(edit.replaces, label);
  MemberRecord& record = label.members.emplace_back(edit.record);
  record.state = MemberState::rebuilding;
  record.forget_progress();
  if (record.slot < label.geometry.slots()) return;
  GFRAID_CHECK(record.scope == RebuildScope::new_parity);
  ++label.geometry.parity_members;
}

void change(Label& label, const edit::SaveRebuild& edit) {
  for (const Uuid& member : edit.members) {
    MemberRecord& record = record_of(member, label);
    GFRAID_CHECK(record.state == MemberState::rebuilding);
    const uint64_t slices = label.geometry.slices();
    if (record.synced_slices == 0 && edit.slices.size() > 0) record.first_slice = edit.slices.begin;
    if (const uint64_t next = record.next_slice(slices); edit.slices.contains(next)) {
      record.synced_slices = std::min(record.synced_slices + edit.slices.end - next, slices);
    }
  }
}

void change(Label& label, const edit::Dismiss& edit) {
  MemberRecord& record = record_of(edit.member, label);
  GFRAID_CHECK(record.state != MemberState::active);
  record.state = MemberState::removed;
  erase_record(edit.member, label);
}

void change(Label& label, const edit::Rename& edit) { label.name = edit.name; }

void change(Label& label, const edit::RestartRebuilds& /*edit*/) {
  for (MemberRecord& record : label.members) {
    if (record.state == MemberState::rebuilding) record.forget_progress();
  }
}

void change(Label& label, const edit::Activate& edit) {
  const MemberRecord old = record_of(edit.member, label);
  GFRAID_CHECK(old.synced_slices == label.geometry.slices());  // Rule 11.
  GFRAID_CHECK(label.intent_epoch == 0);                       // Rule 22.
  std::erase_if(label.members, [&old](const MemberRecord& other) {
    return other.slot == old.slot && other.uuid != old.uuid;
  });
  const Uninitialized skipped = old.scope == RebuildScope::written_regions
                                    ? std::max(old.uninitialized, Uninitialized::written_regions)
                                    : Uninitialized::everything;
  record_of(edit.member, label) = {
      .uuid = old.uuid,
      .number = old.number,
      .slot = old.slot,
      .data_offset = old.data_offset,
      .uninitialized = edit.has_unused_space ? skipped : Uninitialized::nothing,
      .errors = old.errors};
}

void change(Label& label, const edit::SaveInitialization& edit) {
  for (const Uuid& member : edit.members) {
    MemberRecord& record = record_of(member, label);
    GFRAID_CHECK(record.state == MemberState::active);
    record.synced_slices = std::max(record.synced_slices, edit.slices);
    if (record.synced_slices < label.geometry.slices()) continue;
    record.synced_slices = 0;
    record.uninitialized = Uninitialized::nothing;
  }
}

void change(Label& label, const edit::Retire& edit) {
  MemberRecord& record = record_of(edit.member, label);
  GFRAID_CHECK(!record.is_live());
  record.state = MemberState::removed;
  const int slot = record.slot;
  if (slot == kNoSlot || label.find(slot, MemberState::active) != nullptr) {
    erase_record(edit.member, label);
  } else if (record.scope == RebuildScope::new_parity && label.is_vacant(slot) &&
             slot == label.geometry.slots() - 1 &&
             slot >= label.geometry.data_members + label.geometry.rotating_parities) {
    std::erase_if(label.members, [slot](const MemberRecord& other) { return other.slot == slot; });
    --label.geometry.parity_members;
  }
}

void change(Label& label, const edit::ClearErrors& edit) {
  for (MemberRecord& record : label.members) {
    if (edit.member && record.uuid != *edit.member) continue;
    record.errors = {};
    record.is_failing = false;
  }
}

void change(Label& label, const edit::SaveScrub& edit) {
  GFRAID_CHECK(edit.scrub.next_slice <= label.geometry.slices());
  label.scrub = edit.scrub;
  if (edit.has_proven_every_row) label.may_have_inverted_blocks = false;
}

void change(Label& label, const edit::SetIntentEpoch& edit) {
  GFRAID_CHECK(label.intent_bytes > 0);
  label.intent_epoch = edit.epoch;
}

void change(Label& label, const edit::DivideLog& edit) {
  GFRAID_CHECK(label.intent_epoch == 0 && edit.intent_bytes + kMinLogBytes <= label.log_bytes);
  label.intent_bytes = edit.intent_bytes;
}

void change(Label& label, const edit::MakeRoomForMap& edit) {
  GFRAID_CHECK(label.intent_epoch == 0 && label.map.bytes == 0 && edit.map.id == 0);
  GFRAID_CHECK(edit.map.bytes + kMinLogBytes <= label.log_bytes);
  label.log_bytes -= edit.map.bytes;
  label.intent_bytes = 0;
  label.map = edit.map;
}

void change(Label& label, const edit::SetMapId& edit) {
  GFRAID_CHECK(label.map.suits(label.geometry));
  label.map.id = edit.id;
}

// A table that lies in the old room would move with it.
void change(Label& label, const edit::MakeRoomForTable& edit) {
  GFRAID_CHECK(label.intent_epoch == 0 && label.sums.place != TablePlace::before_data);
  label.log_bytes = label.log_bytes + label.table_room_bytes - edit.room_bytes;
  label.table_room_bytes = edit.room_bytes;
  change(label, edit::DivideLog{edit.intent_bytes});
}

void change(Label& label, const edit::SetSumLayout& edit) {
  GFRAID_CHECK(edit.sums.suits(label.geometry));
  label.sums = edit.sums;
}

void change(Label& label, const edit::BeginReshape& edit) {
  GFRAID_CHECK(!label.reshape && label.intent_epoch == 0);  // Rule 22.
  int slot = label.geometry.slots();
  for (const Uuid& newcomer : edit.newcomers) {
    MemberRecord& record = record_of(newcomer, label);
    GFRAID_CHECK(record.state == MemberState::spare);
    record = {.uuid = record.uuid,
              .number = record.number,
              .slot = slot++,
              .data_offset = record.data_offset,
              .uninitialized = Uninitialized::everything};
  }
  GFRAID_CHECK(slot == edit.geometry.slots());
  label.geometry = edit.geometry;
  label.reshape = edit.reshape;
}

void change(Label& label, const edit::MoveTable& edit) {
  change(label, edit::SetSumLayout{edit.sums});
  label.reshape.value().table_offset = edit.offset;
}

// The runs of a bitmap in which each bit stands for `step` slices.
RangeSet slices_of(const std::vector<bool>& bits, uint64_t step) {
  RangeSet slices;
  for (uint64_t i = 0; i < bits.size(); ++i) {
    if (bits[i]) slices.insert({i * step, (i + 1) * step});
  }
  return slices;
}

std::vector<bool> bits_of(const RangeSet& slices, uint64_t step, uint64_t count) {
  std::vector<bool> bits(count);
  for (uint64_t i = 0; i < count; ++i) bits[i] = slices.intersects({i * step, (i + 1) * step});
  return bits;
}

// New members have had all the used space written to them, and the rest is `unsynced` by now.
void change(Label& label, const edit::FinishReshape& edit) {
  const Placement placement = label.placement();
  GFRAID_CHECK(placement.frontier() == placement.final_frontier() && label.intent_epoch == 0);
  const Range tail = new_slices_of_last_unit(label, edit.map.unit_bytes);
  RangeSet written = slices_of(label.regions.written, label.slices_per_region());
  RangeSet gaps = slices_of(label.sum_gaps, slices_per_zone(label.geometry));
  if (label.final_geometry().size_bytes() > placement.size_bytes()) {
    written.insert({tail.begin - 1, tail.end});
    gaps.insert({tail.begin - label.geometry.slices_per_stripe(), tail.end});
  }

  label.geometry = label.final_geometry();
  label.reshape.reset();
  label.map = edit.map;
  label.log_bytes = edit.log_bytes;
  label.table_room_bytes = edit.table_room_bytes;
  label.intent_bytes = edit.intent_bytes;
  label.scrub.next_slice = 0;

  while (label.region_count() > kMaxRegions) label.region_bytes *= 2;
  label.regions = RegionBits::none(label.region_count());
  label.regions.written = bits_of(written, label.slices_per_region(), label.region_count());
  if (label.sums.is_on()) {
    label.sum_gaps = bits_of(gaps, slices_per_zone(label.geometry), zone_count(label.geometry));
  }
  const bool has_newcomers = label.geometry.slots() > placement.old_geometry().slots();
  label.has_displaced_zeros |= placement.has_two_geometries();
  for (MemberRecord& record : label.members) {
    record.forget_progress();
    if (has_newcomers && record.state == MemberState::active) {
      record.uninitialized = Uninitialized::nothing;
    }
  }
}

}  // namespace

Range new_slices_of_last_unit(const Label& label, uint64_t unit_bytes) {
  const uint64_t end = label.placement().final_frontier();
  const uint64_t slices_per_unit = unit_bytes / label.geometry.slice_width_bytes();
  return {end, std::min(round_up(end, slices_per_unit), label.final_geometry().slices())};
}

void apply_edit(const LabelEdit& edit, Label& label) {
  std::visit([&label](const auto& one) { change(label, one); }, edit);
  GFRAID_CHECK(label.has_sane_members());
}

}  // namespace gfraid
