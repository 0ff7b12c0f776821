// `dump`: the volume's bytes, from the members alone. The array is opened read-only, on descriptors
// that cannot write, and the output is checked not to be a member of any array.

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <future>
#include <utility>

#include "array/damage.h"
#include "assembly/access.h"
#include "assembly/assemble.h"
#include "assembly/claim.h"
#include "assembly/identity.h"
#include "assembly/last_resort.h"
#include "base/files.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "daemon/live_members.h"
#include "daemon/running_array.h"
#include "daemon/system_host.h"
#include "daemon/table_device.h"
#include "disk/sysfs.h"
#include "format/wire.h"

namespace gfraid::cli {
namespace {

constexpr size_t kReadsInFlight = 8;
constexpr uint64_t kPieceBytes = 4 * kMiB;
constexpr const char* kStandardOutput = "/proc/self/fd/1";

bool writes_to_standard_output(const Arguments& arguments) {
  return arguments.output.empty() || arguments.output == "-";
}

void require_safe_output(const Arguments& arguments) {
  const bool is_standard = writes_to_standard_output(arguments);
  if (is_standard && ::isatty(STDOUT_FILENO) != 0) {
    throw Error("the volume's bytes are not for a terminal; give --output FILE, or a pipe");
  }
  const std::string path = is_standard ? kStandardOutput : arguments.output;
  std::vector<std::string> ignored;
  const std::vector<DeviceMetadata> found =
      open_available({&path, 1}, FileDisk::Access::peek, ignored, OpenPatience());
  const auto is_output = [&](const std::string& device) { return share_storage(device, path); };
  if (std::ranges::any_of(arguments.devices, is_output) ||
      (!found.empty() && (found[0].array_uuid() || found[0].later_array))) {
    throw Error("{} is a member of an array, and dump writes to none; name another output",
                is_standard ? "standard output" : path);
  }
  require_no_live_member(found, ask_running_arrays(arguments.directories));
}

// Whether a seek over some bytes leaves zeros there: in a regular file, at or past its end.
bool can_skip_zeros(int fd) {
  struct stat status{};
  return ::fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
         (::fcntl(fd, F_GETFL) & O_APPEND) == 0 && ::lseek(fd, 0, SEEK_CUR) >= status.st_size;
}

// Where the dump goes. A regular file is left sparse.
class Output {
 public:
  Output(const Arguments& arguments, uint64_t size_bytes) : name_(arguments.output) {
    if (writes_to_standard_output(arguments)) {
      name_ = "standard output";
      fd_ = FileDescriptor(::dup(STDOUT_FILENO));
      is_sparse_ = can_skip_zeros(fd_.get());
      return;
    }
    if (const std::optional<BlockDevice> device = BlockDevice::at(name_)) {
      if (device->size_bytes() < size_bytes) {
        throw Error("{} is smaller than the volume's {}", name_, format_size(size_bytes));
      }
      held_ = Claim({&name_, 1}, arguments.force, ask_running_arrays(arguments.directories)).take();
    }
    fd_ = FileDescriptor(::open(name_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
    if (!fd_) fail(errno);
    is_sparse_ = can_skip_zeros(fd_.get());
  }

  void append(std::span<const std::byte> bytes) {
    if (bytes.empty()) return;
    if (is_sparse_ && is_zero(bytes)) return append_zeros(bytes.size());
    write(bytes);
  }

  void append_zeros(uint64_t length) {
    if (is_sparse_) {
      if (::lseek(fd_.get(), static_cast<off_t>(length), SEEK_CUR) < 0) fail(errno);
      return;
    }
    const std::vector<std::byte> zeros(std::min(length, kPieceBytes));
    for (uint64_t done = 0; done < length; done += zeros.size()) {
      write(std::span(zeros).first(std::min<uint64_t>(zeros.size(), length - done)));
    }
  }

  void finish() {
    if (is_sparse_ && ::ftruncate(fd_.get(), ::lseek(fd_.get(), 0, SEEK_CUR)) != 0) fail(errno);
    if (::fsync(fd_.get()) != 0 && errno != EINVAL && errno != EROFS) fail(errno);
  }

 private:
  void write(std::span<const std::byte> bytes) {
    if (const Errno error = write_all(fd_.get(), bytes)) fail(error);
  }

  [[noreturn]] void fail(Errno error) const {
    throw Error("cannot write {}: {}", name_, describe_errno(error));
  }

  std::string name_;
  std::vector<DeviceMetadata> held_;
  FileDescriptor fd_;
  bool is_sparse_ = false;
};

Assembly assemble_for_reading(const Arguments& arguments, Host& host) {
  require_distinct(arguments.devices);
  std::vector<std::string> notes;
  const std::vector<DeviceMetadata> devices =
      open_available(arguments.devices, FileDisk::Access::read_only, notes, OpenPatience());
  for (const std::string& note : notes) warn("{}", note);
  const auto any = [&](auto has) { return std::ranges::any_of(devices, has); };
  const bool has_label = any([](const DeviceMetadata& d) { return d.copy || d.later_array; });
  const bool has_superblock = any([](const DeviceMetadata& d) { return d.md.has_value(); });
  if (arguments.as_md || (has_superblock && !has_label)) {
    return assemble_from_md(devices, "md", arguments.force ? MdPurpose::salvage : MdPurpose::read,
                            host);
  }
  Assembly assembly = assemble(devices, std::nullopt, arguments.force, host);
  fall_back_on_stale_members(assembly);
  if (assembly.label.sums.place != TablePlace::elsewhere) return assembly;
  if (arguments.table.empty()) warn("its checksums lie elsewhere; to use them, give --table");
  open_table_device(assembly, arguments.table, FileDisk::Access::read_only, {});
  return assembly;
}

// Data, or else unused space.
struct Piece {
  uint64_t unused_bytes = 0;
  std::vector<std::byte> bytes;
  std::vector<Range> unreadable;  // Of the volume. They are zeros in `bytes`.
};

// Bisects a range that cannot be read, down to the sectors that fail, or to a chunk that is `lost`.
void salvage(RunningArray& array, const RangeSet& lost, uint64_t offset, std::span<std::byte> bytes,
             Piece& piece) {
  if (array.read(offset, bytes) == 0) return;
  const VolumeInfo& volume = array.volume().info();
  const Range range{offset, offset + bytes.size()};
  const bool is_lost_chunk = offset / volume.chunk_bytes == (range.end - 1) / volume.chunk_bytes &&
                             lost.first_within(range) == range;
  const size_t half = round_down(bytes.size() / 2, volume.sector_bytes);
  if (half == 0 || is_lost_chunk) return piece.unreadable.push_back(range);
  salvage(array, lost, offset, bytes.first(half), piece);
  salvage(array, lost, offset + half, bytes.subspan(half), piece);
}

Piece read_piece(RunningArray& array, const RangeSet& lost, uint64_t offset, uint64_t length) {
  Piece piece{.bytes = std::vector<std::byte>(length)};
  salvage(array, lost, offset, piece.bytes, piece);
  if (!piece.unreadable.empty() && array.status().state == ArrayState::failed) {
    throw Error("too many members have failed, so the dump is cut short at or before offset {}",
                offset);
  }
  return piece;
}

// Begins the piece at `offset`, and moves that past it. `left` is what remains of the extent there.
std::future<Piece> start_piece(RunningArray& array, const RangeSet& lost, uint64_t& offset,
                               Extent& left) {
  const VolumeInfo& volume = array.volume().info();
  if (left.length == 0) left = array.extent_at(offset, volume.size_bytes - offset);
  const bool is_data = left.kind == Extent::Kind::data;
  const uint64_t length =
      is_data ? std::min<uint64_t>({left.length, kPieceBytes, volume.max_payload_bytes})
              : left.length;
  const uint64_t begin = std::exchange(offset, offset + length);
  left.length -= length;
  if (is_data)
    return std::async(std::launch::async, read_piece, std::ref(array), std::cref(lost), begin,
                      length);
  return std::async(std::launch::deferred, [length] { return Piece{.unused_bytes = length}; });
}

RangeSet copy_volume(RunningArray& array, const RangeSet& lost, Output& output) {
  const VolumeInfo& volume = array.volume().info();
  Extent left;
  RangeSet unreadable;
  std::deque<std::future<Piece>> reads;
  for (uint64_t next = 0; next < volume.size_bytes || !reads.empty(); reads.pop_front()) {
    while (next < volume.size_bytes && reads.size() < kReadsInFlight) {
      reads.push_back(start_piece(array, lost, next, left));
    }
    const Piece piece = reads.front().get();
    output.append_zeros(piece.unused_bytes);
    output.append(piece.bytes);
    for (const Range& range : piece.unreadable) unreadable.insert(range);
  }
  output.finish();
  return unreadable;
}

}  // namespace

ExitCode dump(const Arguments& arguments) {
  require_safe_output(arguments);
  SystemHost host;
  RunningArray array(assemble_for_reading(arguments, host),
                     {.array = {.read_only = true,
                                .verify = arguments.verify,
                                .trusts_parity = arguments.trust_parity,
                                .overrules_sums = arguments.force || arguments.trust_parity},
                      .backend = Backend::cpu},
                     host);
  Output output(arguments, array.volume().info().size_bytes);
  const bool takes_chances = arguments.force || arguments.trust_parity;
  const RangeSet lost = takes_chances ? RangeSet() : list_lost_bytes(array.call(&Array::label));
  const RangeSet unreadable = copy_volume(array, lost, output);
  for (const Range& range : unreadable.ranges()) {
    warn("cannot read {} bytes at offset {}", range.size(), range.begin);
  }
  if (unreadable.empty()) return kExitDone;
  warn("the output has zeros in place of {}",
       count_of(unreadable.range_count(), "unreadable range"));
  const ArrayStatus status = array.status();
  if (!arguments.force && !arguments.trust_parity && status.checksums) {
    warn("with --force, it would hold any blocks that fail their checksums, as they are");
  }
  if (!arguments.trust_parity && status.state == ArrayState::degraded) {
    warn("with --trust-parity, it would hold what the parities give there, right or wrong");
  }
  return kExitDegraded;
}

}  // namespace gfraid::cli
