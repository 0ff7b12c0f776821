#include "assembly/claim.h"

#include <fmt/format.h>

#include "assembly/identity.h"
#include "assembly/inquiry.h"
#include "assembly/signature.h"
#include "base/text.h"

namespace gfraid {
namespace {

using Signature = std::optional<std::string>;

// Gives the device to a function that uses libblkid, which knows no deadline.
Signature probe_within(Duration limit, const DeviceMetadata& device,
                       const std::function<Signature(const FileDisk&)>& probe) {
  const auto disk = std::dynamic_pointer_cast<FileDisk>(device.disk);
  std::optional<Signature> answer = ask_within<Signature>(
      limit, {device.path(), Question::Topic::signatures}, [disk, probe] { return probe(*disk); });
  if (!answer) throw Error("{}", describe_silence(device.path(), limit));
  return std::move(*answer);
}

Signature new_contents_of(const DeviceMetadata& device, Duration limit) {
  const std::string ignored_type = device.md || device.has_marker ? "linux_raid_member" : "";
  return probe_within(limit, device, [ignored_type](const FileDisk& disk) {
    return find_signature(disk.fd(), disk.info().path, ignored_type);
  });
}

void wipe(const DeviceMetadata& device, Duration limit) {
  probe_within(limit, device, [](const FileDisk& disk) {
    wipe_signatures(disk.fd(), disk.info().path);
    forget_partitions(disk.claim_fd());
    return Signature();
  });
}

}  // namespace

std::optional<std::string> contents_of(const DeviceMetadata& device, Duration limit) {
  if (device.copy) return fmt::format("a member of the gfraid array {}", device.copy->label.name);
  if (device.later_array) return "a member of an array from a later gfraid";
  if (device.md) return fmt::format("a member of the md array {}", device.md->name());
  if (device.table_of) return "the checksums of the gfraid array " + device.table_of->to_string();
  return new_contents_of(device, limit);
}

std::optional<std::string> sign_of_reuse(const DeviceMetadata& member, Duration limit) {
  try {
    if (const auto contents = new_contents_of(member, limit)) return "it now holds " + *contents;
  } catch (const ThreadShortage&) {
    throw;
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

// Checks the devices read-only first. When a device that was open for writing is closed, even after
// a refusal, udev hands it to md or LVM again.
Claim::Claim(std::span<const std::string> paths, bool force, const LiveMemberLookup& live_members,
             std::optional<Uuid> own_array, const OpenPatience& patience)
    : limit_(patience.limit) {
  for (const auto access : {FileDisk::Access::read_only, FileDisk::Access::read_write}) {
    devices_.clear();
    devices_ = open_all(paths, access, patience);
    require_no_live_member(devices_, live_members);
    find_occupied(force, own_array);
  }
}

void Claim::find_occupied(bool force, std::optional<Uuid> own_array) {
  occupied_.clear();
  std::vector<std::string> findings;
  for (size_t i = 0; i < devices_.size(); ++i) {
    const bool is_own = own_array && devices_[i].array_uuid() == own_array;
    if (const auto contents =
            is_own ? new_contents_of(devices_[i], limit_) : contents_of(devices_[i], limit_)) {
      findings.push_back(fmt::format("{} holds {}", devices_[i].path(), *contents));
      occupied_.push_back(i);
    }
  }
  if (!force && !findings.empty()) {
    throw Error("{}; nothing was written; to destroy that, add --force", fmt::join(findings, "; "));
  }
}

std::vector<DeviceMetadata> Claim::take() {
  require_separate_disks(devices_);
  for (const size_t i : occupied_) {
    wipe(devices_[i], limit_);
    devices_[i].copy.reset();
  }
  occupied_.clear();
  return std::move(devices_);
}

std::string member_path(const std::string& typed) {
  std::string path = stable_path(typed);
  if (!is_utf8(path)) {
    throw Error("the path {} is not UTF-8, so a config cannot hold it; rename it, or link to it",
                printable(path));
  }
  return path;
}

std::vector<std::string> member_paths(std::span<const std::string> typed) {
  std::vector<std::string> paths;
  for (const std::string& path : typed) paths.push_back(member_path(path));
  return paths;
}

}  // namespace gfraid
