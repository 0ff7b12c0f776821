#include "frontend/device_link.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <fstream>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/keep.h"
#include "base/log.h"
#include "base/units.h"
#include "frontend/kernel_device.h"

namespace gfraid {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kClaimExtension = ".claim";
constexpr std::string_view kKeptLock = "device lock";

std::string first_line(const fs::path& path) {
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  return line;
}

}  // namespace

DeviceLink::DeviceLink(fs::path directory, std::string name)
    : directory_(std::move(directory)),
      name_(std::move(name)),
      inherited_name_(keep::find(kKeptDevice).value_or("")),
      is_left_to_heir_(!inherited_name_.empty()),
      lock_(keep::take_or_make(kKeptLock, [this] { return reserve_name(); })) {
  if (inherited_name_.empty()) {
    withdraw();
  } else {
    device_ = fs::path("/dev") / inherited_name_;
  }
}

DeviceLink::~DeviceLink() {
  if (is_left_to_heir_) return;
  withdraw();
  keep::drop(kKeptLock);
}

// The keeper of a killed daemon's device holds the lock until it has failed the device's requests.
FileDescriptor DeviceLink::reserve_name() const {
  using namespace std::chrono_literals;
  mkdir(directory_.c_str(), 0755);
  const fs::path lock_path = directory_ / fmt::format(".{}.lock", name_);
  FileDescriptor lock(open(lock_path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0600));
  if (!lock) throw Error("cannot write in {}: {}", directory_.string(), describe_errno(errno));
  for (auto waited = 0ms; flock(lock.get(), LOCK_EX | LOCK_NB) != 0; waited += 10ms) {
    if (waited >= 5s) throw Error("another daemon serves {}; stop it first", link_path().string());
    std::this_thread::sleep_for(10ms);
  }
  return lock;
}

// FNV-1a. The file system's number tells one container's /dev from another's.
uint64_t DeviceLink::identity() const {
  struct stat status{};
  fstat(lock_.get(), &status);
  uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : fmt::format("gfraid {} {}", status.st_dev, link_path().string())) {
    hash = (hash ^ static_cast<uint8_t>(letter)) * 0x100000001b3;
  }
  return hash;
}

void DeviceLink::claim(const std::string& kernel_name) {
  device_ = fs::path("/dev") / kernel_name;
  // A killed daemon may have left a link to this kernel name, which must not lead to this array.
  for (const fs::path& path : list_directory(directory_)) {
    std::error_code ignored;
    if (fs::read_symlink(path, ignored).filename() == kernel_name) unlink(path.c_str());
  }
  const fs::path path = directory_ / fmt::format(".{}{}", kernel_name, kClaimExtension);
  std::ofstream file(path);
  file << fmt::format("{}\nGFRAID_PID={}\n", claim_heading(), keep::owner_pid()) << std::flush;
  if (!file) throw Error("cannot write {}: {}", path.string(), describe_errno(errno));
}

void DeviceLink::publish() {
  // udev may have made the link already.
  if (symlink(device_.c_str(), link_path().c_str()) != 0 && !fs::is_symlink(link_path())) {
    throw Error("cannot make the link {}: {}", link_path().string(), describe_errno(errno));
  }
  log::info("{} is {}", link_path().string(), device_.string());
}

void DeviceLink::withdraw() {
  std::error_code ignored;
  for (const fs::path& path : list_directory(directory_)) {
    if (path.extension() == kClaimExtension && first_line(path) == claim_heading()) {
      unlink(path.c_str());
    }
  }
  if (fs::is_symlink(link_path(), ignored)) unlink(link_path().c_str());
}

bool DeviceLink::device_in_use() const {
  const FileDescriptor device(open(device_.c_str(), O_RDONLY | O_EXCL | O_CLOEXEC));
  return !device && errno == EBUSY;
}

uint64_t DeviceLink::device_bytes() const {
  uint64_t sectors = 0;
  std::ifstream(fs::path("/sys/block") / device_.filename() / "size") >> sectors;
  return sectors * kSectorBytes;
}

std::string DeviceLink::claim_heading() const { return "GFRAID_NAME=" + name_; }

}  // namespace gfraid
