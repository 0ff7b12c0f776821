// What `gfraid status` knows of an array. Each field is the JSON field of the same name, so fields
// may be added but never changed: see docs/commands.md.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "array/status.h"
#include "assembly/finder.h"
#include "gfraid/codec.h"

namespace gfraid {

struct FailureReport {
  std::string cause;
  int64_t unix_time = 0;
  bool is_disk_suspect = false;  // False if the member was merely absent.
};

struct MemberReport {
  std::optional<int> slot;  // None for a spare.
  std::string uuid;
  std::string path;  // The last known one, if its device is not open.
  // active, rebuilding, replacement, spare, failed, removed or missing
  std::string state = "missing";
  std::string health = "good";  // Or slow, or failing.
  std::string model;  // These three are of its device, as it was last seen since the start.
  std::string serial;
  uint64_t size_bytes = 0;
  uint64_t read_errors = 0;
  uint64_t write_errors = 0;
  uint64_t corrupt_blocks = 0;
  uint64_t reads = 0;  // Since its device was opened, as are the next five.
  uint64_t writes = 0;
  uint64_t read_bytes = 0;
  uint64_t written_bytes = 0;
  uint64_t read_microseconds = 0;
  uint64_t write_microseconds = 0;
  std::optional<FailureReport> failure;

  bool is_being_filled() const { return state == "rebuilding" || state == "replacement"; }
  bool is_gone() const { return state == "failed" || state == "removed" || state == "missing"; }
  bool is_lost_spare() const { return !slot && (is_gone() || health == "failing"); }
};

struct TaskReport {
  // rebuild, catch-up, replace, add-parity, resync, scrub, check, checksum, initialize, grow or
  // reshape
  std::string kind;
  uint64_t done_bytes = 0;
  uint64_t total_bytes = 0;
  uint64_t bytes_per_second = 0;
  bool paused = false;

  double percent() const {
    return total_bytes == 0
               ? 0
               : 100.0 * static_cast<double>(done_bytes) / static_cast<double>(total_bytes);
  }
  bool is_scrub() const { return kind == "scrub" || kind == "check"; }
  bool is_checksum() const { return kind == "checksum"; }
  bool is_initialize() const { return kind == "initialize"; }
  bool is_reshape() const { return kind == "grow" || kind == "reshape"; }
};

struct ScrubReport {
  std::string state = "idle";  // Or healing, or checking.
  int64_t finished_unix_time = 0;
  bool was_cancelled = false;  // The counts are then of that one, and the time of an earlier one.
  uint64_t damaged_blocks = 0;
  uint64_t healed_blocks = 0;
  uint64_t undecided_rows = 0;
  uint64_t accepted_rows = 0;
  uint64_t unchecked_rows = 0;
  std::vector<std::vector<uint64_t>> undecided_volume_offsets;
  std::string last_saved_block;
};

struct ChecksumReport {
  std::optional<uint64_t> covered_bytes;  // Only while it runs.
  std::string table;                      // "members", or a path.
  int copies = 0;
  std::string problem;  // Why the table is not in use. Empty if it is.
};

struct ByteRange {
  uint64_t offset = 0;
  uint64_t length = 0;
};

struct ClientReport {
  std::string kind;  // nbd, mount, swap or holder
  std::string name;
};

struct Advice {
  std::string text;
  std::vector<std::string> commands;
};

struct Report {
  std::string name;
  std::string uuid;
  std::string state = "stopped";  // Or healthy, degraded or failed.
  uint64_t size_bytes = 0;
  std::optional<uint64_t> final_size_bytes;  // Only while it grows, or is reshaped.
  std::optional<uint64_t> used_bytes;        // Only while it runs.
  int data_members = 0;  // Zero, as are the next three, if no member can be read.
  int parity_members = 0;
  int rotating_parities = 0;
  uint32_t chunk_bytes = 0;
  int can_lose = 0;
  std::string stall;  // Why clients are waiting. Empty if they are not.
  bool parity_is_in_sync = false;
  std::optional<bool> initialized;  // Whether its unused space is fit for md, if that is known.
  std::optional<ChecksumReport> checksums;
  bool read_only = false;
  std::optional<std::string> flush;  // As in the config. Only while it runs.
  bool md_has_written = false;
  // One for each slot, in order; then replacements and spares.
  std::vector<MemberReport> members;
  std::vector<MemberReport> departed;  // Failed or removed, from slots that have another member.
  std::optional<TaskReport> task;
  bool is_paused = false;  // Any task that begins will wait, a rebuild too.
  ScrubReport scrub;
  DamageStatus damage;
  std::vector<ByteRange> lost_ranges;

  std::string backend = "cpu";
  std::string gpu_name;
  std::string fallback_reason;
  uint64_t gpu_bytes = 0;
  uint64_t cpu_bytes = 0;
  uint64_t client_bytes_written = 0;
  uint64_t member_bytes_written = 0;

  int pid = 0;
  int worker_pid = 0;
  uint64_t worker_restarts = 0;
  std::string reload_problem;  // Why the last reload was undone. Empty if it was not.
  std::string block_device;    // This and `nbd_socket` are empty if there is none.
  std::string nbd_socket;

  std::vector<ClientReport> clients;
  std::string spare_group;
  std::optional<bool> stopped_cleanly;  // This and the next only while it does not run.
  std::optional<bool> can_start;
  std::vector<std::string> notes;
  std::vector<Advice> advice;

  int slots() const { return data_members + parity_members; }
  // Whether any damage remains unrepaired.
  bool has_damage() const {
    return !lost_ranges.empty() || damage.rows > 0 || scrub.undecided_rows > 0 ||
           scrub.damaged_blocks > scrub.healed_blocks;
  }
  // Whether it should have checksums, and some used space is without.
  bool lacks_checksums() const { return checksums && checksums->covered_bytes < used_bytes; }
  // `members`, then `departed`.
  std::vector<MemberReport> all_members() const;
  // "[UUU_r]": up, gone, or being rebuilt.
  std::string map() const;
  // "degraded [UUU_r], can lose 0 more members"
  std::string summary() const;
};

// Fills in everything except the daemon's own fields and the advice. `known` and `known_table`
// supply the paths that `status` lacks.
Report make_report(const std::string& name, const ArrayStatus& status, const CodecStatus& codec,
                   const std::vector<KnownMember>& known, const std::string& known_table = "");

const char* name_of(MemberState state);

}  // namespace gfraid
