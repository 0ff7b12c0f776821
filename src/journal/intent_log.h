// The log behind `flush = "log"`. It makes cached writes durable as they are, with no read, no
// parity and one trip: as *intents*, on enough members that any k have a copy. The writes stay in
// the cache, and take the ordinary way later. After a cut they are replayed through it.
//
//   - Intents have consecutive serials, and records are written one at a time.
//   - Once a slice's intents are *done*, which means safe in the journal, the next record says so.
//     No flush ends before that, so no replay overwrites anything newer that was flushed.
//   - The log is *open* from its first record until it has been drained. md, which would miss the
//     intents, is locked out for that long.
//
// Any executor may use it.
#pragma once

#include <deque>
#include <functional>
#include <span>

#include "format/intent_record.h"
#include "journal/journal.h"

namespace gfraid {

class IntentLog {
 public:
  // Writes back every slice that has intents. That must never wait for this log.
  using WriteBack = std::function<Task<>()>;

  // How much of a log's room to set aside for intents, or zero if there is too little.
  static uint64_t share_of(uint64_t log_bytes);

  IntentLog(const MemberSet& members, Ledger& ledger, Journal& journal, Host& host,
            WriteBack write_back);

  // Queues a copy of `bytes`, and returns its serial.
  uint64_t add_write(uint64_t volume_offset, std::span<const std::byte> bytes);
  // The slice that holds `volume_offset` needs none of its intents up to that serial any more.
  void add_done(uint64_t volume_offset, uint64_t serial);
  // Whether so much is queued that the caller should sync() before it adds more.
  bool is_backed_up() const { return queued_bytes_ >= kMaxIntentRecordBytes; }

  // Makes durable all that is queued, and every write that has reached the members.
  Task<Errno> sync();

  // Puts every intent in its place, durably, and lets md in. The log stays closed while the permit
  // is held. If that fails, the array has halted.
  Task<Permit> close();

  // On the home executor only:

  // Starts to close the log, if it has had no record since the last call.
  void close_if_idle();
  // Waits for all that runs in the background.
  Task<> drain() { return background_.join(); }

 private:
  uint64_t add(Intent intent);
  void skip_needless_news();
  Task<Errno> open();
  Task<Errno> write_record();
  IntentRecord take_record();
  RecycledVector<Member*> choose_holders(const Roster& roster);
  Task<Errno> make_room(std::span<Member* const> holders, uint64_t bytes);
  Task<> start_retiring();
  Task<Errno> retire_old_epochs();

  const MemberSet& members_;
  Ledger& ledger_;
  Journal& journal_;
  Host& host_;
  const WriteBack write_back_;

  BriefMutex mutex_;  // Guards the next four.
  std::deque<Intent> queue_;
  std::atomic<uint64_t> last_serial_ = 0;  // The two counts may be read without the lock.
  std::atomic<uint64_t> queued_bytes_ = 0;
  LogSpace space_;

  Semaphore writing_;  // Held to write a record, and to open or close the log.
  std::atomic<bool> is_open_ = false;
  std::atomic<uint64_t> durable_through_ = 0;  // A serial.
  size_t next_holder_ = 0;

  Semaphore retiring_;
  uint64_t serial_at_last_look_ = 0;
  TaskGroup background_;
};

}  // namespace gfraid
