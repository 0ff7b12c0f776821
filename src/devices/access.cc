#include "devices/access.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <optional>

#include "base/error.h"
#include "devices/identity.h"
#include "devices/sysfs.h"
#include "runtime/reactor.h"

namespace gfraid {
namespace {

using Access = FileDisk::Access;

bool is_locked(const std::string& path, Access access) {
  const FileDescriptor fd(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  const int kind = access == Access::read_write ? LOCK_EX : LOCK_SH;
  return fd && ::flock(fd.get(), kind | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

// What the locks on the path itself do not show.
std::optional<std::string> hidden_user(const std::string& path, Access access) {
  if (const std::optional<BlockDevice> device = BlockDevice::at(path)) {
    if (const std::vector<std::string> holders = device->holders(); !holders.empty()) {
      const char* remedy = holders[0].starts_with("md") ? "mdadm --stop" : "dmsetup remove";
      return fmt::format("/dev/{0}; if that can go, run: {1} /dev/{0}", holders[0], remedy);
    }
    const std::optional<std::string> file = device->parent().value_or(*device).backing_path();
    if (!file || !is_locked(*file, access)) return std::nullopt;
    return fmt::format("whatever has locked {}, the file behind it; stop that first", *file);
  }
  if (access != Access::read_write) return std::nullopt;
  for (const BlockDevice& loop : BlockDevice::all()) {
    if (const auto file = loop.backing_path(); file && is_same_device(*file, path)) {
      return fmt::format("{0}; name that instead, or run: losetup --detach {0}", loop.node());
    }
  }
  return std::nullopt;
}

std::shared_ptr<FileDisk> open_device(const std::string& path, Access access) {
  if (access != Access::peek) {
    if (const auto user = hidden_user(path, access)) {
      throw DiskBusy("{} is in use by {}", path, *user);
    }
  }
  return FileDisk::open(path, access);
}

std::vector<Examined> examine_now(std::vector<std::shared_ptr<Disk>> disks) {
  if (disks.empty()) return {};
  return Reactor().run(examine(std::move(disks)));
}

}  // namespace

std::vector<Examined> open_all(std::span<const std::string> paths, Access access) {
  require_distinct(paths);
  std::vector<std::shared_ptr<Disk>> disks;
  for (const std::string& path : paths) disks.push_back(open_device(path, access));
  return examine_now(std::move(disks));
}

std::vector<Examined> open_available(std::span<const std::string> paths, Access access,
                                     std::vector<std::string>& notes, IfBusy if_busy) {
  std::vector<std::shared_ptr<Disk>> disks;
  for (const std::string& path : paths) {
    try {
      disks.push_back(open_device(path, access));
    } catch (const DiskBusy& error) {
      if (if_busy == IfBusy::refuse) throw;
      notes.emplace_back(error.what());
    } catch (const Error& error) {
      notes.emplace_back(error.what());
    }
  }
  return examine_now(std::move(disks));
}

}  // namespace gfraid
