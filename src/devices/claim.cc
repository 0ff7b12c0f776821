#include "devices/claim.h"

#include <fmt/format.h>

#include "base/text.h"
#include "devices/access.h"
#include "devices/identity.h"
#include "devices/signature.h"

namespace gfraid {
namespace {

int descriptor_of(const Examined& device) { return dynamic_cast<FileDisk&>(*device.disk).fd(); }

std::optional<std::string> new_contents_of(const Examined& member) {
  return find_signature(descriptor_of(member), member.path(), member.md ? "linux_raid_member" : "");
}

}  // namespace

std::optional<std::string> contents_of(const Examined& device) {
  if (device.copy) return fmt::format("a member of the gfraid array {}", device.copy->label.name);
  if (device.later_array) return "a member of an array from a later gfraid";
  if (device.md) return fmt::format("a member of the md array {}", device.md->name());
  return find_signature(descriptor_of(device), device.path());
}

std::optional<std::string> sign_of_reuse(const Examined& member) {
  try {
    if (const auto contents = new_contents_of(member)) return "it now holds " + *contents;
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

// It looks read-only first. udev answers the closing of a device that was open for writing, even
// after a refusal, by handing it to md or LVM again.
Claim::Claim(std::span<const std::string> paths, bool force, const LiveMemberLookup& live_members,
             std::optional<Uuid> own_array) {
  for (const auto access : {FileDisk::Access::read_only, FileDisk::Access::read_write}) {
    devices_.clear();
    devices_ = open_all(paths, access);
    require_no_live_member(devices_, live_members);
    find_occupied(force, own_array);
  }
}

void Claim::find_occupied(bool force, std::optional<Uuid> own_array) {
  occupied_.clear();
  std::vector<std::string> findings;
  for (size_t i = 0; i < devices_.size(); ++i) {
    const bool is_own = own_array && devices_[i].array_uuid() == own_array;
    if (const auto contents = is_own ? new_contents_of(devices_[i]) : contents_of(devices_[i])) {
      findings.push_back(fmt::format("{} holds {}", devices_[i].path(), *contents));
      occupied_.push_back(i);
    }
  }
  if (!force && !findings.empty()) {
    throw Error("{}; nothing was written; to destroy that, add --force", fmt::join(findings, "; "));
  }
}

std::vector<Examined> Claim::take() {
  require_separate_disks(devices_);
  for (const size_t i : occupied_) {
    wipe_signatures(descriptor_of(devices_[i]), devices_[i].path());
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
