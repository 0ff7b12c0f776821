// Members coming and going. Runs on the home executor, one change at a time; see Array for what
// each command does.
#pragma once

#include <optional>
#include <vector>

#include "assembly/examine.h"
#include "journal/intent_log.h"
#include "metadata/metadata.h"

namespace gfraid {

class Membership {
 public:
  Membership(Metadata& metadata, Journal& journal, IntentLog& intents);

  // Takes back the former members found at the start, unless an admin failed or removed them.
  Task<> readmit(std::vector<OpenedMember> returning);
  // Gives a spare to each slot that has no member, and then to each whose member is failing. Does
  // nothing during another change, and throws nothing.
  Task<> use_spares();
  void report_absent_spares() const;
  // Gives a marker to each of those that is a spare.
  Task<> mark_spares(std::span<const Uuid> members);
  // Starts a test read of each spare. A failure shows in the spare's health.
  void probe_spares() const;
  // Durably makes a rebuilt member active, and releases the members that it succeeds.
  Task<Errno> activate(std::shared_ptr<Member> member);

  Task<> fail(Uuid member, bool force);
  Task<> remove(Uuid member);
  Task<> clear(std::optional<Uuid> member);
  void require_fit(const DiskInfo& disk) const;
  void require_room_for(size_t newcomers) const;
  void require_replaceable(const Uuid& member) const;
  void require_room_for_parity() const;
  Task<Uuid> add(DeviceMetadata device);
  Task<bool> take_back(DeviceMetadata device);
  Task<Uuid> replace(Uuid member, DeviceMetadata device);
  Task<Uuid> add_parity(DeviceMetadata device);
  Task<> cancel_rebuilds();

  // For a reshape. Each of the first two keeps out other changes while its permit is held, and
  // add_spare() needs one. begin_command() throws Error if the array is read-only, or has halted.
  Task<Permit> begin_command();
  Semaphore::Waiter hold() { return changing_.acquire(); }
  Task<Uuid> add_spare(DeviceMetadata device);
  uint64_t new_member_data_offset() const;

 private:
  const Label& label() const { return ledger_.label(); }
  const MemberRecord& known(const Uuid& member) const;
  bool is_vacant(int slot) const { return label().is_vacant(slot); }
  bool wants_successor(int slot) const;
  int count_reliable_slots(const Uuid& without = {}) const;
  const MemberRecord* former_record_of(const DeviceMetadata& device) const;
  bool may_return(const MemberRecord& member) const;
  bool may_return_unasked(const MemberRecord& member) const;
  const MemberRecord* successor_of(const MemberRecord& former) const;
  bool would_overtake(const MemberRecord& former) const;
  uint64_t slices_left(const MemberRecord& member) const;
  Task<> make_spare_again(Uuid successor);
  Task<> write_marker(MemberRecord member, std::shared_ptr<Disk> disk);
  RebuildScope scope_of_new_member(int slot) const;
  Task<MemberRecord> prepare_new_member(const DeviceMetadata& device);
  Task<> label_spare(MemberRecord spare, std::shared_ptr<Disk> disk);
  Task<Uuid> rejoin(OpenedMember opened, bool unchanged);
  Task<> join(MemberRecord record, OpenedMember opened, Uuid replaces);
  Task<> assign_spares();
  Task<bool> assign_spare(int slot);
  Task<> fail_and_wait(std::shared_ptr<Member> member);
  Task<> retire(Uuid member);

  Host& host_;
  MemberSet& members_;
  const DirtyMap& regions_;
  const Doubts& doubts_;
  const SpaceMap& space_;
  MapStore& map_store_;
  const Checksums& checksums_;
  Ledger& ledger_;
  Journal& journal_;
  IntentLog& intents_;
  const Duration deadline_;              // For writes to a device that is not in service.
  Instant last_stall_ = Instant::min();  // When too few members were last seen to work.
  Semaphore changing_;
};

}  // namespace gfraid
