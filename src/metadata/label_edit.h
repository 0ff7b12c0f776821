// Every change that the rest of the engine can ask of the label. Each takes a valid label to a
// valid one in a single step, so no commit can catch a change half done.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "format/label.h"

namespace gfraid {
namespace edit {

struct AddSpare {
  MemberRecord record;
  std::optional<Uuid> replaces;  // The record that its device had before, which goes.
};

// Lists a member as rebuilding. A slot one past the last adds a parity.
struct StartRebuild {
  MemberRecord record;
  Uuid replaces;  // Its record until now, if it had one.
};

// Those members are right below that slice, durably.
struct SaveRebuild {
  std::vector<Uuid> members;
  uint64_t synced_slices;
};

// Makes a rebuilt member the only one of its slot.
struct Activate {
  Uuid member;
};

// For a member that is not live. Its record stays only if that explains an empty slot. A parity
// whose rebuild never ended goes together with its slot.
struct Retire {
  Uuid member;
};

struct ClearErrors {
  std::optional<Uuid> member;  // Else all.
};

struct SaveScrub {
  ScrubRecord scrub;
  bool has_proven_every_row = false;
};

}  // namespace edit

using LabelEdit = std::variant<edit::AddSpare, edit::StartRebuild, edit::SaveRebuild,
                               edit::Activate, edit::Retire, edit::ClearErrors, edit::SaveScrub>;

void apply_edit(const LabelEdit& edit, Label& label);

}  // namespace gfraid
