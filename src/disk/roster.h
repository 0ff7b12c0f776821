#pragma once

#include <memory>
#include <span>
#include <vector>

#include "disk/member.h"
#include "format/placement.h"

namespace gfraid {

// The members in service at one moment, and where the volume lies on them. Immutable, though any of
// them may have failed since.
class Roster {
 public:
  Roster(const Placement& placement, std::vector<std::shared_ptr<Member>> members);

  const Placement& placement() const { return placement_; }

  // The array's shape, which during a reshape is not yet that of every slice.
  const Geometry& geometry() const { return placement_.geometry(); }
  const Geometry& geometry_of(uint64_t slice) const { return placement_.geometry_of(slice); }

  std::span<Member* const> in_slot(int slot) const { return by_slot_[slot]; }
  const std::vector<std::shared_ptr<Member>>& members() const { return members_; }

  // The members that get the writes to a position: none, one, or two during a replacement.
  std::span<Member* const> targets(uint64_t slice, int position) const;
  // The member from which that position can be read, or null.
  Member* source(uint64_t slice, int position) const;
  // The former member at that position that has come back and is catching up, or null.
  Member* returned(uint64_t slice, int position) const;
  // Every slot has a member that takes writes.
  bool has_no_vacancy() const;
  // Every slot has its member, and none is failed or rebuilding.
  bool is_whole() const;
  // Some member is a spinning disk.
  bool is_rotational() const;
  // Every member does.
  bool zeroes_cheaply() const;

 private:
  Placement placement_;
  std::vector<std::shared_ptr<Member>> members_;
  std::vector<std::vector<Member*>> by_slot_;
};

}  // namespace gfraid
