#include "journal/recovery.h"

#include <algorithm>

#include "base/log.h"
#include "base/signal.h"
#include "format/log_record.h"
#include "format/wire.h"

namespace gfraid {
namespace {

constexpr uint64_t kMaxRedoBytes = 256 * kKiB;

struct FoundRecord {
  LogRecord record;
  uint64_t data_offset;  // Where its blocks lie on the disk.
};

// The intact records of this epoch in one member's log, up to the first that is not.
struct MemberLog {
  Member* member = nullptr;
  std::vector<FoundRecord> records;
  bool unreadable = false;        // It ended in a read error, so there may have been more.
  std::optional<LogRecord> seal;  // Names the last commit that it knew to be whole.

  uint64_t last_sequence() const { return records.empty() ? 0 : records.back().record.sequence; }
};

// Whether every block of the record reached the log.
Task<bool> is_intact(MemberLog& log, const FoundRecord& found, uint64_t log_end) {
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

Task<> read_seal(MemberLog& log, const Label& label) {
  const Blocks block(kBlockBytes);
  const Errno error = co_await log.member->read_log(block, kSealOffset);
  if (error == 0) log.seal = decode_log_header(block.bytes(), label.geometry.member_data_bytes);
  if (log.seal && log.seal->epoch != label.log_epoch) log.seal.reset();
}

Task<> scan(MemberLog& log, const Label& label) {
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

struct Verdict {
  uint64_t last_to_redo = 0;
  bool last_is_torn = false;
  std::vector<Member*> damaged;  // They may lack a commit that was written in place.
};

bool can_spare(const std::vector<Member*>& members, const Label& label) {
  return label.active_slots() - std::ranges::count_if(members, &Member::is_active) >=
         label.geometry.data_members;
}

// A commit that a member lacks was torn by the cut, and none of it was written in place: unless it
// was sealed, or a later commit exists, or the members that lack it could not be read.
Verdict judge(const std::vector<MemberLog>& logs, const Label& label) {
  std::map<uint64_t, std::bitset<kMaxMembers>> commits;
  uint64_t last_sealed = 0;
  for (const MemberLog& log : logs) {
    for (const FoundRecord& found : log.records) {
      commits[found.record.sequence] = found.record.members;
    }
    if (!log.seal) continue;
    commits[log.seal->sequence] = log.seal->members;
    last_sealed = std::max(last_sealed, log.seal->sequence);
  }
  const auto lacks = [&](const MemberLog& log, uint64_t up_to) {
    return std::any_of(commits.upper_bound(log.last_sequence()), commits.end(), [&](auto& commit) {
      return commit.first <= up_to && commit.second[log.member->number()];
    });
  };
  const uint64_t last = commits.empty() ? 0 : commits.rbegin()->first;
  const bool last_is_torn =
      last > last_sealed && std::ranges::any_of(logs, [&](const MemberLog& log) {
        return !log.unreadable && lacks(log, last) && !lacks(log, last - 1);
      });

  Verdict verdict{last_is_torn ? last - 1 : last, last_is_torn};
  std::vector<Member*> incomplete;
  for (const MemberLog& log : logs) {
    const bool is_damaged = lacks(log, verdict.last_to_redo);
    if (is_damaged) verdict.damaged.push_back(log.member);
    if (is_damaged || log.unreadable) incomplete.push_back(log.member);
  }
  // A commit reaches a data member and every parity, so any k whole logs would show it. With fewer,
  // a read error may hide one that nobody else has.
  if (!can_spare(incomplete, label)) verdict.damaged = std::move(incomplete);
  return verdict;
}

// Drops the members with damaged logs. If the array cannot do without them, they stay as they are,
// since a part of a log would put old values in place of flushed ones.
Task<Errno> drop_damaged_logs(const std::vector<Member*>& damaged, Metadata& metadata, bool force) {
  if (damaged.empty()) co_return 0;
  Ledger& ledger = metadata.ledger;
  const Label& label = ledger.label();
  if (can_spare(damaged, label)) {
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

Overlay overlay_of(const MemberLog& log, uint64_t last_sequence) {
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

// Writes only each block's last value. Were it to go through the older ones, a second power cut
// would leave md, which knows no log, with those in place of flushed data.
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
  // What a killed daemon left in the disks' caches is about to be relied on.
  Errno error = 0;
  if (!in_memory) error = co_await flusher.flush();
  if (error == 0) error = co_await ledger.commit();
  if (error != 0) co_return error;

  const std::shared_ptr<const Roster> roster = metadata.members.roster();
  std::vector<MemberLog> logs;
  for (const auto& member : roster->members()) logs.push_back({member.get()});
  TaskGroup group;
  for (MemberLog& log : logs) group.spawn(scan(log, ledger.label()));
  co_await group.join();
  error = co_await ledger.commit_failures();
  if (error != 0) co_return error;
  std::erase_if(logs, [](const MemberLog& log) { return log.member->has_failed(); });

  const Verdict verdict = judge(logs, ledger.label());
  error = co_await drop_damaged_logs(verdict.damaged, metadata, force);
  if (error != 0) co_return error;
  if (verdict.last_is_torn)
    log::info("{}: discarding the last commit, which is torn", ledger.name());
  if (verdict.last_to_redo > 0) {
    log::info("{}: redoing {} commits from the log", ledger.label().name, verdict.last_to_redo);
  }
  for (const MemberLog& log : logs) {
    if (std::ranges::count(verdict.damaged, log.member) > 0) continue;
    Overlay overlay = overlay_of(log, verdict.last_to_redo);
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
