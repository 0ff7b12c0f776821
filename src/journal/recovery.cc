#include "journal/recovery.h"

#include <algorithm>

#include "base/log.h"
#include "base/signal.h"
#include "format/log_record.h"
#include "format/wire.h"
#include "journal/replay_plan.h"

namespace gfraid {
namespace {

constexpr uint64_t kMaxRedoBytes = 256 * kKiB;

struct FoundRecord {
  LogRecord record;
  uint64_t data_offset;  // Where its blocks lie on the disk.
};

// The intact records of this epoch in one member's log, up to the first that is not.
struct ScannedLog {
  Member* member = nullptr;
  std::vector<FoundRecord> records;
  bool unreadable = false;        // It ended in a read error, so there may have been more.
  std::optional<LogRecord> seal;  // Names the last commit that the member saw completed.

  uint64_t last_sequence() const { return records.empty() ? 0 : records.back().record.sequence; }
};

// Whether every block of the record reached the log.
Task<bool> is_intact(ScannedLog& log, const FoundRecord& found, uint64_t log_end) {
  uint64_t at = found.data_offset;
  for (const LogExtent& extent : found.record.extents) {
    if (extent.kind != LogExtent::Kind::data) continue;
    if (at + extent.length > log_end) co_return false;
    const Blocks blocks(extent.length);
    const Errno error = co_await log.member->read_log(blocks, at);
    log.unreadable = error != 0;
    if (log.unreadable || crc32c(blocks.bytes()) != extent.crc) co_return false;
    at += extent.length;
  }
  co_return true;
}

Task<> read_seal(ScannedLog& log, const Label& label) {
  const Blocks block(kBlockBytes);
  const Errno error = co_await log.member->read_log(block, kSealOffset);
  if (error == 0) log.seal = decode_log_header(block.bytes(), label.geometry.member_data_bytes);
  if (log.seal && log.seal->epoch != label.log_epoch) log.seal.reset();
}

Task<> scan(ScannedLog& log, const Label& label) {
  co_await read_seal(log, label);
  const uint64_t log_end = kLogOffset + label.log_bytes;
  for (uint64_t at = kLogOffset; at < log_end;) {
    const Blocks header(kBlockBytes);
    const Errno error = co_await log.member->read_log(header, at);
    log.unreadable = error != 0;
    if (log.unreadable) co_return;
    std::optional<LogRecord> record =
        decode_log_header(header.bytes(), label.geometry.member_data_bytes);
    if (!record || record->epoch != label.log_epoch || record->sequence <= log.last_sequence() ||
        record->member_number != log.member->number()) {
      co_return;
    }
    at += kBlockBytes;
    FoundRecord found{std::move(*record), at};
    const bool intact = co_await is_intact(log, found, log_end);
    if (!intact) co_return;
    for (const LogExtent& extent : found.record.extents) at += extent.logged_bytes();
    log.records.push_back(std::move(found));
  }
}

LogSummary summarize(const ScannedLog& log) {
  LogSummary summary{log.member->number(), log.member->is_active(), log.unreadable};
  for (const FoundRecord& found : log.records) {
    summary.commits[found.record.sequence] = found.record.members;
  }
  if (log.seal) {
    summary.sealed_sequence = log.seal->sequence;
    summary.sealed_members = log.seal->members;
  }
  return summary;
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
        "what was last written may be lost, and blocks of a missing member may read as errors. "
        "Bring the other members back; or accept that with --force, then check the file system",
        label.name, damaged.front()->path());
  }
  log::error("{}: going on without the log on {}", label.name, damaged.front()->path());
  const std::vector<Range> regions = metadata.regions.resync_written_regions();
  for (const Range slices : regions) {
    metadata.doubts.insert({Doubt::torn}, label.geometry.rows_of(slices));
  }
  co_return co_await ledger.commit();
}

Overlay overlay_of(const ScannedLog& log, uint64_t last_sequence) {
  Overlay overlay;
  for (const FoundRecord& found : log.records) {
    if (found.record.sequence > last_sequence) break;
    uint64_t at = found.data_offset;
    for (const LogExtent& extent : found.record.extents) {
      const bool has_data = extent.kind == LogExtent::Kind::data;
      overlay.set({extent.offset, extent.offset + extent.length},
                  has_data ? std::optional(at) : std::nullopt);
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

Task<Errno> recover(Metadata& metadata, bool force) {
  Ledger& ledger = metadata.ledger;
  Flusher& flusher = metadata.flusher;
  const bool in_memory = ledger.is_read_only();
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
  for (ScannedLog& log : logs) group.spawn(scan(log, ledger.label()));
  co_await group.join();
  error = co_await ledger.commit_failures();
  if (error != 0) co_return error;
  std::erase_if(logs, [](const ScannedLog& log) { return log.member->has_failed(); });

  std::vector<LogSummary> summaries(logs.size());
  std::ranges::transform(logs, summaries.begin(), summarize);
  const ReplayPlan plan = plan_replay(summaries, roster->geometry().data_members);
  error = co_await drop_damaged_logs(plan, *roster, metadata, force);
  if (error != 0) co_return error;
  if (plan.last_is_torn) log::info("{}: discarding the last commit, which is torn", ledger.name());
  if (plan.last_to_redo > 0) {
    log::info("{}: redoing {} commits from the log", ledger.name(), plan.last_to_redo);
  }
  for (const ScannedLog& log : logs) {
    if (plan.damaged[log.member->number()]) continue;
    Overlay overlay = overlay_of(log, plan.last_to_redo);
    if (in_memory) {
      log.member->read_through(std::move(overlay));
    } else {
      group.spawn(redo(*log.member, std::move(overlay), ledger.label().geometry.member_data_bytes));
    }
  }
  co_await group.join();
  if (in_memory) co_return 0;

  error = co_await flusher.flush();
  if (error != 0) co_return error;
  co_return co_await ledger.begin_log_epoch();
}

}  // namespace gfraid
