#include "disk/refusal.h"

#include <unistd.h>

#include <cerrno>

#include "base/text.h"
#include "disk/sysfs.h"

namespace gfraid {
namespace {

std::string describe_user(const std::string& path) {
  if (const std::optional<BlockDevice> device = BlockDevice::at(path)) {
    if (const std::vector<Mount> mounts = device->mounts(); !mounts.empty()) {
      return fmt::format("it is mounted; if that can go, run: umount {}",
                         shell_word(mounts[0].point));
    }
    if (const std::vector<std::string> areas = device->swap_areas(); !areas.empty()) {
      return fmt::format("it is swap space; if that can go, run: swapoff {}", areas[0]);
    }
    for (const BlockDevice& partition : device->partitions()) {
      if (const std::vector<std::string> holders = partition.holders(); !holders.empty()) {
        return fmt::format("/dev/{} is built on {}; if that can go, stop or remove it", holders[0],
                           partition.node());
      }
    }
  }
  return "it is held by gfraid, md, device-mapper or another program; stop whatever holds it";
}

std::string remedy_for(Errno error, const std::string& path) {
  switch (error) {
    case EACCES:
      return "run this as root, or as a user who may read and write it";
    case EPERM:
      return BlockDevice::at(path) ? "if this is a container or a service, allow it that device"
                                   : "if it is immutable, run: chattr -i " + shell_word(path);
    case EROFS:
      return BlockDevice::at(path) ? "it is write-protected; look for a switch, and in dmesg"
                                   : "mount its file system read-write";
    case ETXTBSY:
      return "it is a swap file or a running program; name another";
    case EMFILE:
    case ENFILE:
      return "raise ulimit -n";
    case EIO:
    case ENODEV:
    case ENOMEDIUM:
    case ENXIO:
      return "no disk answers there; check its cable and its power, and look in dmesg";
    default:
      return "check the path";
  }
}

}  // namespace

void refuse_to_open(const std::string& path, Errno error) {
  if (error == EBUSY) throw DiskBusy("{} is in use: {}", path, describe_user(path));
  throw Error("cannot open {}: {}; {}", path, describe_errno(error), remedy_for(error, path));
}

void require_usable_kind(const std::string& path, const struct stat& status, bool writes) {
  if (S_ISREG(status.st_mode)) return;
  if (!S_ISBLK(status.st_mode)) {
    throw Error("{} is neither a block device nor a regular file; name one of those", path);
  }
  const BlockDevice device(status.st_rdev);
  if (writes && device.is_read_only()) {
    throw Error("{} is read-only; unless the disk itself protects it, run: blockdev --setrw {}",
                path, shell_word(path));
  }
  if (writes && device.is_zoned()) {
    throw Error("{} is a zoned disk, which takes writes only in sequence; use another", path);
  }
}

}  // namespace gfraid
