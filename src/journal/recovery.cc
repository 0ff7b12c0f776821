#include "journal/recovery.h"

#include <algorithm>

#include "base/log.h"
#include "base/signal.h"
#include "format/wire.h"
#include "journal/log_scan.h"
#include "journal/replay_plan.h"
#include "journal/sum_replay.h"

namespace gfraid {
namespace {

constexpr uint64_t kMaxRedoBytes = 256 * kKiB;

LogSummary summarize(const ScannedLog& log) {
  LogSummary summary{log.member->number(), log.member->is_active(), log.unreadable};
  for (const auto& [sequence, found] : log.records) {
    summary.commits[sequence] = found.record.members;
    summary.whole_through = std::max(summary.whole_through, found.record.whole_through());
  }
  if (log.seal) {
    summary.sealed_sequence = log.seal->sequence;
    summary.sealed_members = log.seal->members;
  }
  return summary;
}

// A telltale that cannot be read proves nothing.
Task<bool> has_reached_its_place(const LogRecord& commit, std::span<const ScannedLog> logs) {
  for (const ScannedLog& log : logs) {
    const Blocks block(kBlockBytes);
    std::optional<uint64_t> read_at;
    Errno error = 0;
    for (const Telltale& telltale : commit.telltales) {
      if (telltale.member_number != log.member->number()) continue;
      const uint64_t at = round_down(telltale.offset, kBlockBytes);
      if (std::exchange(read_at, at) != at) error = co_await log.member->read(block, at);
      if (error == 0 && load<uint64_t>(block.bytes(), telltale.offset - at) == telltale.value) {
        co_return true;
      }
    }
  }
  co_return false;
}

// Looks for telltales only where a commit would otherwise be discarded.
Task<ReplayPlan> decide(std::span<const ScannedLog> logs, int data_members) {
  std::vector<LogSummary> summaries(logs.size());
  std::ranges::transform(logs, summaries.begin(), summarize);
  const uint64_t undisputed = plan_replay(summaries, data_members).last_to_redo;
  std::map<uint64_t, const LogRecord*> disputed;
  for (const ScannedLog& log : logs) {
    for (const auto& entry : log.records) {
      if (entry.first > undisputed) disputed[entry.first] = &entry.second.record;
    }
  }
  uint64_t placed = 0;
  for (const auto& entry : disputed) {
    const bool is_placed = co_await has_reached_its_place(*entry.second, logs);
    if (is_placed) placed = entry.first;
  }
  co_return plan_replay(summaries, data_members, placed);
}

// The units that an extent touches, in slices.
Range units_of(const LogExtent& extent, const SpaceMap& space, uint64_t slice_width_bytes) {
  return space.units_around({extent.offset / slice_width_bytes,
                             divide_up(extent.offset + extent.length, slice_width_bytes)});
}

// Rule 1: the label may lack the `written` bits of the regions that the log names. A write that is
// the first in its unit has had zeros put into the rest of that.
void note_written_regions(const ScannedLog& log, Metadata& metadata, uint64_t slice_width_bytes) {
  for (const auto& entry : log.records) {
    for (const LogExtent& extent : entry.second.record.extents) {
      metadata.regions.note_logged(units_of(extent, metadata.space, slice_width_bytes));
    }
  }
}

// Rule 26: for when space counts as used though nothing was written to it. A rebuild may have gone
// past that space, and left a replacement there that differs from the member that it replaces.
Task<Errno> restart_rebuilds(Ledger& ledger) {
  return ledger.is_read_only() ? ledger.commit() : ledger.commit(edit::RestartRebuilds{});
}

// Rule 26: what no member can tell is used, and its parity is made anew.
Task<Errno> load_map(Metadata& metadata) {
  const RangeSet lost = co_await metadata.map_store.load();
  const Errno error = co_await metadata.ledger.commit_failures();
  if (lost.empty() || error != 0) co_return error;
  log::warning(
      "{}: part of its map of used space is damaged on every member. That space now counts as "
      "used, and is resynced; fstrim frees it again",
      metadata.ledger.name());
  for (const Range slices : lost.ranges()) metadata.regions.resync(slices);
  co_return co_await restart_rebuilds(metadata.ledger);
}

// Brings the map up to date with the commits that are redone, in their order.
LoggedClaims replay_onto_map(std::span<const ScannedLog> logs, uint64_t last_sequence,
                             SpaceMap& space, uint64_t slice_width_bytes) {
  std::multimap<uint64_t, const LogRecord*> records;
  for (const ScannedLog& log : logs) {
    for (const auto& [sequence, found] : log.records) {
      if (sequence <= last_sequence) records.emplace(sequence, &found.record);
    }
  }
  LoggedClaims claims;
  for (const auto& [sequence, record] : records) {
    for (const LogExtent& extent : record->extents) {
      if (extent.kind == LogExtent::Kind::zeros || extent.kind == LogExtent::Kind::moved) continue;
      const Range units = units_of(extent, space, slice_width_bytes);
      const bool frees = extent.kind == LogExtent::Kind::unused;
      for (const SpaceMap::Run& run : space.runs(units)) {
        if (frees || run.state == Space::used) continue;
        claims.insert({sequence, {run.slices, extent.kind == LogExtent::Kind::filled}});
      }
      space.set(units, frees ? Space::unsynced : Space::used);
    }
  }
  return claims;
}

// Drops the members whose logs are damaged. If the array cannot do without them, `force` keeps them
// with their logs unplayed: replaying part of a log would overwrite flushed data with old values.
Task<Errno> drop_damaged_logs(const ReplayPlan& plan, const Roster& roster, Metadata& metadata,
                              bool force) {
  std::vector<Member*> damaged;
  for (const auto& member : roster.members()) {
    if (plan.damaged[member->number()]) damaged.push_back(member.get());
  }
  if (damaged.empty()) co_return 0;
  Ledger& ledger = metadata.ledger;
  const Label& label = ledger.label();
  if (plan.can_drop_damaged) {
    for (Member* member : damaged) member->fail(FailureCause::damaged_log);
    co_return co_await ledger.commit();
  }
  if (!force) {
    throw Error(
        "the log of {} on {} is damaged, and no member can be spared. If the array was cut off, "
        "what was last written may be lost, blocks of a missing member may read as errors, and "
        "unused space may show old bytes. Bring the other members back; or accept that with "
        "--force, then check the file system and run fstrim",
        label.name, damaged.front()->path());
  }
  log::error("{}: going on without the log on {}", label.name, damaged.front()->path());
  if (label.is_in_use) {
    metadata.regions.note_logged({0, label.geometry.slices()});
    metadata.space.set({0, label.geometry.slices()}, Space::used);
  }
  const std::vector<Range> regions = metadata.regions.resync_written_regions();
  for (const Range slices : regions) {
    metadata.doubts.insert({Doubt::torn}, label.geometry.rows_of(slices));
  }
  co_return co_await restart_rebuilds(ledger);
}

// Takes the frontier past the slices that the redone commits have moved. A member that is kept
// without its log may hold either geometry there, so their bytes are lost then.
Task<Errno> follow_reshape(std::span<const ScannedLog> logs, const ReplayPlan& plan,
                           Metadata& metadata) {
  if (!metadata.ledger.label().reshape) co_return 0;
  const Placement placement = metadata.ledger.label().placement();
  const uint64_t width = placement.geometry().slice_width_bytes();
  RangeSet moved;
  for (const ScannedLog& log : logs) {
    for (const auto& [sequence, found] : log.records) {
      for (const LogExtent& extent : found.record.extents) {
        if (extent.kind != LogExtent::Kind::moved || sequence > plan.last_to_redo) continue;
        moved.insert({extent.offset / width, (extent.offset + extent.length) / width});
      }
    }
  }
  moved.erase({placement.final_frontier(), ~uint64_t{0}});
  if (moved.empty()) co_return 0;
  for (const Range slices : moved.ranges()) {
    metadata.ledger.advance_frontier(slices.end);
    if (plan.damaged.none() || plan.can_drop_damaged) continue;
    const Placement after(placement.old_geometry(), placement.geometry(), slices.end,
                          placement.size_bytes());
    metadata.lost.insert(after.volume_bytes_of(slices).ranges());
  }
  co_return co_await metadata.ledger.commit();
}

void repeat_failures(const Unrecorded& unrecorded, const Roster& roster) {
  for (const auto& member : roster.members()) {
    const auto found = unrecorded.failures.find(member->number());
    if (found != unrecorded.failures.end()) member->fail(found->second);
  }
}

// Their sums and their regions' bits have died with the worker.
Task<> restore_fills(const RangeSet& filled, Metadata& metadata) {
  for (const Range slices : filled.ranges()) {
    metadata.regions.note_logged(slices);
    for (const SpaceMap::Run& run : metadata.space.runs(slices)) {
      if (run.state != Space::used) metadata.space.fill(run.slices);
    }
    if (SumTable* table = metadata.checksums.table()) {
      metadata.coverage.open_gap(slices);
      co_await table->fill(slices, kUnknownSum);
    }
  }
}

Overlay overlay_of(const ScannedLog& log, uint64_t last_sequence) {
  Overlay overlay;
  for (const auto& [sequence, found] : log.records) {
    if (sequence > last_sequence) break;
    uint64_t at = found.data_offset;
    for (const LogExtent& extent : found.record.extents) {
      const Range range{extent.offset, extent.offset + extent.length};
      if (extent.kind == LogExtent::Kind::data) {
        overlay.set(range, at);
      } else if (extent.kind == LogExtent::Kind::zeros) {
        overlay.set(range, std::nullopt);
      } else if (extent.kind != LogExtent::Kind::moved) {
        overlay.erase(range);
      }
      at += extent.logged_bytes();
    }
  }
  return overlay;
}

// Writes only each block's last value. If the older ones were written too, a second power cut could
// leave them in place of flushed data, and md, which knows nothing of the log, would serve them.
Task<> redo(Member& member, Overlay overlay, uint64_t member_data_bytes) {
  using Source = Overlay::Run::Source;
  for (Range rest{0, member_data_bytes}; rest.size() > 0;) {
    Overlay::Run run = overlay.first_run(rest);
    if (run.source == Source::zeros) co_await member.zero(run.range);
    if (run.source == Source::log) {
      run.range.end = std::min(run.range.end, run.range.begin + kMaxRedoBytes);
      const Blocks blocks(run.range.size());
      const Errno error = co_await member.read_log(blocks, run.logged_at);
      if (error != 0) member.fail(FailureCause::damaged_log, error);
      co_await member.write(blocks, run.range.begin);
    }
    rest.begin = run.range.end;
  }
}

}  // namespace

Task<Errno> recover(Metadata& metadata, bool force, Unrecorded unrecorded) {
  Ledger& ledger = metadata.ledger;
  Flusher& flusher = metadata.flusher;
  const bool in_memory = ledger.is_read_only();
  repeat_failures(unrecorded, *metadata.members.roster());
  // Recovery relies on what it reads, which a killed daemon may have left only in a disk's cache.
  Errno error = 0;
  if (!in_memory) error = co_await flusher.flush();
  if (error == 0) error = co_await ledger.commit();
  if (error != 0) co_return error;

  const std::shared_ptr<const Roster> roster = metadata.members.roster();
  // Rule 13: a member that is absent is durably dropped before it can miss a write.
  GFRAID_CHECK(std::ssize(roster->members()) ==
               std::ranges::count_if(ledger.committed()->members, &MemberRecord::is_live));
  std::vector<ScannedLog> logs;
  for (const auto& member : roster->members()) logs.push_back({member.get()});
  TaskGroup group;
  for (ScannedLog& log : logs) group.spawn(scan_log(log, ledger.label()));
  co_await group.join();
  error = co_await ledger.commit_failures();
  if (error != 0) co_return error;
  std::erase_if(logs, [](const ScannedLog& log) { return log.member->has_failed(); });

  const Geometry& geometry = roster->geometry();
  for (const ScannedLog& log : logs) {
    note_written_regions(log, metadata, geometry.slice_width_bytes());
  }
  metadata.regions.note_logs_read();
  const ReplayPlan plan = co_await decide(logs, geometry.data_members);
  error = co_await ledger.commit_failures();
  if (error == 0) error = co_await load_map(metadata);
  if (error != 0) co_return error;
  const LoggedClaims claims =
      replay_onto_map(logs, plan.last_to_redo, metadata.space, geometry.slice_width_bytes());
  error = co_await drop_damaged_logs(plan, *roster, metadata, force);
  if (error == 0) error = co_await follow_reshape(logs, plan, metadata);
  if (error == 0) error = co_await metadata.checksums.open();
  if (error != 0) co_return error;
  co_await replay_onto_sums(logs, plan, claims, metadata);
  co_await restore_fills(unrecorded.filled, metadata);
  if (plan.discarded_commits > 0) {
    log::info("{}: discarding the last commit{}", ledger.name(),
              plan.discarded_commits == 1 ? ", which is torn" : "s, of which the first is torn");
  }
  if (plan.redone_commits > 0) {
    log::info("{}: redoing {} commits from the log", ledger.name(), plan.redone_commits);
  }
  for (const ScannedLog& log : logs) {
    if (plan.damaged[log.member->number()]) continue;
    Overlay overlay = overlay_of(log, plan.last_to_redo);
    for (const Range slices : unrecorded.filled.ranges())
      overlay.erase(geometry.member_bytes_of(slices));
    if (in_memory) {
      log.member->read_through(std::move(overlay));
    } else {
      group.spawn(redo(*log.member, std::move(overlay), geometry.member_data_bytes));
    }
  }
  co_await group.join();
  if (in_memory) co_return 0;

  error = co_await flusher.flush();
  if (error == 0) error = co_await metadata.checksums.save();
  if (error == 0) error = co_await metadata.map_store.save();
  if (error != 0) co_return error;
  co_return co_await ledger.begin_log_epoch(metadata.host.random());
}

}  // namespace gfraid
