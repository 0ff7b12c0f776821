#include "assembly/finder.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <span>
#include <utility>

#include "assembly/identity.h"
#include "assembly/inquiry.h"
#include "base/files.h"
#include "base/text.h"
#include "disk/sysfs.h"

namespace gfraid {
namespace {

namespace fs = std::filesystem;

// Bounds the descriptors and the memory that a crowded folder costs.
constexpr size_t kPeeksAtOnce = 64;

// Also works for a device that is absent at present.
bool names_block_device(const std::string& path) {
  if (is_silent(path) || !can_look_up(path)) return path.starts_with("/dev/");
  std::error_code ignored;
  if (fs::exists(path, ignored)) return BlockDevice::at(path).has_value();
  const fs::path target =
      fs::is_symlink(path, ignored) ? fs::read_symlink(path, ignored) : fs::path(path);
  return target.native().starts_with("/dev/") && !target.native().starts_with("/dev/shm/");
}

// The member is then to be found on the multipath device.
bool is_under_multipath(const std::string& path) {
  const std::optional<struct stat> status =
      path.starts_with("/dev/") ? look_up(path) : std::nullopt;
  return status && S_ISBLK(status->st_mode) && BlockDevice(status->st_rdev).is_under_multipath();
}

bool names_loop_device(const std::string& path) { return path.starts_with("/dev/loop"); }

std::vector<std::string> scan_block_devices(bool loops_only) {
  std::vector<std::string> paths;
  for (const BlockDevice& device : BlockDevice::all()) {
    // A device under device-mapper is either one path of a multipath disk, or someone else's.
    const bool is_mapped = std::ranges::any_of(
        device.holders(), [](const std::string& name) { return name.starts_with("dm-"); });
    if (is_mapped || device.is_under_multipath() || device.size_bytes() <= kLogOffset) continue;
    if (!loops_only || names_loop_device(device.node())) {
      paths.push_back(stable_path(device.node()));
    }
  }
  return paths;
}

bool could_be_member_file(const std::string& path) {
  const std::optional<struct stat> status = look_up(path);
  return status && S_ISREG(status->st_mode) && std::cmp_greater(status->st_size, kLogOffset) &&
         is_utf8(path);
}

std::vector<std::string> other_places(const std::vector<KnownMember>& known) {
  std::set<fs::path> folders;
  std::set<fs::path> hung_folders;
  std::vector<std::string> disks;
  for (const KnownMember& member : known) {
    if (names_block_device(member.path)) {
      disks.push_back(member.path);
    } else {
      (is_silent(member.path) ? hung_folders : folders).insert(fs::path(member.path).parent_path());
    }
  }
  std::vector<std::string> paths;
  if (!disks.empty()) paths = scan_block_devices(std::ranges::all_of(disks, names_loop_device));
  for (const fs::path& folder : folders) {
    if (hung_folders.contains(folder)) continue;
    for (const fs::path& entry : list_directory(folder)) {
      if (could_be_member_file(entry)) paths.push_back(entry);
    }
  }
  return paths;
}

Uuid member_uuid(const DeviceMetadata& device) {
  return device.copy ? device.copy->member_uuid : device.md->member_uuid();
}

bool has_member(std::span<const DeviceMetadata> devices, const Uuid& uuid) {
  return std::ranges::any_of(devices,
                             [&](const DeviceMetadata& d) { return member_uuid(d) == uuid; });
}

void keep(FoundDevices& found_devices, DeviceMetadata device) {
  const auto is_same = [&](const DeviceMetadata& d) {
    return member_uuid(d) == member_uuid(device) && is_same_device(d.path(), device.path());
  };
  if (std::ranges::none_of(found_devices.devices, is_same)) {
    found_devices.devices.push_back(std::move(device));
  }
}

bool is_from_md(const DeviceMetadata& device) { return device.md && !device.md->is_signed(); }

// Whether the search can stop. Never if md has run the array: md may have replaced a member that is
// still present with a disk that no label knows.
bool is_complete(const FoundDevices& found_devices) {
  if (std::ranges::any_of(found_devices.devices, is_from_md)) return false;
  const Label* label = found_devices.label();
  return label != nullptr && std::ranges::all_of(label->members, [&](const MemberRecord& member) {
           return member.state == MemberState::removed ||
                  has_member(found_devices.devices, member.uuid);
         });
}

bool is_awaited(const FoundDevices& found_devices, const KnownMember& member) {
  if (has_member(found_devices.devices, member.uuid) || is_silent(member.path) ||
      !names_block_device(member.path)) {
    return false;
  }
  const Label* label = found_devices.label();
  if (label == nullptr) return true;
  const MemberRecord* record = label->find(member.uuid);
  return record != nullptr && record->is_live();
}

class Search {
 public:
  Search(const Uuid& array_uuid, const std::vector<KnownMember>& known,
         const OpenPatience& patience, Await await)
      : array_uuid_(array_uuid), known_(known), patience_(patience), await_(await) {}

  FoundDevices run() {
    look_at_known_paths();
    if (!is_complete(found_devices_)) look_elsewhere();
    found_devices_.awaits_disk = std::ranges::any_of(
        known_, [this](const KnownMember& member) { return is_awaited(found_devices_, member); });
    return std::move(found_devices_);
  }

 private:
  void look_at_known_paths() {
    std::vector<std::string> paths;
    paths.reserve(known_.size());
    for (const KnownMember& member : known_) {
      if (!is_under_multipath(member.path)) paths.push_back(member.path);
    }
    for (DeviceMetadata& device : peek_at(paths, found_devices_.notes)) {
      if (device.array_uuid() == array_uuid_) {
        keep(found_devices_, std::move(device));
      } else {
        found_devices_.notes.push_back(fmt::format(
            "{}: {}", device.path(),
            device.problem.empty() ? "it is not a member of this array" : device.problem));
      }
    }
  }

  // Searches beyond the known paths. Ignores copies of members that were found at
  // their known paths.
  void look_elsewhere() {
    const size_t settled = found_devices_.devices.size();
    std::vector<std::string> paths = other_places(known_);
    std::erase_if(paths, is_silent);
    std::vector<std::string> unreadable;
    for (size_t first = 0; first < paths.size(); first += kPeeksAtOnce) {
      const auto batch =
          std::span(paths).subspan(first, std::min(kPeeksAtOnce, paths.size() - first));
      for (DeviceMetadata& device : peek_at(batch, unreadable)) {
        if (device.array_uuid() == array_uuid_ && !hangs_since_it_left(device) &&
            !has_member(std::span(found_devices_.devices).first(settled), member_uuid(device))) {
          keep(found_devices_, std::move(device));
        }
      }
    }
  }

  // Whether the device is a dropped member whose known path hangs. If so, this is a second path to
  // a disk on which an old write may still land.
  bool hangs_since_it_left(const DeviceMetadata& device) const {
    const auto known = std::ranges::find(known_, member_uuid(device), &KnownMember::uuid);
    return known != known_.end() && is_silent(known->path) && !found_devices_.counts_on(device) &&
           found_devices_.label() != nullptr;
  }

  std::vector<DeviceMetadata> peek_at(std::span<const std::string> paths,
                                      std::vector<std::string>& notes) const {
    const Duration left = patience_.limit - (std::chrono::steady_clock::now() - began_);
    const OpenPatience patience{std::max(left, kShortOpenTimeout), patience_.stop,
                                std::bind_front(&Search::can_spare, this)};
    std::vector<DeviceMetadata> devices =
        open_available(paths, FileDisk::Access::peek, notes, patience);
    for (const DeviceMetadata& device : devices) device.require_known_format(array_uuid_);
    return devices;
  }

  bool can_spare(const std::string& path, const std::vector<DeviceMetadata>& answered) const {
    FoundDevices so_far{found_devices_.devices};
    std::ranges::copy_if(answered, std::back_inserter(so_far.devices),
                         [this](const DeviceMetadata& d) { return d.array_uuid() == array_uuid_; });
    const Label* label = so_far.label();
    if (label == nullptr) return false;
    const auto count_found = [&](MemberState state) {
      return std::ranges::count_if(label->members, [&](const MemberRecord& member) {
        return member.state == state && has_member(so_far.devices, member.uuid);
      });
    };
    if (await_ == Await::enough_members &&
        count_found(MemberState::active) >= label->geometry.data_members) {
      return true;
    }
    if (std::ranges::any_of(so_far.devices, is_from_md)) return false;

    // A device at an unknown path may still be a member that has moved.
    const bool is_known = std::ranges::count(known_, path, &KnownMember::path) > 0;
    return std::ranges::none_of(label->members, [&](const MemberRecord& member) {
      if (has_member(so_far.devices, member.uuid)) return false;
      if (!is_known) return member.is_live();
      return (member.is_live() || member.state == MemberState::spare) &&
             std::ranges::count(known_, KnownMember{member.uuid, path}) > 0;
    });
  }

  const Uuid& array_uuid_;
  const std::vector<KnownMember>& known_;
  const OpenPatience& patience_;
  const Await await_;
  const Instant began_ = std::chrono::steady_clock::now();
  FoundDevices found_devices_;
};

}  // namespace

const Label* FoundDevices::label() const {
  return devices.empty() ? nullptr : newest_label(devices, devices.front().array_uuid().value());
}

const MemberRecord* FoundDevices::record_of(const DeviceMetadata& device) const {
  const Label* newest = label();
  return device.copy && newest != nullptr ? newest->find(device.copy->member_uuid) : nullptr;
}

bool FoundDevices::counts_on(const DeviceMetadata& device) const {
  const MemberRecord* record = record_of(device);
  return !device.copy || is_from_md(device) || (record != nullptr && record->is_live());
}

FoundDevices find_members(const Uuid& array_uuid, const std::vector<KnownMember>& known,
                          const OpenPatience& patience, Await await) {
  return Search(array_uuid, known, patience, await).run();
}

std::vector<std::string> block_device_paths() { return scan_block_devices(false); }

}  // namespace gfraid
