#include "disk/roster.h"

#include <algorithm>

namespace gfraid {

Roster::Roster(const Placement& placement, std::vector<std::shared_ptr<Member>> members)
    : placement_(placement), members_(std::move(members)), by_slot_(geometry().slots()) {
  for (const auto& member : members_) by_slot_.at(member->slot()).push_back(member.get());
}

std::span<Member* const> Roster::targets(uint64_t slice, int position) const {
  return by_slot_[geometry_of(slice).slot_of(slice, position)];
}

Member* Roster::source(uint64_t slice, int position) const {
  for (Member* member : targets(slice, position)) {
    if (member->holds(slice)) return member;
  }
  return nullptr;
}

Member* Roster::returned(uint64_t slice, int position) const {
  for (Member* member : targets(slice, position)) {
    if (member->has_returned() && !member->has_failed()) return member;
  }
  return nullptr;
}

bool Roster::has_no_vacancy() const {
  return std::ranges::none_of(by_slot_, [](const std::vector<Member*>& members) {
    return std::ranges::all_of(members, &Member::has_failed);
  });
}

bool Roster::is_rotational() const {
  return std::ranges::any_of(members_,
                             [](const auto& member) { return member->disk()->info().rotational; });
}

bool Roster::zeroes_cheaply() const {
  return std::ranges::all_of(
      members_, [](const auto& member) { return member->disk()->info().zeroes_cheaply; });
}

bool Roster::is_whole() const {
  return std::ranges::all_of(by_slot_, [](const std::vector<Member*>& members) {
    return members.size() == 1 && members.front()->is_active();
  });
}

}  // namespace gfraid
