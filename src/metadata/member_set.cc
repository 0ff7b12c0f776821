#include "metadata/member_set.h"

#include <mutex>

#include "base/check.h"

namespace gfraid {

MemberSet::MemberSet(const OpenedArray& array, Host& host, const Timing& timing,
                     WhenOverdue when_overdue)
    : host_(host),
      array_name_(array.label.name),
      shared_{timing, when_overdue, array.label.geometry.member_data_bytes,
              array.label.geometry.slice_width_bytes()} {
  for (const MemberRecord& record : array.label.members) {
    const OpenedMember* opened = array.find_opened(record.uuid);
    if (opened != nullptr && (record.is_live() || record.state == MemberState::spare)) {
      attach(record, *opened);
    }
  }
  publish(array.label.placement());
}

std::shared_ptr<const Roster> MemberSet::roster() const {
  RosterCopy& copy = rosters_.own();
  const std::lock_guard lock(copy.mutex);
  return copy.roster;
}

void MemberSet::halt(const std::string& reason) {
  if (!shared_.has_halted.exchange(true)) host_.announce({Event::Kind::array_failed, reason});
}

std::vector<std::shared_ptr<Member>> MemberSet::all() const {
  GFRAID_CHECK_ON(home_);
  std::vector<std::shared_ptr<Member>> members;
  members.reserve(in_service_.size() + spares_.size());
  for (const Entry& entry : in_service_) members.push_back(entry.member);
  for (const Entry& entry : spares_) members.push_back(entry.member);
  return members;
}

std::shared_ptr<Member> MemberSet::find(const Uuid& uuid) const {
  GFRAID_CHECK_ON(home_);
  for (const std::vector<Entry>* entries : {&in_service_, &spares_}) {
    for (const Entry& entry : *entries) {
      if (entry.member->uuid() == uuid) return entry.member;
    }
  }
  return nullptr;
}

DiskInfo MemberSet::last_seen(const Uuid& uuid) const {
  GFRAID_CHECK_ON(home_);
  const auto found = last_seen_.find(uuid);
  return found != last_seen_.end() ? found->second : DiskInfo();
}

void MemberSet::attach(const MemberRecord& record, const OpenedMember& opened) {
  GFRAID_CHECK(find(record.uuid) == nullptr);
  shared_.on_failure(record.number, FailureCause::none);
  last_seen_[record.uuid] = opened.disk->info();
  (record.is_live() ? in_service_ : spares_)
      .push_back({std::make_shared<Member>(record, opened.disk, shared_), opened.next_label_copy});
}

void MemberSet::detach(const Uuid& uuid) {
  GFRAID_CHECK_ON(home_);
  const auto is_it = [uuid](const Entry& entry) { return entry.member->uuid() == uuid; };
  std::erase_if(in_service_, is_it);
  std::erase_if(spares_, is_it);
}

void MemberSet::update_from(const Label& label) {
  GFRAID_CHECK_ON(home_);
  for (const Entry& entry : in_service_) {
    const MemberRecord* record = label.find(entry.member->uuid());
    if (record != nullptr && record->is_live()) entry.member->update_from(*record);
  }
}

void MemberSet::publish(const Placement& placement) {
  GFRAID_CHECK_ON(home_);
  std::vector<std::shared_ptr<Member>> members;
  members.reserve(in_service_.size());
  for (const Entry& entry : in_service_) members.push_back(entry.member);
  const auto roster = std::make_shared<const Roster>(placement, std::move(members));

  // All copies change at one moment. The old ones go only afterwards, since that may close a disk.
  struct alignas(128) Holder {
    std::shared_ptr<const Roster> roster;
  };
  std::vector<std::shared_ptr<const Roster>> old;
  std::vector<std::unique_lock<BriefMutex>> locks;
  rosters_.for_each([&](RosterCopy& copy) {
    locks.emplace_back(copy.mutex);
    old.push_back(std::exchange(copy.roster, {std::make_shared<Holder>(roster), roster.get()}));
  });
}

}  // namespace gfraid
