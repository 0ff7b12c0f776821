#pragma once

#include <map>
#include <optional>
#include <vector>

#include "disk/member.h"
#include "format/md_superblock.h"
#include "metadata/opened_array.h"

namespace gfraid {

// Keeps md's superblocks saying what the label says, on the initialized members of md's slots.
// The other members get a marker.
class MdMirror {
 public:
  struct Flags {
    bool dirty = false;
    bool locked = false;
  };

  explicit MdMirror(const OpenedArray& array);

  // Whether any superblock was marked dirty at the start.
  bool was_dirty() const { return was_dirty_; }

  uint64_t events() const { return events_; }

  // Does nothing if the superblocks are up to date. `label` must be durable on `members`.
  Task<> update(const Label& label, const std::vector<Member*>& members, Flags flags,
                int64_t unix_time);

 private:
  Task<> mark_others(const Label& label, const std::vector<Member*>& members);
  Task<> write(const Label& label, const std::vector<Member*>& members, Flags flags,
               int64_t unix_time);
  Task<bool> write_each(const std::vector<Member*>& members, const Label& label,
                        const MdState& state, int64_t unix_time);

  std::map<Uuid, MdSuperblock> found_;
  std::map<Uuid, std::string> markers_;  // The array's name on each.
  MdSuperblock template_;                // For members that had none.
  bool was_dirty_ = false;
  bool is_taking_over_ = false;  // Some superblock may still be one that md wrote.
  uint64_t events_ = 0;
  std::optional<MdState> written_;
};

}  // namespace gfraid
