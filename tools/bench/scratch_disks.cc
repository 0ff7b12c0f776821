#include "scratch_disks.h"

#include <fcntl.h>

#include <algorithm>
#include <fstream>

#include "assembly/access.h"
#include "assembly/claim.h"
#include "base/reactor.h"
#include "base/text.h"
#include "disk/disk_queue.h"
#include "disk/file_disk.h"
#include "format/wire.h"
#include "free_disk.h"

namespace gfraid::bench {
namespace {

constexpr const char* kTmpfs = "/dev/shm";
constexpr uint64_t kStepBytes = kMiB;

Task<> require_zeros(std::shared_ptr<Disk> disk) {
  const DiskInfo& info = disk->info();
  const Blocks blocks(kStepBytes);
  for (uint64_t at = 0; at < info.size_bytes; at += kStepBytes) {
    const Errno error = co_await perform(disk, DiskIo(DiskIo::Operation::read, at, blocks));
    if (error != 0) throw Error("cannot read {}: {}", info.path, describe_errno(error));
    if (is_zero(blocks.bytes())) continue;
    throw Error("{} holds data; nothing was written; name members whose first {} are all zeros",
                info.path, format_size(info.size_bytes));
  }
}

Task<Errno> zero_again(std::shared_ptr<Disk> disk) {
  const uint64_t size_bytes = disk->info().size_bytes;
  Errno error = co_await perform(disk, DiskIo(DiskIo::Operation::zero, 0, size_bytes));
  if (error != EOPNOTSUPP) co_return error;
  const Blocks zeros(kStepBytes);
  error = 0;
  for (uint64_t at = 0; at < size_bytes && error == 0; at += kStepBytes) {
    error = co_await perform(disk, DiskIo(DiskIo::Operation::write, at, zeros));
  }
  co_return error;
}

// The same open device, seen as having only its first `size_bytes`.
std::shared_ptr<Disk> head_of(const FileDisk& disk, uint64_t size_bytes) {
  DiskInfo info = disk.info();
  if (std::exchange(info.size_bytes, size_bytes) < size_bytes) {
    throw Error("{} is too small: each member needs {}; lower --size", info.path,
                format_size(size_bytes));
  }
  FileDescriptor copy(fcntl(disk.fd(), F_DUPFD_CLOEXEC, 0));
  if (!copy) throw Error("cannot open {}: {}", info.path, describe_errno(errno));
  return std::make_shared<FileDisk>(std::move(copy), std::move(info));
}

}  // namespace

ScratchDisks::ScratchDisks(MemberKind kind, const std::vector<std::string>& paths, int count,
                           uint64_t size_bytes)
    : kind_(kind) {
  size_bytes = round_up(size_bytes, kStepBytes);
  if (kind == MemberKind::free) {
    while (std::ssize(disks_) < count) disks_.push_back(std::make_shared<FreeDisk>(size_bytes));
  } else if (kind == MemberKind::tmpfs) {
    take(make_files(count, size_bytes), size_bytes);
  } else if (std::ssize(paths) == count) {
    take(paths, size_bytes);
  } else {
    throw Error("that shape takes {} members, and {} were named", count, paths.size());
  }
}

ScratchDisks::~ScratchDisks() {
  if (kind_ != MemberKind::given) return;
  Reactor reactor;
  for (const auto& disk : disks_) {
    if (const Errno error = reactor.run(zero_again(disk)); error != 0) {
      fmt::print(stderr, "gfraid-bench: cannot zero {} again: {}\n", printable(disk->info().path),
                 describe_errno(error));
    }
  }
}

std::vector<std::string> ScratchDisks::make_files(int count, uint64_t size_bytes) {
  if (std::filesystem::space(kTmpfs).available < count * size_bytes) {
    throw Error("{} has no room for {}; lower --size", kTmpfs, format_size(count * size_bytes));
  }
  folder_.emplace(kTmpfs);
  std::vector<std::string> paths;
  for (int slot = 0; slot < count; ++slot) {
    std::ofstream(paths.emplace_back(folder_->path() / std::to_string(slot))).close();
    std::filesystem::resize_file(paths.back(), size_bytes);
  }
  return paths;
}

void ScratchDisks::take(const std::vector<std::string>& paths, uint64_t size_bytes) {
  Reactor reactor;
  for (const DeviceMetadata& device : open_all(paths, FileDisk::Access::read_write)) {
    if (const std::optional<std::string> contents = contents_of(device)) {
      throw Error("{} holds {}; nothing was written; name blank members", device.path(), *contents);
    }
    disks_.push_back(head_of(dynamic_cast<FileDisk&>(*device.disk), size_bytes));
    if (kind_ == MemberKind::given) reactor.run(require_zeros(disks_.back()));
  }
}

}  // namespace gfraid::bench
