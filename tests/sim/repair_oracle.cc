#include "sim/repair_oracle.h"

#include <algorithm>

namespace gfraid::sim {
namespace {

// Smaller errors in several blocks can pass for other damage, under any code.
constexpr uint64_t kLeastRottenBytes = 16;

const HeldBlock* block_on(const RowView& view, const SimDisk* disk) {
  const auto found = std::ranges::find(view.blocks, disk, &HeldBlock::disk);
  return found == view.blocks.end() ? nullptr : &*found;
}

// What the engine had to go by throughout: no disk that has left meanwhile.
RowView still_present(RowView before, const RowView& now) {
  for (HeldBlock& block : before.blocks) {
    const HeldBlock* same = block_on(now, block.disk);
    if (same == nullptr || !same->is_present) block.is_witness = false;
  }
  return before;
}

// Excuse: the admin has given up the disk.
bool is_given_up(const HeldBlock& old, const RowView& before, const RowView& now) {
  if (block_on(now, old.disk) != nullptr) return false;
  // A member that was replaced while it served lives on, unless a fault has hit its block's copy.
  const auto is_successor = [&](const HeldBlock& block) {
    const HeldBlock* earlier = block_on(before, block.disk);
    const bool is_hit = earlier != nullptr && earlier->quality != Quality::right &&
                        earlier->quality != Quality::stale;
    return block.position == old.position && block.is_active && !is_hit;
  };
  return !old.is_active || std::ranges::none_of(now.blocks, is_successor);
}

Positions recoverable_from_kept_disks(const RowView& before, const RowView& now) {
  RowView kept = before;
  std::erase_if(kept.blocks, [&](const HeldBlock& old) { return is_given_up(old, before, now); });
  return before.recoverable_data() & kept.recoverable_data();
}

// That takes the old data to subtract, a parity to adjust, and other data for it to vouch for.
bool can_keep_evidence(const RowView& view, Positions replaced) {
  const Positions readable = view.readable_witnesses();
  const auto is_usable_parity = [&](const HeldBlock& block) {
    return block.position >= view.data_members && block.is_active && readable[block.position];
  };
  return (replaced & ~readable).none() && std::ranges::any_of(view.blocks, is_usable_parity) &&
         std::cmp_less((replaced | view.overwritten).count(), view.data_members);
}

// The limit of any RAID without checksums: k blocks always agree. In a row that is on record, the
// array may have set aside the blocks that it had traced, and so be left with k.
bool rot_cannot_show(const RowView& view, const TrueRow& truth) {
  const Positions right = view.witnesses(Quality::right) & ~truth.may_be_set_aside;
  const bool lacks_right_blocks = std::cmp_less(right.count(), view.data_members);
  return view.has_unnoticed_rot() && lacks_right_blocks &&
         (view.is_shown || view.may_be_counted || !view.has_parity_to_spare());
}

}  // namespace

const HeldBlock* RepairOracle::DiskWrite::original(const RowView& view, int position) const {
  const auto found = std::ranges::find_if(view.blocks, [&](const HeldBlock& block) {
    return block.position == position && std::ranges::count(sources, block.disk) > 0;
  });
  return found == view.blocks.end() ? nullptr : &*found;
}

RepairOracle::RepairOracle(Rig& rig, const Shape& shape, Tally& tally)
    : rig_(rig),
      tally_(tally),
      census_(rig, shape.stripes_per_region * shape.chunk_bytes / kBlockBytes),
      k_(shape.data_members),
      truth_(census_.rows(), TrueRow(k_)),
      views_(census_.rows()),
      shown_since_(census_.rows(), Instant::min()),
      disk_writes_(census_.rows()),
      client_writes_(census_.rows()) {}

void RepairOracle::audit() {
  watch_new_disks();
  census_.update();
  for (size_t row = 0; row < census_.rows(); ++row) audit(row);
  check_counted();
  if (rig_.array && rig_.array->status().scrub.state == ScrubState::idle) is_forced_ = false;
}

void RepairOracle::watch_new_disks() {
  for (const auto& disk : rig_.every_disk()) {
    if (disk->on_write) continue;
    disk->on_write = [this, disk = disk.get()](uint64_t offset, const Block& bytes) {
      if (offset < rig_.data_offset) return;
      const size_t row = (offset - rig_.data_offset) / kBlockBytes;
      DiskWrite& write = disk_writes_[row].emplace_back(DiskWrite{disk, disk->peek(offset), bytes});
      for (const SimDisk* other : rig_.disks) {
        if (are_alike(other->peek(offset), bytes)) write.sources.push_back(other);
      }
    };
  }
}

void RepairOracle::audit(size_t row) {
  TrueRow& truth = truth_[row];
  RowView now = census_.view(row, truth);
  if (is_forced_) {
    census_.note_change(row);
    // Excuse: the admin has forced a verdict, where the blocks give none.
    if (!still_present(views_[row], now).can_be_decided() || truth.given_up.any()) {
      forfeit(row, "rows left to the admin's word");
    }
    truth.was_forfeited_openly = false;
  }
  if (!disk_writes_[row].empty()) {
    const RowView before = still_present(views_[row], now);
    note_writes(row, before, now);
    judge_writes(row, before, now);
    now = census_.view(row, truth);
  }
  truth.given_up &= now.listed_lost | ~truth.reclaimed;
  if (!truth.is_forfeit) check_recoverable(row, now);
  check_shown(row, now);

  follow_status(row, now);
  views_[row] = census_.view(row, truth);
  disk_writes_[row].clear();
  client_writes_[row].reset();
}

void RepairOracle::follow_status(size_t row, const RowView& now) {
  const RowView& before = views_[row];
  for (const HeldBlock& block : before.blocks) {
    if (block.notice == Notice::traced) truth_[row].may_be_set_aside.set(block.position);
  }
  if (!now.is_shown) {
    forget_rot_that_is_gone(row, now);
    truth_[row].scars = {};
    return;
  }
  truth_[row].scars.overwritten |=
      census_.data_written_unseen(before, row) | census_.data_written_unseen(now, row);
  if (before.is_shown) return;
  ++tally_["rows that status came to show"];
  shown_since_[row] = rig_.world.now();
  if (now.has_parity_to_spare()) {
    take_notice(row, still_present(before, now), Notice::row_is_damaged);
  }
}

// A block that is only copied, or rot that is carried along, is no new wrong, unless it replaces a
// right block.
std::vector<TrueRow::Rot> RepairOracle::wrong_writes(size_t row, const RowView& now) const {
  const std::optional<ClientWrite>& client = client_writes_[row];
  TrueRow reclaimed = client ? client->former : truth_[row];
  std::vector<TrueRow::Rot> wrong;
  for (const DiskWrite& write : disk_writes_[row]) {
    const HeldBlock* held = block_on(views_[row], write.disk);
    if (held != nullptr) reclaimed.take_back(held->position, write.old_bytes);
  }
  for (const DiskWrite& write : disk_writes_[row]) {
    const HeldBlock* earlier = block_on(views_[row], write.disk);
    const HeldBlock* block = block_on(now, write.disk);
    if (block == nullptr) block = earlier;
    if (block == nullptr) continue;
    const bool is_copy = write.original(views_[row], block->position) != nullptr ||
                         write.original(now, block->position) != nullptr;
    const auto is_harmless = [&](const TrueRow& truth) {
      const Quality quality = truth.quality_of(block->position, write.new_bytes);
      const bool was_right = earlier != nullptr && earlier->quality == Quality::right &&
                             truth.quality_of(block->position, write.old_bytes) == Quality::right;
      return truth.is_forfeit || quality == Quality::right ||
             ((quality == Quality::rotten || is_copy) && !was_right);
    };
    // A task's write may come just before the client's, also one that reclaims a block.
    if (is_harmless(truth_[row])) continue;
    if (client && (is_harmless(client->former) || is_harmless(reclaimed))) continue;
    wrong.push_back({block->position, write.new_bytes});
  }
  return wrong;
}

void RepairOracle::note_writes(size_t row, const RowView& before, const RowView& now) {
  for (const DiskWrite& write : disk_writes_[row]) {
    const HeldBlock* block = block_on(now, write.disk);
    if (block == nullptr) continue;
    const HeldBlock* original = write.original(views_[row], block->position);
    census_.note_write(block->member, row, original == nullptr || original->is_witness);
    const bool was_rotten = truth_[row].find_rot(block->position, write.old_bytes) != nullptr;
    if (was_rotten && block->quality == Quality::right) ++tally_["rotten blocks healed"];
  }
  const std::optional<ClientWrite>& client = client_writes_[row];
  if (client && !is_whole(*client) && now.is_shown && !before.can_be_decided()) {
    TrueRow::Scars& scars = truth_[row].scars;
    scars.is_unproven = true;
    scars.overwritten |= client->positions;
    scars.may_lack_evidence |= !can_keep_evidence(before, client->positions) ||
                               (client->positions & before.witnesses(Quality::rotten)).any();
  }
  // A row that is on record is renewed as if by a client.
  if (views_[row].is_shown || views_[row].may_be_counted || now.is_shown) census_.note_change(row);
  truth_[row].was_forced |= is_forced_ && before.is_shown && !before.can_be_decided();
}

void RepairOracle::judge_writes(size_t row, const RowView& before, const RowView& now) {
  if (wrong_writes(row, now).empty()) return;
  accept_reclaimed_blocks(row, now);
  const bool is_clients = client_writes_[row].has_value();
  const bool has_given_up = accept_losses(row, before, now);
  const std::vector<TrueRow::Rot> wrong = wrong_writes(row, now);
  if (wrong.empty()) return;

  // Excuse: a decode with no parity to spare.
  if (rot_cannot_show(before, truth_[row]))
    return forfeit(row, "rows forfeit with no parity to spare");
  if (is_clients && !rig_.options.verify && before.has_unnoticed_rot()) {
    // Excuse: a write that does not verify takes the old blocks as they lie.
    return forfeit(row, "rows forfeit to a write without verify");
  }
  const bool is_parity_only = std::ranges::min(wrong, {}, &TrueRow::Rot::position).position >= k_;
  if (is_clients && is_parity_only && excuse_undecided_write(row, before, now)) return;
  // Excuse: parities that are made after a loss, or with the evidence gone, take in the rotten
  // data.
  if ((has_given_up || truth_[row].scars.may_lack_evidence) && is_parity_only &&
      before.has_rotten_data()) {
    truth_[row].was_forfeited_openly = true;
    return forfeit(row, "rows forfeit to fresh parity");
  }
  breach(row, fmt::format("a wrong block was written at position {}", wrong.front().position));
}

// Excuse: a write must get past a neighbour that the witnesses cannot supply, and a rebuild past a
// block that no disk can. They list it as lost, and make the parities as for zeros.
bool RepairOracle::accept_losses(size_t row, const RowView& before, const RowView& now) {
  if (before.can_be_decided()) return false;
  TrueRow& truth = truth_[row];
  const Positions within_reach = client_writes_[row]
                                     ? before.witnesses(Quality::right)
                                     : recoverable_from_kept_disks(views_[row], now);
  const Positions lost = now.listed_lost & ~truth.given_up & ~within_reach;
  for (int position = 0; position < k_; ++position) {
    if (!lost[position]) continue;
    truth.give_up(position);
    truth.scars.is_unproven = true;
    ++tally_["blocks given up"];
  }
  return lost.any();
}

// A block that was given up may come back with its member, but only as it was then.
void RepairOracle::accept_reclaimed_blocks(size_t row, const RowView& now) {
  TrueRow& truth = truth_[row];
  std::vector<HeldBlock> blocks = now.blocks;
  blocks.insert(blocks.end(), views_[row].blocks.begin(), views_[row].blocks.end());
  for (const HeldBlock& block : blocks) {
    if (!block.is_present || !(truth.given_up & ~truth.reclaimed)[block.position]) continue;
    const Block& bytes = block.disk->peek(census_.disk_offset(row));
    const Quality quality = truth.former_quality_of(block.position, bytes);
    if (quality == Quality::stale) continue;
    // Excuse: the row was undecided, so the block is served as it lies.
    if (quality == Quality::rotten) forfeit(row, "rows forfeit to a block that came back rotten");
    truth.set_data(block.position, bytes);
    truth.reclaimed.set(block.position);
    ++tally_["blocks that came back"];
  }
}

bool RepairOracle::excuse_undecided_write(size_t row, const RowView& before, const RowView& now) {
  if (before.can_be_decided() || !now.is_shown) return false;

  // Excuse: there is no evidence to keep, so the parities are made afresh, from neighbours that may
  // be rotten.
  const Positions replaced = client_writes_[row]->positions;
  const Positions rotten = before.witnesses(Quality::rotten);
  if (!can_keep_evidence(before, replaced)) {
    forfeit(row, "rows forfeit to fresh parity");
    truth_[row].was_forfeited_openly = true;
    return true;
  }
  // Excuse: it takes the difference from a block that is rotten. That spoils the parities, and
  // excuses nothing later.
  if ((replaced & rotten).none()) return false;
  for (TrueRow::Rot& parity : wrong_writes(row, now)) {
    parity.notice = Notice::row_is_damaged;
    truth_[row].rot.push_back(parity);
  }
  ++tally_["writes over rot in an undecided row"];
  return true;
}

void RepairOracle::check_recoverable(size_t row, const RowView& now) const {
  // A client's write outdates the parities that are away. What it writes is judged by itself.
  if (client_writes_[row]) return;
  // Rot that a disk brings along, or that a cut has kept from being healed, is no command's doing.
  RowView same_disks = now;
  std::erase_if(same_disks.blocks, [&](const HeldBlock& block) {
    const HeldBlock* earlier = block_on(views_[row], block.disk);
    const bool has_come_to_light =
        earlier == nullptr || earlier->quality == Quality::stale || !earlier->is_durable;
    return block.quality == Quality::rotten && has_come_to_light;
  });
  if ((recoverable_from_kept_disks(views_[row], now) & ~same_disks.recoverable_data()).any()) {
    breach(row, "data that could be recovered no longer can");
  }
}

void RepairOracle::check_shown(size_t row, const RowView& now) const {
  const TrueRow& truth = truth_[row];
  if (truth.is_forfeit) {
    if (truth.was_forfeited_openly && !now.is_shown) breach(row, "folded rot is no longer shown");
    return;
  }
  if ((truth.given_up & ~now.listed_lost).any()) breach(row, "lost data is no longer listed");
}

// Known damage that status does not name, it must count.
void RepairOracle::check_counted() const {
  const auto is_known_bad = [](const HeldBlock& block) {
    return block.is_active && (block.quality == Quality::stale || block.notice != Notice::none);
  };
  uint64_t rows = 0;
  for (size_t row = 0; row < census_.rows(); ++row) {
    const RowView& view = views_[row];
    if (is_forfeit(row) || view.is_shown || std::ranges::none_of(view.blocks, is_known_bad)) {
      continue;
    }
    if (++rows > census_.traced_rows()) {
      breach(row, "status is silent on a stale block, or on rot that it knew of");
    }
  }
}

// Excuse: rot that has left with its disk is news again if it comes back.
void RepairOracle::forget_rot_that_is_gone(size_t row, const RowView& now) {
  for (TrueRow::Rot& rot : truth_[row].rot) {
    const auto holds_it = [&](const HeldBlock& block) {
      return block.is_active && rot.is(block.position, block.disk->peek(census_.disk_offset(row)));
    };
    if (std::ranges::any_of(now.blocks, holds_it)) continue;
    rot.notice = Notice::none;
  }
  if (!now.may_be_counted) truth_[row].may_be_set_aside.reset();
}

void RepairOracle::rot(size_t row, const HeldBlock& block) {
  const uint64_t offset = census_.disk_offset(row);
  block.disk->corrupt(offset, kLeastRottenBytes);
  truth_[row].rot.push_back({block.position, block.disk->peek(offset)});
  views_[row] = census_.view(row, truth_[row]);
}

void RepairOracle::make_unreadable(size_t row, const HeldBlock& block) {
  block.disk->make_unreadable(census_.disk_offset(row));
  views_[row] = census_.view(row, truth_[row]);
}

void RepairOracle::begin_write(uint64_t offset, std::span<const std::byte> bytes) {
  for (size_t at = 0; at < bytes.size(); at += kBlockBytes) {
    const size_t row = census_.row_of(offset + at);
    const int position = rig_.geometry.locate(offset + at).position;
    TrueRow& truth = truth_[row];
    std::optional<ClientWrite>& write = client_writes_[row];
    if (!write) write = {truth, {}};
    write->positions.set(position);

    Block block;
    std::ranges::copy(bytes.subspan(at, kBlockBytes), block.begin());
    truth.set_data(position, block);
    truth.given_up.reset(position);
    census_.note_change(row);
    if (!is_whole(*write)) continue;
    truth.rot.clear();
    truth.scars = {};
    truth.is_forfeit = truth.was_forfeited_openly = false;
  }
}

void RepairOracle::end_read(uint64_t offset, const Block* bytes) {
  const size_t row = census_.row_of(offset);
  const int position = rig_.geometry.locate(offset).position;
  const TrueRow& truth = truth_[row];
  if (bytes != nullptr && truth.given_up[position]) audit();  // It may have waited for a reclaim.
  if (truth.is_forfeit) return;
  if (bytes == nullptr) {
    check_failed_read(row, position);
  } else if (truth.given_up[position]) {
    breach(row, fmt::format("position {} is lost, but reads", position));
  } else if (truth.quality_of(position, *bytes) != Quality::right) {
    check_wrong_read(row, position, *bytes);
  }
}

void RepairOracle::check_failed_read(size_t row, int position) const {
  const RowView& view = views_[row];
  ++tally_["reads that failed"];
  if (view.listed_lost[position]) return;
  const bool is_served = std::ranges::any_of(view.blocks, [&](const HeldBlock& block) {
    return block.position == position && block.is_active && block.quality == Quality::right;
  });
  const bool is_sound = view.can_be_decided() && view.witnesses(Quality::rotten).none();
  if (is_sound || (is_served && !rig_.options.verify)) {
    breach(row, fmt::format("position {} does not read", position));
  }
}

void RepairOracle::check_wrong_read(size_t row, int position, const Block& bytes) const {
  const RowView& view = views_[row];
  const bool is_unchecked = !rig_.options.verify || !view.can_be_decided();
  const TrueRow::Rot* rot = truth_[row].find_rot(position, bytes);
  // Excuse: a rotten block is served as it lies, until it has been traced.
  if (rot != nullptr && rot->notice != Notice::traced && is_unchecked) {
    ++tally_["reads of rot as it lies"];
    return;
  }
  // Excuse: a decode through rot that nothing has shown, and that this read did not look for.
  const bool is_decoded = !view.witnesses(Quality::right)[position];
  if (is_decoded &&
      (rig_.options.verify ? rot_cannot_show(view, truth_[row]) : view.has_unnoticed_rot())) {
    ++tally_["decodes through unnoticed rot"];
    return;
  }
  breach(row, fmt::format("position {} reads wrong", position));
}

void RepairOracle::begin_scrub(RepairMode mode) {
  if (rig_.array->status().scrub.state != ScrubState::idle) return;
  is_forced_ = is_forced(mode);
  for (TrueRow& truth : truth_) truth.was_forced = false;
}

// It is then given up, even if its successor takes over at once.
void RepairOracle::begin_fail(const Uuid& member) {
  for (RowView& view : views_) {
    for (HeldBlock& block : view.blocks) block.is_active &= block.member != member;
  }
}

// Excuse: what the array has only just found, it may not have recorded yet.
void RepairOracle::note_cut() {
  for (size_t row = 0; row < census_.rows(); ++row) {
    if (rig_.world.now() >= shown_since_[row] + 2 * Rig::kTick) continue;
    for (TrueRow::Rot& rot : truth_[row].rot) rot.notice = Notice::none;
  }
}

void RepairOracle::end_scrub(RepairMode mode) {
  for (size_t row = 0; row < census_.rows(); ++row) {
    const TrueRow& truth = truth_[row];
    const RowView& view = views_[row];
    if (truth.is_forfeit) continue;
    const bool has_rot = view.witnesses(Quality::rotten).any();
    if (has_rot && view.has_parity_to_spare()) {
      take_notice(row, view, view.can_be_decided() ? Notice::traced : Notice::row_is_damaged);
      ++tally_[view.can_be_decided() ? "rows that a check traced"
                                     : "rows that a scrub left undecided"];
    }
    if (mode != RepairMode::check && view.can_be_decided()) {
      const auto is_amiss = [](const HeldBlock& block) {
        return block.is_active && block.quality != Quality::right;
      };
      if (std::ranges::any_of(view.blocks, is_amiss)) breach(row, "a scrub has not healed it");
      const bool is_whole = rig_.array->status().state == ArrayState::healthy;
      if (is_whole && view.is_shown && truth.given_up.none() && !truth.scars.is_unproven) {
        breach(row, "a scrub has found it right, and still shows it");
      }
    }
    views_[row] = census_.view(row, truth_[row]);
  }
  check_counted();
}

void RepairOracle::settle(size_t row, const std::vector<Block>& data) {
  TrueRow& truth = truth_[row] = TrueRow(k_);
  for (int position = 0; position < k_; ++position) truth.set_data(position, data[position]);
  views_[row] = census_.view(row, truth);
  ++tally_["rows settled by force"];
}

void RepairOracle::take_notice(size_t row, const RowView& view, Notice notice) {
  for (const HeldBlock& block : view.blocks) {
    TrueRow::Rot* rot =
        truth_[row].find_rot(block.position, block.disk->peek(census_.disk_offset(row)));
    if (rot != nullptr && block.is_witness && block.quality == Quality::rotten) {
      rot->notice = std::max(rot->notice, notice);
    }
  }
}

void RepairOracle::forfeit(size_t row, const char* why) {
  if (std::exchange(truth_[row].is_forfeit, true)) return;
  ++tally_[why];
  log::debug("sim: row {} is among the {}", row, why);
}

void RepairOracle::breach(size_t row, const std::string& what) const {
  violation(fmt::format("row {}: {}\n  It was {}\n  It is {}", row, what, views_[row].describe(),
                        census_.view(row, truth_[row]).describe()));
}

}  // namespace gfraid::sim
