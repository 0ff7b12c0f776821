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
  std::optional<Uuid> replaces;  // The device's earlier record, which is erased.
};

// Lists a member as rebuilding. A slot one past the last adds a parity.
struct StartRebuild {
  MemberRecord record;
  Uuid replaces;  // The device's earlier record, if it had one, which is erased.
};

// Records that these members are durably rebuilt in `slices`. A rebuild that has not begun begins
// there, and any other gains what follows on from its progress.
struct SaveRebuild {
  std::vector<Uuid> members;
  Range slices;
};

// Erases the record of a member that is being rebuilt, for another to take its place.
struct Dismiss {
  Uuid member;
};

struct Rename {
  std::string name;
};

// Takes back the progress of every rebuild.
struct RestartRebuilds {};

// Makes a rebuilt member the only one of its slot.
struct Activate {
  Uuid member;
  bool has_unused_space = false;  // The array has some, which the rebuild may have gone past.
};

// Records that these active members are durably initialized below `slices`.
struct SaveInitialization {
  std::vector<Uuid> members;
  uint64_t slices;
};

// Removes a member that is not live. Its record stays only if it explains an empty slot. A parity
// that was being added, and was never fully built, is removed together with its slot.
struct Retire {
  Uuid member;
};

struct ClearErrors {
  std::optional<Uuid> member;  // Nothing means all members.
};

struct SaveScrub {
  ScrubRecord scrub;
  bool has_proven_every_row = false;
};

// Voids the records of the intent log's earlier epochs. Zero closes that log.
struct SetIntentEpoch {
  uint64_t epoch;
};

// Sets aside so much of the log's room for the intent log. Both must be empty.
struct DivideLog {
  uint64_t intent_bytes;
};

// Takes the room for a void map from the end of the logs, which must be empty.
struct MakeRoomForMap {
  MapLayout map;
};

// Names the map that the members hold. Zero voids it.
struct SetMapId {
  uint64_t id;
};

// Gives the checksums so much of the logs' room. The logs must be empty.
struct MakeRoomForTable {
  uint64_t room_bytes;
  uint64_t intent_bytes;
};

struct SetSumLayout {
  SumLayout sums;
};

// Gives the array its new geometry, and those spares the slots that it adds. They are active at
// once, since their slots hold nothing yet.
struct BeginReshape {
  Geometry geometry;
  Reshape reshape;
  std::vector<Uuid> newcomers;
};

// Names a copy of the checksums, which lies at that offset from each member's data.
struct MoveTable {
  SumLayout sums;
  uint64_t offset;
};

// Gives the members' data its final size, and the room before it this division. The logs must be
// empty, and no region may await a resync.
struct FinishReshape {
  MapLayout map;
  uint64_t log_bytes;
  uint64_t table_room_bytes;
  uint64_t intent_bytes;
};

}  // namespace edit

using LabelEdit =
    std::variant<edit::AddSpare, edit::StartRebuild, edit::SaveRebuild, edit::RestartRebuilds,
                 edit::Activate, edit::Retire, edit::ClearErrors, edit::SaveScrub,
                 edit::SetIntentEpoch, edit::DivideLog, edit::SaveInitialization,
                 edit::MakeRoomForMap, edit::SetMapId, edit::MakeRoomForTable, edit::SetSumLayout,
                 edit::BeginReshape, edit::MoveTable, edit::FinishReshape, edit::Dismiss,
                 edit::Rename>;

void apply_edit(const LabelEdit& edit, Label& label);

// The slices that the end of the reshape adds to the unit in which the volume now ends.
Range new_slices_of_last_unit(const Label& label, uint64_t unit_bytes);

}  // namespace gfraid
