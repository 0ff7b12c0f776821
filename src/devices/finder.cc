#include "devices/finder.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <span>

#include "base/files.h"
#include "base/text.h"
#include "devices/access.h"
#include "devices/identity.h"
#include "devices/sysfs.h"

namespace gfraid {
namespace {

namespace fs = std::filesystem;

// Bounds the descriptors and the memory that a crowded folder costs.
constexpr size_t kPeeksAtOnce = 64;

// Also for a device that is not there at present.
bool names_block_device(const std::string& path) {
  std::error_code ignored;
  if (fs::exists(path, ignored)) return BlockDevice::at(path).has_value();
  const fs::path target =
      fs::is_symlink(path, ignored) ? fs::read_symlink(path, ignored) : fs::path(path);
  return target.native().starts_with("/dev/") && !target.native().starts_with("/dev/shm/");
}

bool names_loop_device(const std::string& path) { return path.starts_with("/dev/loop"); }

std::vector<std::string> scan_block_devices(bool loops_only) {
  std::vector<std::string> paths;
  for (const BlockDevice& device : BlockDevice::all()) {
    // Beneath device-mapper it is one path of several, or not ours.
    const bool is_mapped = std::ranges::any_of(
        device.holders(), [](const std::string& name) { return name.starts_with("dm-"); });
    if (is_mapped || device.size_bytes() <= kLogOffset) continue;
    if (!loops_only || names_loop_device(device.node())) {
      paths.push_back(stable_path(device.node()));
    }
  }
  return paths;
}

std::vector<std::string> other_places(const std::vector<KnownMember>& known) {
  std::set<fs::path> folders;
  std::vector<std::string> disks;
  for (const KnownMember& member : known) {
    if (names_block_device(member.path)) {
      disks.push_back(member.path);
    } else {
      folders.insert(fs::path(member.path).parent_path());
    }
  }
  std::vector<std::string> paths;
  if (!disks.empty()) paths = scan_block_devices(std::ranges::all_of(disks, names_loop_device));
  for (const fs::path& folder : folders) {
    for (const fs::path& entry : list_directory(folder)) {
      std::error_code error;
      const uintmax_t size_bytes = fs::file_size(entry, error);
      if (!error && size_bytes > kLogOffset && is_utf8(entry.native())) paths.push_back(entry);
    }
  }
  return paths;
}

Uuid member_uuid(const Examined& device) {
  return device.copy ? device.copy->member_uuid : device.md->member_uuid();
}

bool has_member(std::span<const Examined> devices, const Uuid& uuid) {
  return std::ranges::any_of(devices, [&](const Examined& d) { return member_uuid(d) == uuid; });
}

void keep(Sighting& sighting, Examined device) {
  const auto is_same = [&](const Examined& d) { return is_same_device(d.path(), device.path()); };
  if (std::ranges::none_of(sighting.devices, is_same)) {
    sighting.devices.push_back(std::move(device));
  }
}

bool is_from_md(const Examined& device) { return device.md && !device.md->is_signed(); }

// If md has run the array, it may have put a disk that no label knows in the place of one that is
// still here.
bool is_complete(const Sighting& sighting) {
  if (std::ranges::any_of(sighting.devices, is_from_md)) return false;
  const Label* label = sighting.label();
  return label != nullptr && std::ranges::all_of(label->members, [&](const MemberRecord& member) {
           return member.state == MemberState::removed || has_member(sighting.devices, member.uuid);
         });
}

// A copy of a member that is at its known path is passed over.
void look_elsewhere(Sighting& sighting, const Uuid& array_uuid,
                    const std::vector<KnownMember>& known) {
  const size_t settled = sighting.devices.size();
  const std::vector<std::string> paths = other_places(known);
  std::vector<std::string> unreadable;
  for (size_t first = 0; first < paths.size(); first += kPeeksAtOnce) {
    const auto batch =
        std::span(paths).subspan(first, std::min(kPeeksAtOnce, paths.size() - first));
    for (Examined& device : open_available(batch, FileDisk::Access::peek, unreadable)) {
      device.require_known_format(array_uuid);
      if (device.array_uuid() == array_uuid &&
          !has_member(std::span(sighting.devices).first(settled), member_uuid(device))) {
        keep(sighting, std::move(device));
      }
    }
  }
}

bool is_awaited(const Sighting& sighting, const KnownMember& member) {
  if (!names_block_device(member.path) || has_member(sighting.devices, member.uuid)) return false;
  const Label* label = sighting.label();
  if (label == nullptr) return true;
  const MemberRecord* record = label->find(member.uuid);
  return record != nullptr && record->is_live();
}

}  // namespace

const Label* Sighting::label() const {
  return devices.empty() ? nullptr : newest_label(devices, devices.front().array_uuid().value());
}

const MemberRecord* Sighting::record_of(const Examined& device) const {
  const Label* newest = label();
  return device.copy && newest != nullptr ? newest->find(device.copy->member_uuid) : nullptr;
}

bool Sighting::counts_on(const Examined& device) const {
  const MemberRecord* record = record_of(device);
  return !device.copy || is_from_md(device) || (record != nullptr && record->is_live());
}

Sighting find_members(const Uuid& array_uuid, const std::vector<KnownMember>& known) {
  std::vector<std::string> paths;
  paths.reserve(known.size());
  for (const KnownMember& member : known) paths.push_back(member.path);

  Sighting sighting;
  for (Examined& device : open_available(paths, FileDisk::Access::peek, sighting.notes)) {
    device.require_known_format(array_uuid);
    if (device.array_uuid() == array_uuid) {
      keep(sighting, std::move(device));
    } else {
      sighting.notes.push_back(fmt::format(
          "{}: {}", device.path(),
          device.problem.empty() ? "it is not a member of this array" : device.problem));
    }
  }
  if (!is_complete(sighting)) look_elsewhere(sighting, array_uuid, known);
  sighting.awaits_disk = std::ranges::any_of(
      known, [&](const KnownMember& member) { return is_awaited(sighting, member); });
  return sighting;
}

std::vector<std::string> block_device_paths() { return scan_block_devices(false); }

}  // namespace gfraid
