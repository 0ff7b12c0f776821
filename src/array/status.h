#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "array/options.h"
#include "disk/disk.h"
#include "disk/health.h"
#include "format/label.h"

namespace gfraid {

enum class ArrayState { healthy, degraded, failed };

struct MemberStatus {
  MemberRecord record;
  std::string path;  // Empty if its device is not open.
  Condition condition = Condition::good;
  DiskCounts counts;  // Since it was opened.
  DiskInfo disk;      // As it was last seen since the start, if it was.
};

struct TaskStatus {
  enum class Kind {
    rebuild,
    catch_up,
    replace,
    add_parity,
    resync,
    scrub,
    check,
    checksum,
    initialize,
    grow,
    reshape
  };

  Kind kind = Kind::rebuild;
  uint64_t done_bytes = 0;  // This, the total and the rate are per member.
  uint64_t total_bytes = 0;
  uint64_t bytes_per_second = 0;
  bool paused = false;
};

// A 4 KiB row that may be damaged, in a way that cannot be traced to a member.
struct UndecidedRow {
  std::vector<uint64_t> volume_offsets;  // Of its data blocks.
  bool operator==(const UndecidedRow&) const = default;
};

// The size of the record of damage, not counting the rows that only await a resync.
struct DamageStatus {
  uint64_t rows = 0;
  uint64_t undecided_rows = 0;  // Part of `rows`. The others need only a scrub.
  bool is_merged = false;
};

struct ChecksumStatus {
  std::optional<uint64_t> covered_bytes;  // Of an array that runs.
  bool is_elsewhere = false;
  int copies = 0;
  std::string path;     // Of a table elsewhere that is in use.
  std::string problem;  // Why such a table is not.
};

// What a reshape that has not begun would come to.
struct ReshapeForecast {
  Geometry geometry;
  uint64_t bytes_to_move = 0;     // Of the volume.
  uint64_t bytes_per_second = 0;  // What `seconds` takes each member to read or write.
  uint64_t seconds = 0;
};

struct ArrayStatus {
  std::string name;
  Uuid array_uuid;
  Geometry geometry;  // During a reshape, as it will be at the end.
  uint64_t size_bytes = 0;
  bool is_reshaping = false;
  ArrayState state = ArrayState::healthy;
  int can_lose = 0;
  std::string stall;                   // Why clients are waiting, if they are.
  bool parity_is_in_sync = true;       // False until the resync of a crashed array is done.
  std::optional<uint64_t> used_bytes;  // Of an array that runs.
  // False until the task `initialize` has made the unused space fit for md. gfraid does not need
  // that.
  bool is_initialized = true;
  std::optional<ChecksumStatus> checksums;
  bool read_only = false;
  std::optional<FlushMode> flush;     // Of an array that runs.
  bool md_has_written = false;        // Between the last two starts.
  std::vector<MemberStatus> members;  // By slot, then the spares. A slot may have several.
  std::optional<TaskStatus> task;     // Set from the moment that there is work to do.
  bool is_paused = false;             // Any task that begins will wait.
  ScrubRecord scrub;
  std::vector<Range> lost_bytes;  // The first 4096. They read as errors until rewritten.
  DamageStatus damage;
  std::vector<UndecidedRow> undecided_rows;  // The first 100.
  std::string last_saved_block;              // Where the latest healed block's old bytes are.
  std::vector<std::string> notes;            // From the assembly, and why a task has stopped.
  uint64_t client_bytes_written = 0;         // Both count from the array's start.
  uint64_t member_bytes_written = 0;
};

// The status as far as the label shows it. `hung` is the number of active members that are not
// marked as failing, but have stopped answering.
ArrayStatus status_of(const Label& label, bool parity_is_in_sync, int hung = 0);

}  // namespace gfraid
