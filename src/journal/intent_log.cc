#include "journal/intent_log.h"

#include <algorithm>
#include <mutex>

namespace gfraid {

uint64_t IntentLog::share_of(uint64_t log_bytes) {
  if (log_bytes < 2 * kMinLogBytes) return 0;
  return std::max(round_down(log_bytes / 4, kBlockBytes), kMinLogBytes);
}

IntentLog::IntentLog(const MemberSet& members, Ledger& ledger, Journal& journal, Host& host,
                     WriteBack write_back)
    : members_(members),
      ledger_(ledger),
      journal_(journal),
      host_(host),
      write_back_(std::move(write_back)) {}

uint64_t IntentLog::add_write(uint64_t volume_offset, std::span<const std::byte> bytes) {
  return add({volume_offset, 0, {bytes.data(), bytes.data() + bytes.size()}});
}

void IntentLog::add_done(uint64_t volume_offset, uint64_t serial) { add({volume_offset, serial}); }

uint64_t IntentLog::add(Intent intent) {
  const std::lock_guard lock(mutex_);
  queued_bytes_ += intent.logged_bytes();
  queue_.push_back(std::move(intent));
  return ++last_serial_;
}

// While md is locked out, a logged write is safe as it is. Otherwise md must find it in place.
Task<Errno> IntentLog::sync() {
  const uint64_t serial = last_serial_;
  Errno error = 0;
  if (durable_through_ < serial) {
    const Permit turn = co_await writing_.acquire();
    if (!is_open_) skip_needless_news();
    while (error == 0 && durable_through_ < serial) error = co_await write_record();
  }
  if (error != 0) co_return error;
  if (!is_open_) co_return co_await journal_.flush();
  error = co_await journal_.flush_unlogged();
  if (error != 0) co_return error;
  co_return co_await ledger_.commit_failures();
}

// A closed log holds no write, so it need not be opened only to say that some are done.
void IntentLog::skip_needless_news() {
  const std::lock_guard lock(mutex_);
  if (members_.has_halted()) return;
  for (; !queue_.empty() && !queue_.front().is_write(); queue_.pop_front()) {
    queued_bytes_ -= queue_.front().logged_bytes();
    ++durable_through_;
  }
}

Task<Errno> IntentLog::open() {
  const uint64_t epoch = host_.random() / 2 + 1;  // Neither it nor its successors are zero.
  const LabelEdit edit = edit::SetIntentEpoch{epoch};
  const Errno error = co_await ledger_.commit(edit);
  if (error != 0) co_return error;
  const std::lock_guard lock(mutex_);
  space_ = LogSpace(ledger_.committed()->intent_area(), epoch);
  is_open_ = true;
  co_return 0;
}

// A holder that fails needs no stand-in: once it is dropped, the array needs one copy fewer.
Task<Errno> IntentLog::write_record() {
  Errno error = co_await ledger_.commit_failures();
  if (error == 0 && !is_open_) error = co_await open();
  if (error != 0) co_return error;

  IntentRecord record = take_record();
  const Blocks bytes(record.logged_bytes());
  const std::shared_ptr<const Roster> roster = members_.roster();
  const RecycledVector<Member*> holders = choose_holders(*roster);
  error = co_await make_room(holders, bytes.bytes().size());
  if (error != 0) co_return error;

  RecycledVector<uint64_t> offsets;
  {
    const std::lock_guard lock(mutex_);
    record.epoch = space_.epoch();
    for (Member* holder : holders) {
      offsets.push_back(space_.take(holder->number(), bytes.bytes().size()));
    }
  }
  GFRAID_CHECK(ledger_.committed()->would_mislead_md());  // Rule 20.
  encode_intent_record(record, bytes.bytes());
  TaskGroup writes;
  for (size_t i = 0; i < holders.size(); ++i) {
    writes.spawn(
        holders[i]->write_metadata(DiskIo(DiskIo::Operation::durable_write, offsets[i], bytes)));
  }
  co_await writes.join();
  error = co_await ledger_.commit_failures();
  if (error == 0) durable_through_ += record.intents.size();
  co_return error;
}

IntentRecord IntentLog::take_record() {
  const std::lock_guard lock(mutex_);
  IntentRecord record{.first_serial = durable_through_ + 1};
  GFRAID_CHECK(durable_through_ + queue_.size() == last_serial_);
  uint64_t room = std::min(space_.half_bytes(), kMaxIntentRecordBytes) - IntentRecord::kHeaderBytes;
  for (; !queue_.empty() && queue_.front().logged_bytes() <= room; queue_.pop_front()) {
    room -= queue_.front().logged_bytes();
    queued_bytes_ -= queue_.front().logged_bytes();
    record.intents.push_back(std::move(queue_.front()));
  }
  GFRAID_CHECK(!record.intents.empty());
  return record;
}

// The active members take turns, which spreads the wear, and spares a spinning disk the wait for a
// whole revolution. Sick ones come last. With no parity to spare there is still a second copy,
// since rot in the only one could not be told from the log's end.
RecycledVector<Member*> IntentLog::choose_holders(const Roster& roster) {
  RecycledVector<Member*> prompt;
  RecycledVector<Member*> sick;
  for (const auto& member : roster.members()) {
    if (!member->is_active()) continue;
    (member->health().readiness() == Readiness::ready ? prompt : sick).push_back(member.get());
  }
  if (!prompt.empty()) {
    std::ranges::rotate(prompt, prompt.begin() + static_cast<int>(next_holder_ % prompt.size()));
  }
  RecycledVector<Member*> holders = std::move(prompt);
  holders.insert(holders.end(), sick.begin(), sick.end());
  const int active = static_cast<int>(holders.size());
  const int copies = std::max(active - roster.geometry().data_members + 1, 2);
  holders.resize(std::min(copies, active));
  next_holder_ += holders.size();
  return holders;
}

Task<Errno> IntentLog::make_room(std::span<Member* const> holders, uint64_t bytes) {
  bool is_free = false;
  {
    const std::lock_guard lock(mutex_);
    const auto has_room = [&](Member* holder) { return space_.room(holder->number()) >= bytes; };
    if (std::ranges::all_of(holders, has_room)) co_return 0;
    space_.turn();
    is_free = space_.is_free();
  }
  if (!is_free) co_return co_await retire_old_epochs();
  co_await on(ledger_.home(), start_retiring());
  co_return 0;
}

Task<> IntentLog::start_retiring() {
  background_.spawn(ignoring_result(retire_old_epochs()));
  co_return;
}

Task<Errno> IntentLog::retire_old_epochs() {
  const Permit turn = co_await retiring_.acquire();
  uint64_t epoch = 0;
  {
    const std::lock_guard lock(mutex_);
    if (!space_.has_old_epochs()) co_return 0;
    epoch = space_.epoch();
  }
  co_await write_back_();  // Rule 21.
  const LabelEdit edit = edit::SetIntentEpoch{epoch};
  const Errno error = co_await ledger_.commit(edit);
  const std::lock_guard lock(mutex_);
  if (error == 0) space_.retire_before(epoch);
  co_return error;
}

// Most of the intents are written back first, while flushes can still go on.
Task<Permit> IntentLog::close() {
  if (is_open_) co_await write_back_();
  Permit turn = co_await writing_.acquire();
  const Permit no_retiring = co_await retiring_.acquire();
  if (ledger_.committed()->intent_epoch == 0) co_return turn;
  is_open_ = false;
  co_await write_back_();
  const Errno error = co_await journal_.flush();
  const LabelEdit edit = edit::SetIntentEpoch{0};
  if (error == 0) co_await ledger_.commit(edit);
  const std::lock_guard lock(mutex_);
  space_ = {};
  co_return turn;
}

void IntentLog::close_if_idle() {
  GFRAID_CHECK_ON(ledger_.home());
  const uint64_t serial = durable_through_;
  const bool is_idle = std::exchange(serial_at_last_look_, serial) == serial;
  if (is_open_ && is_idle && background_.running() == 0) {
    background_.spawn(ignoring_result(close()));
  }
}

}  // namespace gfraid
