// Every device that a running array has open, and whether the array has *halted*: stopped writing
// for good, because it has too few of them. The ledger keeps it in step with the label.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/brief_mutex.h"
#include "disk/roster.h"
#include "metadata/host.h"
#include "metadata/opened_array.h"

namespace gfraid {

class MemberSet {
 public:
  struct Entry {
    std::shared_ptr<Member> member;
    int next_label_copy = 0;

    OpenedMember as_member() const { return {member->uuid(), member->disk(), next_label_copy}; }
  };

  MemberSet(const OpenedArray& array, Host& host, const Timing& timing, WhenOverdue when_overdue);

  // From any executor:

  // The *home executor*: the one that made this set, and that runs all the array's administration.
  Executor& home() const { return home_; }
  const std::string& array_name() const { return array_name_; }
  const Timing& timing() const { return shared_.timing; }
  std::shared_ptr<const Roster> roster() const;
  uint64_t bytes_written() const { return shared_.bytes_written.total(); }
  // Whether some member has failed, and the label does not say so yet.
  bool has_uncommitted_failures() const { return shared_.uncommitted_failures > 0; }
  bool has_halted() const { return shared_.has_halted; }
  // Refuses all further commits and writes.
  void halt(const std::string& reason);

  // On the home executor only:

  // The members that labels are written to. A joining member is here before it is in the roster.
  std::vector<Entry>& in_service() {
    GFRAID_CHECK_ON(home_);
    return in_service_;
  }
  const std::vector<Entry>& spares() const {
    GFRAID_CHECK_ON(home_);
    return spares_;
  }
  // Those in service, then the spares.
  std::vector<std::shared_ptr<Member>> all() const;
  // Null if its device is not open.
  std::shared_ptr<Member> find(const Uuid& uuid) const;

  // The device that the member has, or last had since the start. Blank if it has had none.
  DiskInfo last_seen(const Uuid& uuid) const;

  // See SharedMemberState. A member that joins is reported with FailureCause::none.
  void report_failures_to(std::function<void(int member_number, FailureCause)> listener) {
    shared_.on_failure = std::move(listener);
  }
  void attach(const MemberRecord& record, const OpenedMember& opened);
  void detach(const Uuid& uuid);
  // Updates the members in service from `label`, which must be durable.
  void update_from(const Label& label);
  // Replaces the roster with one of the members now in service.
  void publish(const Placement& placement);

  // How much of each member is data.
  void set_data_bytes(uint64_t bytes) { shared_.data_bytes = bytes; }

 private:
  struct RosterCopy {
    BriefMutex mutex;
    std::shared_ptr<const Roster> roster;  // With a reference count of its own.
  };

  Executor& home_ = Executor::current();
  Host& host_;
  const std::string array_name_;
  SharedMemberState shared_;
  std::vector<Entry> in_service_;
  std::vector<Entry> spares_;
  std::map<Uuid, DiskInfo> last_seen_;

  mutable Striped<RosterCopy> rosters_;
};

}  // namespace gfraid
