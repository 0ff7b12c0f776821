#include "assembly/identity.h"

#include <sys/stat.h>

#include <filesystem>
#include <limits>
#include <optional>
#include <vector>

#include "assembly/inquiry.h"
#include "base/files.h"
#include "base/range_set.h"
#include "disk/sysfs.h"

namespace gfraid {
namespace {

namespace fs = std::filesystem;

// A part of a whole disk, whose `inode` is zero, or of a regular file.
struct Extent {
  dev_t device = 0;
  ino_t inode = 0;
  Range bytes{0, std::numeric_limits<uint64_t>::max()};

  bool is_beside(const Extent& other) const {
    return device == other.device && inode == other.inode;
  }
  bool overlaps(const Extent& other) const {
    return is_beside(other) && bytes.begin < other.bytes.end && other.bytes.begin < bytes.end;
  }
};

std::optional<Extent> extent_of(const std::string& path);

Extent extent_of(const BlockDevice& device) {
  std::optional<Extent> below;
  if (const std::optional<BlockDevice> disk = device.parent()) {
    below = extent_of(*disk);
  } else if (const std::optional<std::string> file = device.backing_path()) {
    below = extent_of(*file);
  }
  if (!below) return {.device = device.number()};
  const uint64_t begin = below->bytes.begin + device.offset_bytes();
  return {below->device, below->inode, {begin, begin + device.size_bytes()}};
}

std::optional<Extent> extent_of(const std::string& path) {
  const std::optional<struct stat> status = look_up(path);
  if (!status) return std::nullopt;
  if (S_ISBLK(status->st_mode)) return extent_of(BlockDevice(status->st_rdev));
  return Extent{status->st_dev, status->st_ino};
}

std::optional<std::string> name_by_id(const BlockDevice& device) {
  std::optional<std::string> best;
  for (const fs::path& link : list_directory("/dev/disk/by-id")) {
    const std::optional<BlockDevice> target = BlockDevice::at(link);
    if (!target || target->number() != device.number()) continue;
    // Prefer a name made of model and serial number, since those are printed on the disk.
    const std::string name = link.filename();
    if (!name.starts_with("wwn-") && !name.starts_with("nvme-eui.")) return link;
    best = link;
  }
  return best;
}

}  // namespace

bool share_storage(const std::string& a, const std::string& b) {
  const std::optional<Extent> first = extent_of(a);
  const std::optional<Extent> second = extent_of(b);
  return first && second && first->overlaps(*second);
}

bool is_same_device(const std::string& a, const std::string& b) {
  const std::optional<Extent> first = extent_of(a);
  const std::optional<Extent> second = extent_of(b);
  return first && second && first->is_beside(*second) && first->bytes.begin == second->bytes.begin;
}

bool would_lie_on(const std::string& path, const std::string& device) {
  const std::optional<struct stat> folder = look_up(fs::path(path).parent_path());
  const std::optional<Extent> whole = extent_of(device);
  return folder && whole && extent_of(BlockDevice(folder->st_dev)).overlaps(*whole);
}

void require_distinct(std::span<const std::string> paths) {
  std::vector<std::optional<Extent>> extents;
  for (const std::string& path : paths) {
    const std::optional<Extent> extent = extent_of(path);
    for (size_t earlier = 0; extent && earlier < extents.size(); ++earlier) {
      if (!extents[earlier] || !extents[earlier]->overlaps(*extent)) continue;
      if (paths[earlier] == path) throw Error("{} is named twice; name each device once", path);
      throw Error("{} and {} are the same device, or overlap; name each device once",
                  paths[earlier], path);
    }
    extents.push_back(extent);
  }
}

std::string absolute_path(const std::string& path) {
  if (path.empty()) throw Error("a path cannot be empty");
  const fs::path absolute = fs::absolute(path);
  const fs::path tidy = absolute.lexically_normal();
  if (!can_look_up(absolute)) return absolute;
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(absolute, error);
  if (error) return absolute;
  return fs::weakly_canonical(tidy, error) == resolved ? tidy : resolved;
}

std::string stable_path(const std::string& path) {
  std::string absolute = absolute_path(path);
  if (!can_look_up(absolute)) return absolute;
  const std::optional<BlockDevice> device = BlockDevice::at(absolute);
  if (!device || absolute.starts_with("/dev/disk/by-id/")) return absolute;
  return name_by_id(*device).value_or(absolute);
}

}  // namespace gfraid
