#include "journal/sum_replay.h"

#include <algorithm>
#include <bitset>

namespace gfraid {
namespace {

class SumReplay {
 public:
  SumReplay(std::span<const ScannedLog> logs, const ReplayPlan& plan, Metadata& metadata)
      : table_(*metadata.checksums.table()),
        coverage_(metadata.coverage),
        placement_(metadata.ledger.label().placement()),
        plan_(plan) {
    for (const ScannedLog& log : logs) {
      if (is_complete(log)) has_complete_log_.set(log.member->slot());
    }
  }

  Task<> claim(LoggedClaim claim) {
    return claim.was_filled ? forget(claim.slices) : table_.fill(claim.slices, sum_of_zeros());
  }

  Task<> redo(const ScannedLog& log, const FoundRecord& found) {
    const std::vector<LogExtent>& extents = found.record.extents;
    if (std::ranges::count(extents, LogExtent::Kind::unused, &LogExtent::kind) > 0) co_return;
    const uint32_t* crc = found.block_crcs.data();
    for (const LogExtent& extent : extents) {
      if (extent.kind == LogExtent::Kind::zeros) {
        co_await table_.fill(slices_of(extent), sum_of_zeros());
      }
      co_await table_.make_room();
      for (uint64_t at = 0; at < extent.logged_bytes(); at += kBlockBytes) {
        redo_row(extent.offset + at, is_complete(log) ? log.member->slot() : kNoSlot, *crc++);
      }
    }
  }

  // Without a seal, a commit may have put its sums, and yet be discarded for want of proof.
  Task<> discard(const FoundRecord& found) {
    if (found.record.telltales.empty()) co_return;
    for (const LogExtent& extent : found.record.extents) co_await forget(slices_of(extent));
  }

 private:
  Task<> forget(Range slices) {
    coverage_.open_gap(slices);
    return table_.fill(slices, kUnknownSum);
  }

  // A member becomes active only after a checkpoint, so its log has every write to its slot.
  bool is_complete(const ScannedLog& log) const {
    return log.member->is_active() && !plan_.damaged[log.member->number()];
  }

  Range slices_of(const LogExtent& extent) const {
    const uint64_t width = placement_.geometry().slice_width_bytes();
    return {extent.offset / width, divide_up(extent.offset + extent.length, width)};
  }

  void redo_row(uint64_t member_offset, int own_slot, uint32_t crc) {
    const uint64_t width = placement_.geometry().slice_width_bytes();
    const uint64_t slice = member_offset / width;
    const Geometry& geometry = placement_.geometry_of(slice);
    for (int position = 0; position < geometry.data_members; ++position) {
      const int slot = geometry.slot_of(slice, position);
      if (slot != own_slot && has_complete_log_[slot]) continue;
      const std::optional<uint64_t> offset = placement_.volume_offset(slice, position);
      if (!offset) continue;
      if (slot != own_slot) coverage_.open_gap({slice, slice + 1});
      const Sum sum = slot == own_slot ? sum_from_crc(crc) : kUnknownSum;
      table_.put(*offset + member_offset % width, {&sum, 1});
    }
  }

  SumTable& table_;
  Coverage& coverage_;
  const Placement placement_;
  const ReplayPlan& plan_;
  std::bitset<kMaxSlots> has_complete_log_;  // By slot.
};

}  // namespace

Task<> replay_onto_sums(std::span<const ScannedLog> logs, const ReplayPlan& plan,
                        const LoggedClaims& claims, Metadata& metadata) {
  if (metadata.checksums.table() == nullptr) co_return;
  SumReplay replay(logs, plan, metadata);
  std::multimap<uint64_t, std::pair<const ScannedLog*, const FoundRecord*>> records;
  for (const ScannedLog& log : logs) {
    for (const auto& entry : log.records) records.insert({entry.first, {&log, &entry.second}});
  }
  auto claim = claims.begin();
  for (const auto& entry : records) {
    for (; claim != claims.end() && claim->first <= entry.first; ++claim) {
      co_await replay.claim(claim->second);
    }
    if (entry.first <= plan.last_to_redo) {
      co_await replay.redo(*entry.second.first, *entry.second.second);
    } else {
      co_await replay.discard(*entry.second.second);
    }
  }
}

}  // namespace gfraid
