#include "journal/intent_recovery.h"

#include <algorithm>
#include <map>

#include "base/log.h"
#include "base/signal.h"
#include "format/intent_record.h"

namespace gfraid {
namespace {

// The logs may hold more than fits into memory, so they are read twice: to index them, and to
// replay them.
class IntentReplay {
 public:
  IntentReplay(const Label& label, const Roster& roster) : label_(label), roster_(roster) {}

  Task<> index() {
    TaskGroup scans;
    for (const auto& member : roster_.members()) scans.spawn(index(*member));
    co_await scans.join();
  }

  // Any k logs have every record between them, and serials have no gaps.
  bool is_complete() const {
    const auto has_gap = [](const auto& entry, const auto& next) {
      return entry.first + entry.second.count != next.first;
    };
    return whole_logs_ >= label_.geometry.data_members &&
           std::ranges::adjacent_find(records_, has_gap) == records_.end() && !has_lost_record_;
  }

  Task<Errno> replay(const IntentSink& sink) {
    for (const auto& entry : records_) {
      const std::optional<IntentRecord> record = co_await read_any_copy(entry.second);
      has_lost_record_ |= !record;
      for (size_t i = 0; record && i < record->intents.size(); ++i) {
        const Intent& intent = record->intents[i];
        if (!intent.is_write() || entry.first + i <= done_through(intent)) continue;
        const Errno error = co_await sink(intent.volume_offset, intent.bytes);
        if (error != 0) co_return error;
        ++replayed_writes_;
      }
    }
    co_return 0;
  }

  uint64_t replayed_writes() const { return replayed_writes_; }

 private:
  struct Copy {
    Member* member;
    uint64_t disk_offset;
  };
  struct IndexedRecord {
    uint64_t count = 0;
    std::vector<Copy> copies;
  };

  uint64_t& done_through(const Intent& intent) {
    return done_through_[placement_.locate(intent.volume_offset).slice];
  }

  Task<> index(Member& member) {
    const LogArea area = label_.intent_area();
    Errno error = 0;
    bool has_records = false;
    for (uint64_t half = 0; half < area.halves(); ++half) {
      const uint64_t end = area.offset_of_half(half + 1);
      for (Copy copy{&member, area.offset_of_half(half)}; copy.disk_offset < end;) {
        const std::optional<IntentRecord> record = co_await read(copy, error);
        if (!record) break;
        add_to_index(*record, copy);
        has_records = true;
        copy.disk_offset += record->logged_bytes();
      }
    }
    // A member that has records, and was dropped only by a start, was active until the cut.
    const bool was_only_absent = label_.find(member.uuid())->failure.cause == FailureCause::absent;
    if (error == 0 && (member.is_active() || (has_records && was_only_absent))) ++whole_logs_;
  }

  void add_to_index(const IntentRecord& record, Copy copy) {
    IndexedRecord& indexed = records_[record.first_serial];
    indexed.count = record.intents.size();
    indexed.copies.push_back(copy);
    for (const Intent& intent : record.intents) {
      done_through(intent) = std::max(done_through(intent), intent.done_through);
    }
  }

  // Sets `error` if a read fails, and else leaves it as it is.
  Task<std::optional<IntentRecord>> read(Copy copy, Errno& error) const {
    Blocks blocks(kBlockBytes);
    Errno result = co_await copy.member->read_log(blocks, copy.disk_offset);
    const size_t size = result == 0 ? intent_record_size(blocks.bytes()).value_or(0) : 0;
    if (size > kBlockBytes && copy.disk_offset + size <= label_.intent_area().end()) {
      blocks = Blocks(size);
      result = co_await copy.member->read_log(blocks, copy.disk_offset);
    }
    if (result != 0) {
      error = result;
      co_return std::nullopt;
    }
    std::optional<IntentRecord> record =
        decode_intent_record(blocks.bytes(), placement_.old_geometry());
    if (record && record->epoch - label_.intent_epoch > 1) record.reset();
    co_return record;
  }

  Task<std::optional<IntentRecord>> read_any_copy(const IndexedRecord& indexed) const {
    for (const Copy copy : indexed.copies) {
      Errno error = 0;
      std::optional<IntentRecord> record = co_await read(copy, error);
      if (record) co_return record;
    }
    co_return std::nullopt;
  }

  const Label& label_;
  const Placement placement_ = label_.placement();
  const Roster& roster_;
  std::map<uint64_t, IndexedRecord> records_;  // By first serial.
  std::map<uint64_t, uint64_t> done_through_;  // By slice.
  int whole_logs_ = 0;
  bool has_lost_record_ = false;
  uint64_t replayed_writes_ = 0;
};

void require_complete(const IntentReplay& replay, const Metadata& metadata, bool force) {
  if (replay.is_complete() || force || metadata.members.has_halted()) return;
  throw Error(
      "the intent log of {} is damaged, and no member can be spared. Writes that were flushed in "
      "its last seconds may be lost. Bring the other members back; or accept that with --force, "
      "then check the file system",
      metadata.ledger.name());
}

}  // namespace

Task<Errno> replay_intents(Metadata& metadata, bool force, IntentSink sink) {
  const std::shared_ptr<const Label> label = metadata.ledger.committed();
  GFRAID_CHECK(label->intent_epoch != 0);
  const std::shared_ptr<const Roster> roster = metadata.members.roster();
  IntentReplay replay(*label, *roster);
  co_await replay.index();
  Errno error = co_await metadata.ledger.commit_failures();
  if (error != 0) co_return error;
  require_complete(replay, metadata, force);
  error = co_await replay.replay(sink);
  if (error == 0) error = co_await metadata.ledger.commit_failures();
  if (error != 0) co_return error;
  require_complete(replay, metadata, force);
  if (!replay.is_complete()) log::error("{}: going on with a damaged intent log", label->name);
  if (replay.replayed_writes() > 0) {
    log::info("{}: replaying {} writes from the intent log", label->name, replay.replayed_writes());
  }
  co_return 0;
}

}  // namespace gfraid
