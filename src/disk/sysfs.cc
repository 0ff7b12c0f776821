#include "disk/sysfs.h"

#include <mntent.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <memory>

#include "base/files.h"
#include "base/units.h"

namespace gfraid {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDevicesByNumber = "/sys/dev/block";

// Parses a device number such as "8:16".
dev_t parse_number(const std::string& text) {
  char* colon = nullptr;
  const auto high = static_cast<unsigned>(std::strtoul(text.c_str(), &colon, 10));
  if (*colon != ':') return 0;
  return makedev(high, static_cast<unsigned>(std::strtoul(colon + 1, nullptr, 10)));
}

// Without the padding that disks give their texts, and without the `header` of a SCSI page.
std::string read_text(const fs::path& path, size_t header = 0) {
  std::ifstream file(path);
  std::string text(256, 0);
  file.ignore(static_cast<std::streamsize>(header)).read(text.data(), std::ssize(text));
  constexpr std::string_view kPadding(" \n\0", 3);
  text.erase(text.find_last_not_of(kPadding) + 1);
  return text.erase(0, text.find_first_not_of(kPadding));
}

// Where the device at `path` begins in `whole`, if it is that or a partition of it.
std::optional<uint64_t> offset_in(const BlockDevice& whole, const std::string& path) {
  const auto device = path.starts_with("/dev/") ? BlockDevice::at(path) : std::nullopt;
  if (!device) return std::nullopt;
  if (device->number() == whole.number()) return 0;
  const std::optional<BlockDevice> parent = device->parent();
  const bool is_part = parent && parent->number() == whole.number();
  return is_part ? std::optional(device->offset_bytes()) : std::nullopt;
}

}  // namespace

BlockDevice::BlockDevice(dev_t number)
    : number_(number),
      folder_(fmt::format("{}/{}:{}", kDevicesByNumber, major(number), minor(number))) {}

std::optional<BlockDevice> BlockDevice::at(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISBLK(status.st_mode)) return std::nullopt;
  return BlockDevice(status.st_rdev);
}

std::vector<BlockDevice> BlockDevice::all() {
  std::vector<BlockDevice> devices;
  for (const fs::path& entry : list_directory(kDevicesByNumber)) {
    devices.emplace_back(parse_number(entry.filename()));
  }
  return devices;
}

std::string BlockDevice::node() const {
  std::error_code ignored;
  std::string name = fs::read_symlink(folder_, ignored).filename();
  std::ranges::replace(name, '!', '/');
  return "/dev/" + name;
}

uint64_t BlockDevice::size_bytes() const { return read_number(folder_ / "size") * kSectorBytes; }

uint64_t BlockDevice::offset_bytes() const {
  return read_number(folder_ / "start") * kSectorBytes + read_number(folder_ / "loop/offset");
}

uint64_t BlockDevice::queue_attribute(const char* name) const {
  return read_number(parent().value_or(*this).folder_ / "queue" / name);
}

bool BlockDevice::zeroes_by_writing() const {
  std::vector<BlockDevice> devices{*this};
  while (!devices.empty()) {
    const fs::path folder = devices.back().parent().value_or(devices.back()).folder_;
    devices.pop_back();
    for (const fs::path& entry : list_directory(folder / "device/scsi_disk")) {
      if (read_attribute(entry / "zeroing_mode") == "writesame") return true;
    }
    for (const fs::path& entry : list_directory(folder / "slaves")) {
      devices.emplace_back(parse_number(read_attribute(entry / "dev").value_or("")));
    }
  }
  return false;
}

std::optional<BlockDevice> BlockDevice::parent() const {
  if (!read_attribute(folder_ / "partition")) return std::nullopt;
  return BlockDevice(parse_number(read_attribute(folder_ / "../dev").value_or("")));
}

std::vector<BlockDevice> BlockDevice::partitions() const {
  std::vector<BlockDevice> found;
  for (const fs::path& entry : list_directory(folder_)) {
    if (!read_attribute(entry / "partition")) continue;
    found.emplace_back(parse_number(read_attribute(entry / "dev").value_or("")));
  }
  return found;
}

std::optional<std::string> BlockDevice::backing_path() const {
  return read_attribute(folder_ / "loop/backing_file");
}

std::vector<std::string> BlockDevice::holders() const {
  std::vector<std::string> names;
  for (const fs::path& entry : list_directory(folder_ / "holders")) {
    names.push_back(entry.filename());
  }
  return names;
}

bool BlockDevice::is_under_multipath() const {
  return std::ranges::any_of(parent().value_or(*this).holders(), [](const std::string& holder) {
    return read_text(fs::path("/sys/class/block") / holder / "dm/uuid").starts_with("mpath-");
  });
}

std::vector<Mount> BlockDevice::mounts() const {
  std::vector<Mount> mounts;
  const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent("/proc/self/mounts", "re"),
                                                    endmntent);
  std::array<char, 16384> texts{};
  for (mntent entry{};
       table && getmntent_r(table.get(), &entry, texts.data(), texts.size()) != nullptr;) {
    if (const std::optional<uint64_t> offset = offset_in(*this, entry.mnt_fsname)) {
      mounts.push_back({entry.mnt_dir, entry.mnt_type, *offset});
    }
  }
  return mounts;
}

std::vector<std::string> BlockDevice::swap_areas() const {
  std::vector<std::string> nodes;
  std::ifstream table("/proc/swaps");
  for (std::string node, rest; std::getline(table >> node, rest);) {
    if (offset_in(*this, node)) nodes.push_back(node);
  }
  return nodes;
}

std::string BlockDevice::model() const {
  return read_text(parent().value_or(*this).folder_ / "device/model");
}

// virtio, NVMe and SCSI each have their own place for it.
std::string BlockDevice::serial() const {
  const fs::path disk = parent().value_or(*this).folder_;
  std::string serial = read_text(disk / "serial");
  if (serial.empty()) serial = read_text(disk / "device/serial");
  return serial.empty() ? read_text(disk / "device/vpd_pg80", 4) : serial;
}

bool BlockDevice::is_read_only() const { return read_number(folder_ / "ro") != 0; }

bool BlockDevice::is_zoned() const { return read_text(folder_ / "queue/zoned") == "host-managed"; }

}  // namespace gfraid
