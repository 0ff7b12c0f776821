#include "disk/sysfs.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <cstdlib>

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

}  // namespace gfraid
