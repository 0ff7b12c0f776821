#include "daemon/report.h"

#include <algorithm>
#include <tuple>

#include "base/text.h"

namespace gfraid {
namespace {

std::optional<std::string> name_of(std::optional<FlushMode> mode) {
  if (!mode) return std::nullopt;
  return mode == FlushMode::log ? "log" : "in-place";
}

template <class Enum>
const char* pick(Enum value, std::initializer_list<const char*> names) {
  return std::data(names)[static_cast<size_t>(value)];
}

bool blames_disk(FailureCause cause) {
  using enum FailureCause;
  return cause != absent && cause != admin && cause != vanished && cause != outdated &&
         cause != dropped_by_md && cause != foreign;
}

uint64_t microseconds_in(Duration duration) { return duration / std::chrono::microseconds(1); }

MemberReport report_member(const MemberStatus& member, const std::vector<KnownMember>& known) {
  const MemberRecord& record = member.record;
  MemberReport report{.uuid = record.uuid.to_string(),
                      .path = member.path,
                      .state = name_of(record.state),
                      .health = pick(member.condition, {"good", "slow", "failing"}),
                      .model = printable(member.disk.model),
                      .serial = printable(member.disk.serial),
                      .size_bytes = member.disk.size_bytes,
                      .read_errors = record.errors.read_errors,
                      .write_errors = record.errors.write_errors,
                      .corrupt_blocks = record.errors.corrupt_blocks,
                      .reads = member.counts.reads,
                      .writes = member.counts.writes,
                      .read_bytes = member.counts.read_bytes,
                      .written_bytes = member.counts.written_bytes,
                      .read_microseconds = microseconds_in(member.counts.read_time),
                      .write_microseconds = microseconds_in(member.counts.write_time)};
  if (record.slot != kNoSlot) report.slot = record.slot;
  if (report.is_gone()) {
    report.failure = {record.failure.describe(), record.failure.unix_time,
                      blames_disk(record.failure.cause)};
  } else if (member.path.empty()) {
    report.state = "missing";
  }
  const auto remembered = std::ranges::find(known, record.uuid, &KnownMember::uuid);
  if (member.path.empty() && remembered != known.end()) report.path = remembered->path;
  return report;
}

// The slot's active member, else the one being rebuilt, else the one that left last.
const MemberStatus* holder_of(int slot, const std::vector<MemberStatus>& members) {
  const auto rank = [](const MemberRecord& record) {
    return std::tuple(record.state == MemberState::active, record.is_live(),
                      record.left_generation);
  };
  const MemberStatus* holder = nullptr;
  for (const MemberStatus& member : members) {
    if (member.record.slot != slot) continue;
    if (holder == nullptr || rank(member.record) > rank(holder->record)) holder = &member;
  }
  return holder;
}

void list_members(const ArrayStatus& status, const std::vector<KnownMember>& known,
                  Report& report) {
  for (int slot = 0; slot < status.geometry.slots(); ++slot) {
    const MemberStatus* holder = holder_of(slot, status.members);
    report.members.push_back(holder != nullptr ? report_member(*holder, known)
                                               : MemberReport{.slot = slot});
  }
  for (const MemberStatus& member : status.members) {
    const int slot = member.record.slot;
    if (slot != kNoSlot && holder_of(slot, status.members) == &member) continue;
    MemberReport other = report_member(member, known);
    if (other.state == "rebuilding") other.state = "replacement";
    (other.failure ? report.departed : report.members).push_back(other);
  }
}

// md gives its device the largest sector size among its members, whatever the volume has had.
void note_larger_sectors(const ArrayStatus& status, Report& report) {
  const Geometry& geometry = status.geometry;
  for (const MemberStatus& member : status.members) {
    if (!member.record.is_live() || member.record.slot >= geometry.md_slots() ||
        member.disk.sector_bytes <= geometry.sector_bytes) {
      continue;
    }
    return report.notes.push_back(fmt::format(
        "{0} has sectors of {1} bytes, and the volume of {2}. That matters only to Linux md, under "
        "which the volume is then to be mounted through: losetup --sector-size {2} --find --show "
        "/dev/mdX",
        member.path, member.disk.sector_bytes, geometry.sector_bytes));
  }
}

TaskReport report_task(const TaskStatus& task) {
  return {pick(task.kind, {"rebuild", "catch-up", "replace", "add-parity", "resync", "scrub",
                           "check", "checksum", "initialize", "grow", "reshape"}),
          task.done_bytes, task.total_bytes, task.bytes_per_second, task.paused};
}

ScrubReport report_scrub(const ArrayStatus& status) {
  ScrubReport scrub{.state = pick(status.scrub.state, {"idle", "healing", "checking"}),
                    .finished_unix_time = status.scrub.finished_unix_time,
                    .was_cancelled = status.scrub.was_cancelled,
                    .damaged_blocks = status.scrub.damaged_blocks,
                    .healed_blocks = status.scrub.healed_blocks,
                    .undecided_rows = status.scrub.undecided_rows,
                    .accepted_rows = status.scrub.accepted_rows,
                    .unchecked_rows = status.scrub.unchecked_rows,
                    .last_saved_block = status.last_saved_block};
  for (const UndecidedRow& row : status.undecided_rows) {
    scrub.undecided_volume_offsets.push_back(row.volume_offsets);
  }
  return scrub;
}

}  // namespace

std::vector<MemberReport> Report::all_members() const {
  std::vector<MemberReport> all = members;
  all.insert(all.end(), departed.begin(), departed.end());
  return all;
}

std::string Report::map() const {
  std::string letters;
  for (int slot = 0; slot < slots(); ++slot) {
    const MemberReport& member = members.at(slot);
    letters += member.is_gone() ? '_' : member.is_being_filled() ? 'r' : 'U';
  }
  return "[" + letters + "]";
}

std::string Report::summary() const {
  if (slots() == 0) return state;
  if (state == "failed") return fmt::format("{} {}", state, map());
  return fmt::format("{}{} {}, can lose {}{}", state, stall.empty() ? "" : " and stalled", map(),
                     can_lose > 0 ? count_of(can_lose, "member") : "no member",
                     parity_is_in_sync ? "" : " until parity is in sync");
}

Report make_report(const std::string& name, const ArrayStatus& status, const CodecStatus& codec,
                   const std::vector<KnownMember>& known, const std::string& known_table) {
  Report report{.name = name,
                .uuid = status.array_uuid.to_string(),
                .state = pick(status.state, {"healthy", "degraded", "failed"}),
                .size_bytes = status.size_bytes,
                .used_bytes = status.used_bytes,
                .data_members = status.geometry.data_members,
                .parity_members = status.geometry.parity_members,
                .rotating_parities = status.geometry.rotating_parities,
                .chunk_bytes = status.geometry.chunk_bytes,
                .can_lose = status.can_lose,
                .stall = status.stall,
                .parity_is_in_sync = status.parity_is_in_sync,
                .initialized = status.is_initialized,
                .read_only = status.read_only,
                .flush = name_of(status.flush),
                .md_has_written = status.md_has_written,
                .is_paused = status.is_paused,
                .scrub = report_scrub(status),
                .damage = status.damage,
                .backend = codec.gpu_active ? "gpu" : "cpu",
                .gpu_name = codec.gpu_name,
                .fallback_reason = codec.fallback_reason,
                .gpu_bytes = codec.gpu_bytes,
                .cpu_bytes = codec.cpu_bytes,
                .client_bytes_written = status.client_bytes_written,
                .member_bytes_written = status.member_bytes_written,
                .notes = status.notes};
  list_members(status, known, report);
  note_larger_sectors(status, report);
  if (status.is_reshaping) report.final_size_bytes = status.geometry.size_bytes();
  if (const std::optional<ChecksumStatus>& sums = status.checksums) {
    report.checksums = {sums->covered_bytes, sums->is_elsewhere ? known_table : "members",
                        sums->copies, sums->problem};
  }
  if (status.task) report.task = report_task(*status.task);
  for (const Range& lost : status.lost_bytes) {
    report.lost_ranges.push_back({lost.begin, lost.size()});
  }
  return report;
}

const char* name_of(MemberState state) {
  return pick(state, {"", "active", "rebuilding", "spare", "failed", "removed"});
}

}  // namespace gfraid
