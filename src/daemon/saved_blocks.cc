#include "daemon/saved_blocks.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <cerrno>

#include "base/blocking.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"

namespace gfraid {
namespace {

constexpr const char* kBlockExtension = ".bin";

// The reserve to leave free is a tenth of the file system, but no more than this.
constexpr uint64_t kMaxReserveBytes = 2 * kGiB;
constexpr uint64_t kMaxReserveFiles = 100'000;

uint64_t count_blocks(const std::filesystem::path& folder) {
  return std::ranges::count(list_directory(folder), kBlockExtension,
                            [](const std::filesystem::path& path) { return path.extension(); });
}

void require_reserve(const std::filesystem::path& folder, uint64_t bytes) {
  struct statvfs space{};
  if (::statvfs(folder.c_str(), &space) != 0) {
    throw Error("cannot tell how full {} is: {}", folder.string(), describe_errno(errno));
  }
  // A file system with no fixed number of blocks, or of files, gives zeros.
  const uint64_t reserve_bytes = std::min(space.f_blocks * space.f_frsize / 10, kMaxReserveBytes);
  if (space.f_blocks != 0 && space.f_bavail * space.f_frsize < reserve_bytes + bytes) {
    throw Error("the file system of {} is down to its last {}", folder.string(),
                format_size(reserve_bytes));
  }
  if (space.f_files != 0 && space.f_favail <= std::min(space.f_files / 10, kMaxReserveFiles)) {
    throw Error("the file system of {} has few inodes left", folder.string());
  }
}

}  // namespace

Task<std::string> SavedBlocks::save(std::string name, std::span<const std::byte> bytes) {
  repeat_refusal();
  const std::filesystem::path path = folder_ / (name + kBlockExtension);
  std::function<void()> work = [&] { write(path, bytes); };
  co_await run_blocking(std::move(work));
  co_return path.string();
}

void SavedBlocks::repeat_refusal() {
  const std::lock_guard lock(refusal_mutex_);
  if (Clock::now() < refuse_until_) throw Error("{}", refusal_);
}

void SavedBlocks::write(const std::filesystem::path& path, std::span<const std::byte> bytes) {
  const std::lock_guard turn(folder_mutex_);
  try {
    make_directories(folder_, 0700);
    require_room(bytes.size());
    write_file_durably(path, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}, 0600,
                       IfExists::refuse);
    ++blocks_;
  } catch (const Error& error) {
    const std::lock_guard lock(refusal_mutex_);
    refusal_ = fmt::format("{}; make room there, or set saved_blocks_directory", error.what());
    refuse_until_ = Clock::now() + limits_.recheck_interval;
    throw Error("{}", refusal_);
  }
}

void SavedBlocks::require_room(uint64_t bytes) {
  if (Clock::now() >= recount_at_) {
    blocks_ = count_blocks(folder_);
    recount_at_ = Clock::now() + limits_.recheck_interval;
  }
  if (blocks_ >= limits_.max_blocks) {
    throw Error("{} has reached its limit of {}", folder_.string(),
                count_of(limits_.max_blocks, "block"));
  }
  require_reserve(folder_, bytes);
}

}  // namespace gfraid
