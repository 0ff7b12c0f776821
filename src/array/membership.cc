#include "array/membership.h"

#include <algorithm>
#include <exception>

#include "array/repair_order.h"
#include "assembly/create.h"
#include "base/log.h"
#include "base/signal.h"

namespace gfraid {

Membership::Membership(Metadata& metadata, Journal& journal, IntentLog& intents)
    : host_(metadata.host),
      members_(metadata.members),
      regions_(metadata.regions),
      doubts_(metadata.doubts),
      space_(metadata.space),
      map_store_(metadata.map_store),
      checksums_(metadata.checksums),
      ledger_(metadata.ledger),
      journal_(journal),
      intents_(intents),
      deadline_(members_.timing().io_deadline) {}

Task<> Membership::readmit(std::vector<OpenedMember> returning) {
  const Permit turn = co_await changing_.acquire();
  for (const OpenedMember& opened : returning) {
    if (!may_return_unasked(known(opened.uuid))) continue;
    try {
      co_await rejoin(opened, true);
    } catch (const Error& error) {
      log::warning("{}: {}", ledger_.name(), error.what());
    }
  }
}

Task<bool> Membership::take_back(DeviceMetadata device) {
  const Permit turn = co_await begin_command();
  const MemberRecord* former = former_record_of(device);
  if (former == nullptr || members_.find(former->uuid) ||
      device.disk->info().size_bytes < former->data_offset + label().member_data_bytes()) {
    co_return false;
  }
  const OpenedMember opened = device.as_member(former->uuid);
  if (former->state == MemberState::spare) {
    members_.attach(*former, opened);
    co_await assign_spares();
    co_return true;
  }
  if (!may_return_unasked(*former) ||
      !is_unchanged_since_it_left(label(), *former, device.copy->label)) {
    co_return false;
  }
  co_await rejoin(opened, true);
  co_return true;
}

Task<> Membership::use_spares() {
  const std::optional<Permit> turn = changing_.try_acquire();
  if (turn) co_await assign_spares();
}

Task<> Membership::assign_spares() {
  if (count_reliable_slots() < label().geometry.data_members) {
    last_stall_ = Executor::current().now();
  }
  for (const auto is_needy : {&Membership::is_vacant, &Membership::wants_successor}) {
    for (int slot = 0; slot < label().geometry.slots(); ++slot) {
      while (!members_.spares().empty() && (this->*is_needy)(slot)) {
        const bool had_spare = co_await assign_spare(slot);
        if (!had_spare) co_return;
      }
    }
  }
}

// Returns false if there is no usable spare to try.
Task<bool> Membership::assign_spare(int slot) {
  const auto spare = std::ranges::find_if(members_.spares(), [](const MemberSet::Entry& entry) {
    return !entry.member->has_failed() && entry.member->health().readiness() == Readiness::ready;
  });
  if (spare == members_.spares().end() || members_.has_halted()) co_return false;
  const OpenedMember opened = spare->as_member();
  members_.detach(opened.uuid);
  MemberRecord record = known(opened.uuid);
  record.slot = slot;
  record.scope = scope_of_new_member(slot);
  try {
    co_await join(record, opened, record.uuid);
  } catch (const Error& error) {
    log::warning("{}: {}", ledger_.name(), error.what());
  }
  co_return true;
}

void Membership::report_absent_spares() const {
  for (const MemberRecord& record : label().members) {
    if (record.state != MemberState::spare || members_.find(record.uuid)) continue;
    host_.announce({Event::Kind::spare_missing,
                    fmt::format("{0}: the spare {1} was not found; see: gfraid status {0}",
                                ledger_.name(), record.uuid.to_string())});
  }
}

Task<> Membership::mark_spares(std::span<const Uuid> members) {
  const std::vector<MemberSet::Entry> spares = members_.spares();
  TaskGroup writes;
  for (const MemberSet::Entry& spare : spares) {
    Member& member = *spare.member;
    if (std::ranges::count(members, member.uuid()) == 0) continue;
    const MdSuperblock marker =
        MdSuperblock::marker(label(), known(member.uuid()), member.size_bytes());
    writes.spawn(member.write_metadata(
        DiskIo(DiskIo::Operation::durable_write, kMdSuperblockOffset, Blocks(marker.bytes()))));
  }
  co_await writes.join();
}

void Membership::probe_spares() const {
  for (const MemberSet::Entry& spare : members_.spares()) spare.member->probe();
}

Task<Errno> Membership::activate(std::shared_ptr<Member> member) {
  // Rule 22: the intents have too few copies for an array with one more active member. They are
  // drained once beforehand, so that commands do not wait for write-backs that are stuck.
  co_await ignoring_result(intents_.close());
  const Permit turn = co_await changing_.acquire();
  Permit no_intents = co_await intents_.close();
  co_await map_store_.save_all();  // Rule 26.
  if (checksums_.table() != nullptr) {
    co_await journal_.checkpoint();  // Rule 27: the log may have commits from before it joined.
    co_await checksums_.save_and_stamp();
  }
  if (members_.has_halted()) co_return EIO;
  if (member->has_failed()) co_return 0;
  const MemberRecord* predecessor = label().find(member->slot(), MemberState::active);
  const std::shared_ptr<Member> replaced = predecessor ? members_.find(predecessor->uuid) : nullptr;
  const Errno error = co_await ledger_.activate(*member);
  no_intents = {};
  if (error != 0 || member->has_failed()) co_return error;
  try {
    if (replaced && !replaced->health().is_silent()) {
      co_await erase_member(replaced->disk(), deadline_);
    }
  } catch (const Error& problem) {
    log::warning("{}: the replaced member keeps its old label: {}", ledger_.name(), problem.what());
  }
  host_.announce({Event::Kind::rebuild_done,
                  fmt::format("{}: {} is now in sync, in slot {}", ledger_.name(), member->path(),
                              member->slot()),
                  member->slot(), member->path()});
  co_return 0;
}

// Does not take `changing_`, since its holder may be waiting for this very member.
Task<> Membership::fail(Uuid member, bool force) {
  ledger_.require_writable();
  if (members_.has_halted()) co_await ledger_.commit_or_throw();
  const MemberRecord record = known(member);
  if (record.state == MemberState::spare) {
    throw Error("that member is a spare, which cannot be failed; remove it instead");
  }
  if (!record.is_live()) co_return;
  const bool is_needed = count_reliable_slots(member) < label().geometry.data_members ||
                         regions_.regions_to_resync() > 0;
  if (record.state == MemberState::active && is_needed && !force) {
    throw Error(
        "{} has no redundancy at present, and needs slot {}. Let it rebuild or resync first, or "
        "use --force",
        ledger_.name(), record.slot);
  }
  DoubtRecord doubts = doubts_.copy();
  doubts.rows.erase({Doubt::no_witness, record.slot});
  const int spare_blocks = label().active_slots() - label().geometry.data_members;
  if (record.state == MemberState::active && doubts.margin(spare_blocks) == 0 && !force) {
    throw Error(
        "{0} has damaged rows that cannot be rebuilt without slot {1}. Move it to another device "
        "with `gfraid replace`, or first scrub as `gfraid status {0}` advises, or use --force",
        ledger_.name(), record.slot);
  }
  co_await fail_and_wait(members_.find(member));
}

// Also waits a little for the member's last I/O to end, so that the device can be added again.
Task<> Membership::fail_and_wait(std::shared_ptr<Member> member) {
  const Duration tick = members_.timing().tick;
  const Duration longest = member->health().readiness() == Readiness::ready ? 2 * tick : tick / 2;
  member->fail(FailureCause::admin);
  const std::weak_ptr<Disk> disk = member->disk();
  member.reset();
  co_await ledger_.commit_failures();
  for (Duration waited{}; waited < longest && !disk.expired() && !members_.has_halted();
       waited += tick / 100) {
    co_await sleep_for(tick / 100);
  }
}

Task<> Membership::clear(std::optional<Uuid> member) {
  const Permit turn = co_await begin_command();
  if (member) known(*member);
  for (const auto& open : members_.all()) {
    if (!member || open->uuid() == *member) open->clear_errors();
  }
  probe_spares();
  const LabelEdit edit = edit::ClearErrors{member};
  co_await ledger_.commit_or_throw(edit);
}

Task<> Membership::remove(Uuid member) {
  const Permit turn = co_await begin_command();
  if (const MemberRecord& record = known(member); record.is_live()) {
    throw Error("the member in slot {1} is in use. Replace it, or first run: gfraid fail {0} {1}",
                ledger_.name(), record.slot);
  }
  members_.detach(member);
  co_await retire(member);
}

Task<> Membership::retire(Uuid member) { return ledger_.commit_or_throw(edit::Retire{member}); }

Task<> Membership::cancel_rebuilds() {
  const Permit turn = co_await begin_command();
  for (int slot = 0; slot < label().geometry.slots(); ++slot) {
    const MemberRecord* record = label().find(slot, MemberState::rebuilding);
    if (record == nullptr) continue;
    const Uuid uuid = record->uuid;
    co_await fail_and_wait(members_.find(uuid));
    if (!members_.has_halted()) co_await retire(uuid);
  }
  co_await ledger_.commit_or_throw();
}

Task<Uuid> Membership::add(DeviceMetadata device) {
  const Permit turn = co_await begin_command();
  const MemberRecord* former = former_record_of(device);
  if (former != nullptr && !former->is_live() &&
      device.disk->info().size_bytes >= former->data_offset + label().member_data_bytes()) {
    const bool is_unchanged = is_unchanged_since_it_left(label(), *former, device.copy->label);
    if (may_return(*former) || (is_unchanged && would_overtake(*former))) {
      const OpenedMember opened = device.as_member(former->uuid);
      co_return co_await rejoin(opened, is_unchanged);
    }
    if (is_unchanged && successor_of(*former) != nullptr &&
        slices_left(*former) < slices_left({.scope = RebuildScope::everything})) {
      throw Error(
          "slot {1} will be rebuilt sooner than {2} could catch up. Until then that may still be "
          "needed, and is left as it is; to make it a spare afterwards, run: gfraid wait {0}, and "
          "add it again",
          ledger_.name(), former->slot, device.path());
    }
  }
  const Uuid spare = co_await add_spare(std::move(device));
  co_await assign_spares();
  co_return spare;
}

Task<Uuid> Membership::add_spare(DeviceMetadata device) {
  const MemberRecord spare = co_await prepare_new_member(device);
  edit::AddSpare edit{spare};
  // If the device was a spare that went missing, its old record is now obsolete.
  const MemberRecord* former = former_record_of(device);
  if (former != nullptr && former->slot == kNoSlot && !members_.find(former->uuid)) {
    edit.replaces = former->uuid;
  }
  Task<> committing = ledger_.commit_or_throw(edit);
  co_await committing;
  co_await label_spare(spare, device.disk);
  co_return spare.uuid;
}

Task<Uuid> Membership::replace(Uuid member, DeviceMetadata device) {
  const Permit turn = co_await begin_command();
  require_replaceable(member);
  const int slot = known(member).slot;
  MemberRecord record = co_await prepare_new_member(device);
  record.slot = slot;
  record.scope = scope_of_new_member(slot);
  const OpenedMember opened{record.uuid, device.disk};
  co_await join(record, opened, record.uuid);
  co_return record.uuid;
}

Task<Uuid> Membership::add_parity(DeviceMetadata device) {
  const Permit turn = co_await begin_command();
  require_room_for_parity();
  MemberRecord record = co_await prepare_new_member(device);
  record.slot = label().geometry.slots();
  record.scope = RebuildScope::new_parity;
  const OpenedMember opened{record.uuid, device.disk};
  co_await join(record, opened, record.uuid);
  co_return record.uuid;
}

uint64_t Membership::new_member_data_offset() const {
  return std::ranges::min(label().members, {}, &MemberRecord::data_offset).data_offset;
}

void Membership::require_fit(const DiskInfo& disk) const {
  const uint64_t needed_bytes = new_member_data_offset() + label().member_bytes();
  if (disk.size_bytes < needed_bytes) {
    throw Error("{} is too small, at {} bytes; a member of {} needs at least {}", disk.path,
                disk.size_bytes, ledger_.name(), needed_bytes);
  }
  if (disk.sector_bytes > kBlockBytes) {
    throw Error("{} has sectors of {} bytes; use a device with at most 4096", disk.path,
                disk.sector_bytes);
  }
}

void Membership::require_room_for(size_t newcomers) const {
  if (label().members.size() + newcomers <= kMaxMembers) return;
  throw Error("{} has {} members, spares included, and can have {}; remove some first",
              ledger_.name(), label().members.size(), kMaxMembers);
}

void Membership::require_replaceable(const Uuid& member) const {
  const int slot = known(member).slot;
  if (slot == kNoSlot) throw Error("that member is a spare; remove it, and add the new device");
  if (label().find(slot, MemberState::rebuilding) != nullptr) {
    throw Error("slot {} is being rebuilt already; wait for that, or cancel it", slot);
  }
}

void Membership::require_room_for_parity() const {
  ledger_.require_no_reshape();
  if (label().geometry.parity_members == kMaxParityChunks) {
    throw Error("{} has {} parities, which is the most; add the device as a spare instead",
                ledger_.name(), kMaxParityChunks);
  }
  if (std::ranges::count(label().members, RebuildScope::new_parity, &MemberRecord::scope) > 0) {
    throw Error("the last parity that was added is not complete; see: gfraid status {}",
                ledger_.name());
  }
}

// Erases the device, and returns its record as a spare.
Task<MemberRecord> Membership::prepare_new_member(const DeviceMetadata& device) {
  require_fit(device.disk->info());
  const MemberRecord record{.uuid = host_.random_uuid(),
                            .number = label().unused_number(),
                            .state = MemberState::spare,
                            .scope = RebuildScope::everything,
                            .data_offset = new_member_data_offset()};
  co_await erase_member(device.disk, deadline_);
  co_return record;
}

// Writes a spare's only label, after which the disk may spin down. Retires the spare if that fails.
Task<> Membership::label_spare(MemberRecord spare, std::shared_ptr<Disk> disk) {
  std::exception_ptr failure;
  try {
    const Blocks bytes(encode_label(*ledger_.committed(), spare.uuid));
    co_await write_or_throw(disk, kLabelOffsets[0], bytes, deadline_);
    co_await write_marker(spare, disk);
    members_.attach(spare, {spare.uuid, disk, 1});
    co_return;
  } catch (const Error&) {
    failure = std::current_exception();
  }
  co_await retire(spare.uuid);
  std::rethrow_exception(failure);
}

Task<> Membership::write_marker(MemberRecord member, std::shared_ptr<Disk> disk) {
  const MdSuperblock marker = MdSuperblock::marker(label(), member, disk->info().size_bytes);
  const Blocks bytes(marker.bytes());
  co_await write_or_throw(disk, kMdSuperblockOffset, bytes, deadline_);
}

// A write to the device may still be out, and must not land once it serves another slot.
Task<> Membership::make_spare_again(Uuid successor) {
  const std::shared_ptr<Member> member = members_.find(successor);
  const Errno error = co_await ledger_.dismiss(*member);
  if (error != 0) co_await ledger_.commit_or_throw();
  const Duration pause = members_.timing().tick / 100;
  for (Duration waited{}; member->counts().is_busy && waited < deadline_; waited += pause) {
    co_await sleep_for(pause);
  }
  try {
    if (member->counts().is_busy) throw Error("it does not answer");
    const DeviceMetadata device{.disk = member->disk()};
    co_await add_spare(device);
    log::info("{}: {} is a spare again", ledger_.name(), member->path());
  } catch (const Error& problem) {
    log::warning("{}: {} is no longer a spare: {}", ledger_.name(), member->path(), problem.what());
  }
}

// Returns the member's UUID, which is a new one unless the member is `unchanged`.
Task<Uuid> Membership::rejoin(OpenedMember opened, bool unchanged) {
  // Replace the md superblock, or md would take the device for a member that it may overwrite.
  co_await write_marker(known(opened.uuid), opened.disk);
  if (const MemberRecord* successor = successor_of(known(opened.uuid))) {
    co_await make_spare_again(successor->uuid);
  }
  const Uuid old_uuid = opened.uuid;
  MemberRecord record = known(old_uuid);
  if (!unchanged) {
    // Erase the device's labels, which may look newer than the array's.
    co_await erase_member(opened.disk, deadline_);
    record.scope = scope_of_new_member(record.slot);
    // The device may have run in another half of a split array. With a new UUID, that half's labels
    // no longer claim it.
    opened.uuid = record.uuid = host_.random_uuid();
  }
  co_await join(record, opened, old_uuid);
  co_return record.uuid;
}

// Starts to rebuild onto `opened`. For `record` and `replaces`, see edit::StartRebuild.
Task<> Membership::join(MemberRecord record, OpenedMember opened, Uuid replaces) {
  GFRAID_CHECK(!changing_.try_acquire());
  // Empty the log first (Rule 11): it may name the member's number in commits that
  // the member lacks.
  Errno error = co_await journal_.checkpoint();
  const edit::StartRebuild edit{record, replaces};
  if (error == 0) error = co_await ledger_.start_rebuild(edit, opened);
  const std::string& path = opened.disk->info().path;
  if (error != 0) throw Error("{} failed while {} was joining it", ledger_.name(), path);
  if (const MemberRecord& now = known(record.uuid); !now.is_live()) {
    throw Error("{} could not join, because {}; use another device", path, now.failure.describe());
  }
  log::info("{}: rebuilding slot {} onto {}", ledger_.name(), record.slot, path);
}

Task<Permit> Membership::begin_command() {
  Permit turn = co_await changing_.acquire();
  ledger_.require_writable();
  co_await ledger_.commit_or_throw();
  co_return turn;
}

const MemberRecord& Membership::known(const Uuid& member) const {
  const MemberRecord* record = label().find(member);
  if (record != nullptr) return *record;
  throw Error("{1} is not a member of {0}; see: gfraid status {0}", ledger_.name(),
              member.to_string());
}

// Whether the slot's member is failing badly enough to be replaced by a spare. A brief outage does
// not count, nor does being the last to recover from one that stalled the array.
bool Membership::wants_successor(int slot) const {
  const MemberRecord* record = label().find(slot, MemberState::active);
  if (record == nullptr || label().find(slot, MemberState::rebuilding) != nullptr) return false;
  const Health& health = members_.find(record->uuid)->health();
  const Duration glitch = members_.timing().short_glitch();
  return health.is_worn() ||
         (health.unreadable_for() >= glitch && Executor::current().now() >= last_stall_ + glitch);
}

int Membership::count_reliable_slots(const Uuid& without) const {
  return static_cast<int>(std::ranges::count_if(label().members, [&](const MemberRecord& record) {
    if (record.state != MemberState::active || record.uuid == without) return false;
    const std::shared_ptr<Member> member = members_.find(record.uuid);
    return !member->has_failed() && member->health().can_be_relied_on();
  }));
}

const MemberRecord* Membership::former_record_of(const DeviceMetadata& device) const {
  const bool is_ours = device.copy && device.array_uuid() == label().array_uuid;
  return is_ours ? label().find(device.copy->member_uuid) : nullptr;
}

bool Membership::may_return(const MemberRecord& member) const {
  if (member.is_live() || member.slot == kNoSlot) return false;
  return label().find(member.slot, MemberState::rebuilding) == nullptr;
}

// A disk that left with errors may leave again, so it costs no spare much of its progress.
bool Membership::may_return_unasked(const MemberRecord& member) const {
  const FailureCause cause = member.failure.cause;
  if (member.state != MemberState::failed || cause == FailureCause::admin) return false;
  if (may_return(member)) return true;
  const bool was_only_away = cause == FailureCause::absent || cause == FailureCause::vanished;
  return would_overtake(member) &&
         (was_only_away || successor_of(member)->synced_slices < label().geometry.slices() / 4);
}

// The member that is being rebuilt in the place of one that has left, if the slot has no other.
const MemberRecord* Membership::successor_of(const MemberRecord& former) const {
  if (label().find(former.slot, MemberState::active) != nullptr) return nullptr;
  return label().find(former.slot, MemberState::rebuilding);
}

bool Membership::would_overtake(const MemberRecord& former) const {
  const MemberRecord* successor = successor_of(former);
  return successor != nullptr && former.scope == RebuildScope::written_regions &&
         slices_left(former) <= slices_left(*successor);
}

uint64_t Membership::slices_left(const MemberRecord& member) const {
  return slices_to_repair(member, label(), regions_, space_);
}

RebuildScope Membership::scope_of_new_member(int slot) const {
  const bool is_new_slot = std::ranges::any_of(label().members, [slot](const MemberRecord& member) {
    return member.slot == slot && member.scope == RebuildScope::new_parity;
  });
  return is_new_slot ? RebuildScope::new_parity : RebuildScope::everything;
}

}  // namespace gfraid
