// Members coming and going. Runs on the home executor, one change at a time; see Array for what
// each command does.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "assembly/examine.h"
#include "journal/journal.h"
#include "metadata/ledger.h"

namespace gfraid {

class Membership {
 public:
  Membership(Ledger& ledger, Journal& journal, const Assembly& assembly);

  // Takes back the members that were found at the start, unless an admin put them out.
  Task<> readmit(std::vector<Assembly::Seat> returning);
  // Gives each slot that has no member a spare, while there are any. Throws nothing.
  Task<> use_spares();
  // Makes active a member that has been rebuilt, durably, and lets go of those it succeeds.
  Task<Errno> activate(std::shared_ptr<Member> member);

  Task<> fail(Uuid member, bool force);
  Task<> remove(Uuid member);
  void require_fit(const DiskInfo& disk) const;
  void require_room_for(size_t newcomers) const;
  void require_replaceable(const Uuid& member) const;
  void require_room_for_parity() const;
  Task<Uuid> add(Examined device);
  Task<Uuid> replace(Uuid member, Examined device);
  Task<Uuid> add_parity(Examined device);
  Task<> cancel_rebuilds();

  // Empty if its device is not open.
  std::string path_of(const Uuid& member) const;

 private:
  Task<Permit> begin_command();
  MemberRecord& known(const Uuid& member) const;
  bool is_vacant(int slot) const;
  bool may_return(const MemberRecord& member) const;
  uint64_t newcomers_data_offset() const;
  Backlog backlog_of_newcomer(int slot) const;
  Task<MemberRecord> prepare_newcomer(const Examined& device);
  Task<Uuid> rejoin(Assembly::Seat seat, bool unchanged);
  Task<> join(MemberRecord record, Assembly::Seat seat);
  Task<> fill_vacancies();
  Task<> put_out(std::shared_ptr<Member> member);
  void retire(const Uuid& member);

  Ledger& ledger_;
  Journal& journal_;
  Label& label_;
  std::map<Uuid, Assembly::Seat> spares_;
  Semaphore changing_;
};

}  // namespace gfraid
