#include "sim/census.h"

#include <algorithm>

namespace gfraid::sim {
namespace {

Positions data_positions(int data_members) { return ~(Positions().set() << data_members); }

bool is_newcomer(const MemberRecord& record) {
  return record.scope != RebuildScope::written_regions;
}

// Each rotten block takes one right block to outvote it.
bool outvotes(Positions right, Positions rotten, int data_members) {
  return right.count() >= data_members + (rotten & ~right).count();
}

}  // namespace

Positions RowView::recoverable_data() const {
  Positions right;
  Positions rotten;
  for (const HeldBlock& block : blocks) {
    if (block.quality == Quality::right) right.set(block.position);
    if (block.quality == Quality::rotten) rotten.set(block.position);
  }
  const Positions data = data_positions(data_members);
  return outvotes(right, rotten, data_members) ? data : right & data;
}

bool RowView::can_be_decided() const {
  const Positions right = witnesses(Quality::right);
  Positions rotten;
  for (const HeldBlock& block : blocks) {
    if (block.is_present && block.quality == Quality::rotten) rotten.set(block.position);
  }
  return outvotes(right, rotten, data_members) && (overwritten & ~right).none() &&
         (!is_shown || std::cmp_greater(right.count(), data_members));
}

Positions RowView::witnesses(Quality quality) const {
  Positions positions;
  for (const HeldBlock& block : blocks) {
    if (block.is_witness && block.quality == quality) positions.set(block.position);
  }
  return positions;
}

bool RowView::has_parity_to_spare() const {
  return std::cmp_greater(readable_witnesses().count(), data_members);
}

bool RowView::has_rotten_data() const {
  return std::ranges::any_of(blocks, [this](const HeldBlock& block) {
    return block.is_present && block.position < data_members && block.quality == Quality::rotten;
  });
}

bool RowView::has_unnoticed_rot() const {
  return std::ranges::any_of(blocks, [](const HeldBlock& block) {
    return block.is_present && block.quality == Quality::rotten && block.notice == Notice::none;
  });
}

std::string RowView::describe() const {
  constexpr std::array kQualities = {"right", "rotten", "stale", "unreadable"};
  constexpr std::array kNotices = {"", ", noticed", ", traced"};
  std::string text = is_shown ? "shown by status" : "not shown by status";
  for (const HeldBlock& block : blocks) {
    const char* standing = !block.is_present ? "away" : block.is_active ? "active" : "joining";
    text += fmt::format("\n    position {} on {}: {}{}, {}{}{}", block.position,
                        block.disk->info().path, kQualities[static_cast<size_t>(block.quality)],
                        kNotices[static_cast<size_t>(block.notice)], standing,
                        block.is_present && !block.is_witness ? ", no witness" : "",
                        listed_lost[block.position] ? ", listed as lost" : "");
  }
  return text;
}

Census::Census(const Rig& rig, size_t rows_per_region)
    : rig_(rig), rows_per_region_(rows_per_region), is_changed_(rows()) {}

size_t Census::row_of(uint64_t volume_offset) const {
  const Geometry& geometry = rig_.geometry;
  const uint64_t width = geometry.slice_width_bytes();
  return (geometry.locate(volume_offset).slice * width + volume_offset % width) / kBlockBytes;
}

uint64_t Census::volume_offset(size_t row, int position) const {
  return rig_.geometry.volume_offset(slice_of(row), position) +
         row * kBlockBytes % rig_.geometry.slice_width_bytes();
}

uint64_t Census::slice_of(size_t row) const {
  return row * kBlockBytes / rig_.geometry.slice_width_bytes();
}

int Census::position_of(int slot, size_t row) const {
  int position = 0;
  while (status_.geometry.slot_of(slice_of(row), position) != slot) ++position;
  return position;
}

void Census::update() {
  if (!rig_.array) {
    for (MemberStatus& member : status_.members) member.path.clear();
    return;
  }
  status_ = rig_.array->status();
  for (const MemberStatus& member : status_.members) {
    Known& known = members_[member.record.uuid];
    known.lags.resize(rows(), Lag::never_written);
    if (!member.path.empty()) opened(known, rig_.disk_at(member.path));
  }
  for (const MemberStatus& member : status_.members) {
    const MemberRecord& record = member.record;
    Known& known = members_[record.uuid];
    for (size_t row = 0; row < rows(); ++row) {
      // Where status shows damage, a rebuild may have passed without writing.
      if (has_been_through(record, row) && !is_shown(row)) known.lags[row] = Lag::none;
      if (has_been_through(record, row) || !may_have_missed(record, row)) continue;
      const bool starts_afresh = is_newcomer(record) && !record.is_live();
      const Lag lag = starts_afresh ? Lag::never_written : Lag::may_be_outdated;
      known.lags[row] = std::max(known.lags[row], lag);
    }
  }
}

// Whichever member the disk was before, it is that no more.
void Census::opened(Known& member, SimDisk& disk) {
  for (auto& [uuid, other] : members_) {
    if (other.disk == &disk) other.disk = nullptr;
  }
  member.disk = &disk;
}

bool Census::has_been_through(const MemberRecord& record, size_t row) const {
  return record.state == MemberState::active ||
         (record.state == MemberState::rebuilding &&
          record.rebuilt_slices(rig_.geometry.slices())
              .intersects({slice_of(row), slice_of(row) + 1}));
}

// What the array records against a slot's new disk, it also holds against the old one.
bool Census::may_have_missed(const MemberRecord& record, size_t row) const {
  const bool has_successor = !record.is_live() && !live_disks(record.slot).empty();
  return is_newcomer(record) || is_changed_[row] || has_successor;
}

// One that is away is given up when the admin puts it out, or supplies another disk for its slot.
// Here only a copy that stands in for a member can have a damaged log.
bool Census::counts(const MemberRecord& record) const {
  if (record.is_live()) return true;
  const FailureCause cause = record.failure.cause;
  return record.state == MemberState::failed && cause != FailureCause::admin &&
         cause != FailureCause::damaged_log && !is_newcomer(record) &&
         live_disks(record.slot).empty();
}

Quality Census::quality_of(const MemberRecord& record, size_t row, const TrueRow& truth) const {
  const Known& known = members_.at(record.uuid);
  // Whatever a new disk happens to hold counts only once its rebuild is past it.
  const bool is_ahead_of_rebuild = is_newcomer(record) && !has_been_through(record, row);
  if (is_ahead_of_rebuild || known.lags[row] == Lag::never_written) return Quality::stale;
  if (!known.disk->is_readable(disk_offset(row))) return Quality::unreadable;
  return truth.quality_of(position_of(record.slot, row), known.disk->peek(disk_offset(row)));
}

RowView Census::view(size_t row, TrueRow& truth) const {
  RowView view{.data_members = rig_.geometry.data_members,
               .is_shown = is_shown(row),
               .may_be_counted = traced_rows() > 0,
               .listed_lost = listed_lost(row),
               .overwritten = truth.scars.overwritten};
  for (const MemberStatus& member : status_.members) {
    const MemberRecord& record = member.record;
    const Known& known = members_.at(record.uuid);
    if (!counts(record) || known.disk == nullptr) continue;
    const int position = position_of(record.slot, row);
    const Block& bytes = known.disk->peek(disk_offset(row));

    const Quality quality = quality_of(record, row, truth);
    const bool is_present = record.is_live() && !member.path.empty();
    const bool is_in_service = record.state == MemberState::active;
    const bool stands_in =
        !is_active(record.slot) && (has_been_through(record, row) || !may_have_missed(record, row));
    view.blocks.push_back(
        {.disk = known.disk,
         .member = record.uuid,
         .position = position,
         .quality = quality,
         .notice =
             quality == Quality::rotten ? truth.find_rot(position, bytes)->notice : Notice::none,
         .is_durable = known.disk->is_settled(disk_offset(row)),
         .is_present = is_present,
         .is_active = is_in_service,
         .is_witness = is_present && (is_in_service || stands_in) && known.lags[row] == Lag::none});
  }
  return view;
}

bool Census::is_shown(size_t row) const {
  return listed_lost(row).any() ||
         std::ranges::any_of(status_.undecided_rows, [&](const UndecidedRow& undecided) {
           return row_of(undecided.volume_offsets.front()) == row;
         });
}

Positions Census::listed_lost(size_t row) const {
  Positions positions;
  for (int position = 0; position < rig_.geometry.data_members; ++position) {
    const uint64_t offset = volume_offset(row, position);
    positions[position] = std::ranges::any_of(
        status_.lost_bytes, [offset](const Range& lost) { return lost.contains(offset); });
  }
  return positions;
}

std::vector<SimDisk*> Census::live_disks(int slot) const {
  std::vector<SimDisk*> disks;
  for (const MemberStatus& member : status_.members) {
    if (member.record.slot != slot || !member.record.is_live()) continue;
    disks.push_back(members_.at(member.record.uuid).disk);
  }
  return disks;
}

bool Census::is_active(int slot) const {
  return std::ranges::any_of(status_.members, [slot](const MemberStatus& member) {
    return member.record.slot == slot && member.record.state == MemberState::active;
  });
}

bool Census::is_member(const SimDisk& disk) const {
  return std::ranges::any_of(status_.members, [&](const MemberStatus& member) {
    return members_.at(member.record.uuid).disk == &disk;
  });
}

Positions Census::data_written_unseen(const RowView& view, size_t row) const {
  Positions joining;
  for (const HeldBlock& block : view.blocks) {
    if (block.is_present && !block.is_active && block.quality != Quality::stale)
      joining.set(block.position);
  }
  return is_changed_[row] ? joining & data_positions(view.data_members) : Positions();
}

void Census::note_change(size_t row) {
  const size_t first = round_down(row, rows_per_region_);
  for (size_t i = first; i < std::min(rows(), first + rows_per_region_); ++i) is_changed_[i] = true;
}

void Census::note_write(const Uuid& member, size_t row, bool is_current) {
  members_.at(member).lags[row] = is_current ? Lag::none : Lag::may_be_outdated;
}

void Census::note_clean_stop() {
  for (int slot = 0; slot < slots(); ++slot) {
    if (!is_active(slot)) return;
  }
  is_changed_.assign(rows(), false);
}

}  // namespace gfraid::sim
