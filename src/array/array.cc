#include "array/array.h"

#include <algorithm>
#include <exception>

#include "array/array_volume.h"
#include "array/background_work.h"
#include "array/checksum_switch.h"
#include "array/membership.h"
#include "array/read_repair.h"
#include "array/watchdog.h"
#include "base/log.h"
#include "journal/intent_recovery.h"
#include "journal/recovery.h"

namespace gfraid {
namespace {

constexpr int kTicksBetweenSweeps = 2;
// A sweep stops the members for a few label rounds, so it is rarer while clients are writing.
constexpr int kTicksBetweenBusySweeps = 30;
// Writes that the intent log holds are safe, so while more keep coming they gather for longer.
constexpr int kTicksBetweenDrains = 8;

class Engine final : public Array {
 public:
  Engine(const Assembly& assembly, const Platform& platform, const ArrayOptions& options)
      : options_(options),
        md_has_written_(assembly.md_has_written),
        notes_(assembly.notes),
        stale_slices_(assembly.stale_slices),
        metadata_(assembly, *platform.host, options.read_only, options.timing, WhenOverdue::report,
                  platform.plan.sum_pages),
        handover_(platform.pool->preface(), assembly.label.array_uuid, platform.plan.shards,
                  platform.plan.cache_buffers),
        journal_(metadata_, platform.shards),
        corruption_log_(*platform.host, assembly.label.name),
        volume_(platform, options, metadata_, journal_, allocator_, intents_, handover_,
                corruption_log_),
        membership_(metadata_, journal_, intents_),
        restriper_(metadata_, allocator_, journal_, intents_, volume_, platform.plan),
        reshaper_(metadata_, allocator_, journal_, intents_, volume_, membership_, platform.plan),
        background_work_(metadata_, allocator_, journal_, volume_, membership_, restriper_,
                         reshaper_, platform, options) {
    members_.report_failures_to(std::bind_front(&Handover::note_failure, &handover_));
    for (const OpenedMember& opened : assembly.opened) {
      if (!opened.has_marker) unmarked_.push_back(opened.uuid);
    }
  }

  // `inheritance` may be null.
  Task<> start(std::vector<OpenedMember> returning, bool force, Inheritance* inheritance) {
    for (const std::string& note : notes_) log::warning("{}: {}", ledger_.name(), note);
    if (md_has_written_) {
      log::warning("{}: md has written to it since gfraid last did", ledger_.name());
    }
    watching_.spawn(watchdog_.run());
    std::exception_ptr refusal;
    handover_.forward_failures_to(inheritance);
    try {
      co_await recover_and_readmit(std::move(returning), force, inheritance);
    } catch (const Error&) {
      refusal = std::current_exception();
    }
    handover_.forward_failures_to(nullptr);
    if (refusal) {
      co_await drain();
      co_await stop_watching();
      std::rethrow_exception(refusal);
    }
    background_.spawn(run_ticks());
    background_.spawn(background_work_.run());
    background_.spawn(read_repair_.run());
  }

  Task<Errno> stop() override {
    GFRAID_CHECK_ON(ledger_.home());
    GFRAID_CHECK(!stopping_);
    stopping_ = true;
    tick_wanted_.notify_all();
    background_work_.stop();
    read_repair_.stop();
    const Errno error = co_await leave_clean();
    stopped_ = co_await failing_.acquire(failing_.capacity());
    co_await stop_watching();
    co_return error;
  }

  Volume& volume() override { return volume_; }

  Label label() const override {
    Label label = *ledger_.committed();
    label.lost_bytes = metadata_.lost.snapshot();
    label.doubts = metadata_.doubts.copy();
    return label;
  }

  // Shows an improvement only once it is durable, but a failure at once.
  ArrayStatus status() const override {
    Label label = this->label();
    int hung = 0;
    for (MemberRecord& record : label.members) {
      if (record.is_live()) update_health(record);
      if (record.state != MemberState::active || record.is_failing) continue;
      if (!members_.find(record.uuid)->health().can_be_relied_on()) ++hung;
    }
    label.has_unsynced_space = metadata_.space.has_unsynced();

    ArrayStatus status = status_of(label, metadata_.regions.regions_to_resync() == 0, hung);
    // A member whose activation is still being committed may already be keeping the array alive.
    if (status.state == ArrayState::failed &&
        ledger_.count_working_members() >= label.geometry.data_members) {
      status.state = ArrayState::degraded;
    }
    if (members_.has_halted()) status.state = ArrayState::failed;
    for (MemberStatus& member : status.members) {
      member.disk = members_.last_seen(member.record.uuid);
      const std::shared_ptr<Member> open = members_.find(member.record.uuid);
      if (!open) continue;
      member.disk.size_bytes = open->size_bytes();
      member.path = open->path();
      member.condition = open->health().condition();
      member.counts = open->counts();
    }
    status.used_bytes =
        metadata_.space.count_data_bytes(ledger_.label().placement(), ArrayVolume::kEverySlice);
    if (const SumTable* table = metadata_.checksums.table(); table != nullptr && status.checksums) {
      status.checksums->covered_bytes = metadata_.checksums.covered_bytes();
      status.checksums->path = table->shares().path();
      status.checksums->problem = table->shares().problem();
    }
    status.stall = watchdog_.stall();
    status.read_only = options_.read_only;
    status.flush = volume_.flush_mode();
    status.md_has_written = md_has_written_;
    status.task = background_work_.status();
    status.is_paused = background_work_.holds_up_repairs();
    status.last_saved_block = corruption_log_.last_saved_block();
    status.notes = notes_;
    if (!ledger_.mark_problem().empty()) status.notes.push_back(ledger_.mark_problem());
    if (!background_work_.trouble().empty()) status.notes.push_back(background_work_.trouble());
    if (const std::string why = corruption_log_.why_not_saved(); !why.empty()) {
      status.notes.push_back("a block was healed, but its old bytes were not saved: " + why);
    }
    status.client_bytes_written = volume_.bytes_written();
    status.member_bytes_written = members_.bytes_written();
    return status;
  }

  Task<> fail(Uuid member, bool force) override {
    const std::optional<Permit> running = failing_.try_acquire();
    if (!running) throw Error("{} is stopping; try again once it has stopped", ledger_.name());
    co_await sweep_before_a_departure();
    co_await then_wake(membership_.fail(member, force));
    if (!stopping_) co_await then_wake(membership_.use_spares());
  }
  Task<> clear(std::optional<Uuid> member) override { return membership_.clear(member); }
  Task<> remove(Uuid member) override { return membership_.remove(member); }
  void require_fit(const DiskInfo& disk) const override { membership_.require_fit(disk); }
  void require_room_for(size_t newcomers) const override {
    membership_.require_room_for(newcomers);
  }
  void require_replaceable(const Uuid& member) const override {
    membership_.require_replaceable(member);
  }
  void require_room_for_parity() const override { membership_.require_room_for_parity(); }

  Task<std::vector<Uuid>> add(std::vector<DeviceMetadata> devices) override {
    const Permit no_pass = co_await background_work_.interrupt();
    std::vector<Uuid> added;
    for (DeviceMetadata& device : devices) {
      const Uuid uuid = co_await then_wake(membership_.add(std::move(device)));
      added.push_back(uuid);
    }
    co_return added;
  }

  Task<bool> take_back(DeviceMetadata device) override {
    const Permit no_pass = co_await background_work_.interrupt();
    co_return co_await then_wake(membership_.take_back(std::move(device)));
  }

  Task<> rename(std::string name) override {
    const Permit turn = co_await membership_.begin_command();
    const LabelEdit edit = edit::Rename{name};
    co_await ledger_.commit_or_throw(edit);
  }

  Task<Uuid> replace(Uuid member, DeviceMetadata device) override {
    return then_wake(membership_.replace(member, std::move(device)));
  }

  Task<Uuid> add_parity(DeviceMetadata device) override {
    return then_wake(membership_.add_parity(std::move(device)));
  }

  ReshapeForecast forecast(const std::vector<DiskInfo>& devices,
                           std::optional<Layout> layout) const override {
    return reshaper_.forecast(devices, layout);
  }

  Task<std::vector<Uuid>> reshape(std::vector<DeviceMetadata> devices,
                                  std::optional<Layout> layout) override {
    const Permit no_pass = co_await background_work_.interrupt();
    co_return co_await then_wake(reshaper_.begin(std::move(devices), layout));
  }

  Task<> turn_on_checksums(std::shared_ptr<Disk> device) override {
    const Permit no_pass = co_await background_work_.interrupt();
    co_await then_wake(checksum_switch_.turn_on(std::move(device)));
  }

  Task<> turn_off_checksums() override {
    const Permit no_pass = co_await background_work_.interrupt();
    co_await then_wake(checksum_switch_.turn_off());
  }

  Task<> scrub(RepairMode mode) override {
    co_await background_work_.begin_scrub(mode);
    membership_.probe_spares();
  }

  void pause_tasks(bool paused) override { background_work_.pause(paused); }
  void limit_tasks(uint64_t bytes_per_second) override { background_work_.limit(bytes_per_second); }
  Task<> cancel_task() override { return background_work_.cancel(); }

 private:
  Task<> recover_and_readmit(std::vector<OpenedMember> returning, bool force,
                             const Inheritance* inheritance) {
    const Unrecorded unrecorded = inheritance != nullptr ? inheritance->unrecorded() : Unrecorded();
    require_start(co_await recover(metadata_, force, unrecorded));
    journal_.open();
    if (!stale_slices_.empty()) require_start(co_await confine_staleness());
    if (!options_.read_only) co_await membership_.readmit(std::move(returning));
    if (inheritance != nullptr) {
      require_start(co_await take_over(*inheritance));
    } else if (ledger_.label().intent_epoch != 0) {
      co_await replay(force);
    }
    if (options_.read_only) co_return;
    if (ledger_.label().map.id == 0) require_start(co_await create_map());
    require_start(co_await divide_log());
    membership_.report_absent_spares();
    co_await membership_.mark_spares(unmarked_);
    membership_.probe_spares();
    co_await membership_.use_spares();
  }

  // After a last resort. Unused space is in no doubt.
  Task<Errno> confine_staleness() {
    for (const Range slices : stale_slices_.ranges()) {
      for (const SpaceMap::Run run : metadata_.space.runs(slices)) {
        if (run.state == Space::used) continue;
        metadata_.doubts.erase(ledger_.label().geometry.rows_of(run.slices));
      }
    }
    return ledger_.commit();
  }

  void require_start(Errno error) const {
    if (error == 0) return;
    throw Error("too many members of {} failed as it started; check their cables and try again",
                ledger_.name());
  }

  // The writes go back into the cache. Intents are not replayed, since each is among those writes
  // or has been overtaken. But they stay until the writes are durable, in case the power fails.
  Task<Errno> take_over(const Inheritance& inheritance) {
    Errno error = co_await allocator_.claim_filled();
    if (error != 0) co_return error;
    inheritance.note_fills_claimed();
    for (const Inheritance::Write& write : inheritance.writes()) {
      if (error == 0) error = co_await volume_.replay(write.volume_offset, write.bytes);
    }
    if (ledger_.label().intent_epoch != 0 || error != 0) error = co_await close_intents();
    co_return error;
  }

  Task<> replay(bool force) {
    const IntentSink sink = [this](uint64_t offset, std::span<const std::byte> bytes) {
      return volume_.replay(offset, bytes);
    };
    volume_.drop_stuck_writes(force);
    Errno error = co_await replay_intents(metadata_, force, sink);
    if (error == 0) error = co_await close_intents();
    volume_.drop_stuck_writes(false);
    if (error != 0 && ledger_.count_working_members() >= ledger_.label().geometry.data_members) {
      throw Error(
          "the last flushed writes of {} cannot be put in place, because the blocks around them "
          "cannot be read. Bring the other members back; or read all of it with --read-only; or "
          "give up those writes with --force, then check the file system",
          ledger_.name());
    }
    require_start(error);
  }

  // For an array that is adopted, or of the first release, or that md has written to.
  Task<Errno> create_map() {
    Errno error = 0;
    if (ledger_.label().map.bytes == 0) error = co_await make_room_for_map();
    if (error != 0) co_return error;
    co_return co_await metadata_.map_store.create(metadata_.host.random() | 1);
  }

  Task<Errno> make_room_for_map() {
    const MapLayout& map = metadata_.space.layout();
    if (ledger_.label().log_bytes < kMinLogBytes + map.bytes) {
      throw Error(
          "{} has too little room before its data for a map of used space, so it can only be read; "
          "copy its data out with: gfraid dump DEVICE...",
          ledger_.name());
    }
    return journal_.rearrange(edit::MakeRoomForMap{map});
  }

  // Divides the logs' room to suit the flush mode.
  Task<Errno> divide_log() {
    const bool has_intents = volume_.flush_mode() == FlushMode::log;
    const uint64_t intent_bytes = has_intents ? IntentLog::share_of(ledger_.label().log_bytes) : 0;
    if (intent_bytes == ledger_.label().intent_bytes) co_return 0;
    const LabelEdit edit = edit::DivideLog{intent_bytes};
    co_return co_await journal_.rearrange(edit);
  }

  Task<Errno> close_intents() {
    const Errno error = co_await volume_.flush_in_place();
    if (error != 0 || options_.read_only) co_return error;
    const Permit closed = co_await intents_.close();
    co_return co_await ledger_.commit_failures();
  }

  // Each of these may start work for the next.
  Task<> drain() {
    co_await intents_.drain();
    co_await volume_.drain();
    co_await journal_.drain();
    co_await metadata_.checksums.drain();
  }

  Task<Errno> leave_clean() {
    co_await background_.join();
    Errno error = co_await close_intents();
    co_await drain();
    if (error != 0 || options_.read_only) co_return error;
    co_await sweep(false);
    error = co_await ledger_.commit_new_mark();
    // With that mark, no copy of the members from before the stop takes the table for its own.
    if (error == 0) error = co_await metadata_.checksums.save_and_stamp();
    co_await metadata_.checksums.drain();
    co_return error;
  }

  // Also waits briefly for abandoned reads to end, so that the devices are free after the stop.
  Task<> stop_watching() {
    watchdog_.stop();
    co_await watching_.join();
    const Duration pause = options_.timing.tick / 64;
    const auto is_busy = [](const auto& member) { return member->counts().is_busy; };
    for (Duration waited{}; waited < options_.timing.tick; waited += pause) {
      if (std::ranges::none_of(members_.all(), is_busy)) break;
      co_await sleep_for(pause);
    }
  }

  // Whether a replaced member is still in the committed label only, and its successor has failed.
  // The slot then counts as failed.
  bool has_lost_successor(const MemberRecord& record) const {
    if (ledger_.label().find(record.uuid) != nullptr) return false;
    const MemberRecord* successor = ledger_.label().find(record.slot, MemberState::active);
    const std::shared_ptr<Member> member = successor ? members_.find(successor->uuid) : nullptr;
    return !member || member->has_failed();
  }

  void update_health(MemberRecord& record) const {
    const std::shared_ptr<Member> member = members_.find(record.uuid);
    if (!member || has_lost_successor(record)) {
      record.state = MemberState::failed;
      if (const MemberRecord* dropped = ledger_.label().find(record.uuid)) record = *dropped;
      return;
    }
    record.errors = member->errors();
    record.is_failing = member->health().condition() == Condition::failing;
    if (!member->has_failed()) return;
    record.state = MemberState::failed;
    record.failure = member->failure();
    record.failure.unix_time = metadata_.host.unix_time();
  }

  // Runs `command` and wakes the background loop, since even a command that throws may create work.
  template <class T>
  Task<T> then_wake(Task<T> command) {
    const std::unique_ptr<BackgroundWork, void (*)(BackgroundWork*)> waker(
        &background_work_, [](BackgroundWork* tasks) { tasks->wake(); });
    co_return co_await command;
  }

  Task<> run_ticks() {
    for (int tick = 1; !stopping_; ++tick) {
      if (!wants_sweep_) co_await tick_wanted_.wait_for(options_.timing.tick);
      const bool is_asked_to_sweep = std::exchange(wants_sweep_, false);
      const bool has_news = has_new_verdict() || metadata_.doubts.has_changed();
      Task<Errno> recording = has_news ? ledger_.commit() : ledger_.commit_failures();
      const Errno error = co_await recording;
      if (error != 0 || stopping_ || options_.read_only) continue;
      co_await ledger_.retry_storing_mark();
      co_await membership_.use_spares();
      background_work_.wake();
      Task<> tidying = is_asked_to_sweep ? sweep_at_once() : tidy_up(tick);
      co_await tidying;
    }
  }

  // A member that leaves counts as out of date in every region that is marked then. That matters
  // if it was the wrong one, but is not worth a long wait.
  Task<> sweep_before_a_departure() {
    const auto is_ready = [](const auto& member) {
      return member->health().readiness() == Readiness::ready;
    };
    wants_sweep_ = members_.roster()->is_whole() && std::ranges::all_of(members_.all(), is_ready) &&
                   !options_.read_only && !members_.has_halted();
    if (!wants_sweep_) co_return;
    tick_wanted_.notify_all();
    co_await swept_.wait_for(2 * options_.timing.tick);
  }

  Task<> sweep_at_once() {
    const Gate::Ticket ticket = co_await volume_.gate().enter(Gate::kNoBytes);
    co_await volume_.write_back_idle(true);
    co_await sweep(false);
    swept_.notify_all();
  }

  Task<> tidy_up(int tick) {
    const Gate::Ticket ticket = co_await volume_.gate().enter(Gate::kNoBytes);
    const uint64_t written = volume_.bytes_written();
    const bool is_busy = std::exchange(bytes_written_at_tick_, written) != written;
    co_await volume_.write_back_idle(!is_busy || tick % kTicksBetweenDrains == 0);
    if (tick % kTicksBetweenSweeps != 0) co_return;
    intents_.close_if_idle();
    // Regions that skipped the log are at risk until they are swept.
    if (is_busy && options_.consistency == Consistency::strict &&
        tick % kTicksBetweenBusySweeps != 0) {
      co_return metadata_.regions.begin_sweep();
    }
    co_await sweep(true);
  }

  bool has_new_verdict() const {
    return std::ranges::any_of(ledger_.committed()->members, [this](const MemberRecord& record) {
      const std::shared_ptr<Member> member = members_.find(record.uuid);
      return record.is_live() && !record.is_failing && member && member->health().is_worn();
    });
  }

  // Makes fills durable, checkpoints the log, and clears the dirty bits of the regions that are no
  // longer being written.
  Task<> sweep(bool lazy) {
    const auto someone_is_away = [this] {
      const Label& label = ledger_.label();
      return label.active_slots() < label.geometry.slots() ||
             std::ranges::count(label.members, Uninitialized::written_regions,
                                &MemberRecord::uninitialized) > 0;
    };
    Errno error = co_await allocator_.claim_filled();
    if (error == 0) error = co_await allocator_.save_map(lazy);
    DirtyMap& regions = metadata_.regions;
    const bool has_marks = regions.needs_sweep(someone_is_away());
    if (has_marks) regions.begin_sweep();
    if (error == 0) error = co_await metadata_.checksums.save();  // Rule 27.
    if (error != 0 || !has_marks) co_return;
    error = co_await journal_.checkpoint();
    if (error == 0 && regions.finish_sweep(someone_is_away(), lazy)) co_await ledger_.commit();
  }

  const ArrayOptions options_;
  const bool md_has_written_;
  const std::vector<std::string> notes_;
  const RangeSet stale_slices_;
  Metadata metadata_;
  MemberSet& members_ = metadata_.members;
  Ledger& ledger_ = metadata_.ledger;
  Handover handover_;
  Journal journal_;
  Allocator allocator_{metadata_, journal_, handover_};
  IntentLog intents_{members_, ledger_, journal_, metadata_.host,
                     [this] { return volume_.write_back_intents(); }};
  CorruptionLog corruption_log_;
  ArrayVolume volume_;
  Membership membership_;
  Restriper restriper_;
  Reshaper reshaper_;
  BackgroundWork background_work_;
  ChecksumSwitch checksum_switch_{metadata_, journal_, intents_, volume_};
  ReadRepair read_repair_{members_, volume_};
  Watchdog watchdog_{members_, ledger_, metadata_.host};

  TaskGroup background_;
  TaskGroup watching_;              // From before the first member I/O until after the last.
  Semaphore failing_{kMaxMembers};  // A unit for each fail() that is under way.
  Signal tick_wanted_;
  Signal swept_;
  bool wants_sweep_ = false;
  std::vector<Uuid> unmarked_;  // As they were found.
  uint64_t bytes_written_at_tick_ = 0;
  bool stopping_ = false;
  Permit stopped_;
};

}  // namespace

Task<std::unique_ptr<Array>> Array::open(Assembly assembly, Platform platform,
                                         ArrayOptions options) {
  GFRAID_CHECK_ON(*platform.shards.front());
  assembly.require_enough_members();
  std::optional<Inheritance> inheritance;
  if (platform.inherited) {
    if (assembly.md_has_written) throw WritesLost("md has written to the members meanwhile");
    GFRAID_CHECK(!options.read_only && !assembly.force);
    inheritance.emplace(*platform.inherited, assembly.label);
  }
  auto engine = std::make_unique<Engine>(assembly, platform, options);
  std::vector<OpenedMember> returning = std::move(assembly.returning);
  const bool force = std::exchange(assembly, {}).force;
  co_await engine->start(std::move(returning), force, inheritance ? &*inheritance : nullptr);
  co_return engine;
}

}  // namespace gfraid
