#include "daemon/admin.h"

#include <algorithm>

#include "assembly/identity.h"
#include "daemon/live_members.h"
#include "daemon/table_device.h"

namespace gfraid {
namespace {

Uuid uuid_of(const MemberReport& member) { return Uuid::parse(member.uuid).value(); }

const MemberReport* member_at(const std::string& path, const Report& report) {
  const auto member = std::ranges::find_if(report.members, [&](const MemberReport& m) {
    return !m.is_gone() && (m.path == path || is_same_device(m.path, path));
  });
  return member != report.members.end() ? &*member : nullptr;
}

// If a path names both an open device and a departed member, the open device wins.
Uuid find_member(const std::string& word, const Report& report) {
  if (const MemberReport* member = member_at(word, report); member && word.starts_with('/')) {
    return uuid_of(*member);
  }
  const std::optional<Uuid> uuid = Uuid::parse(word);
  for (const MemberReport& member : report.all_members()) {
    if (member.uuid.empty()) continue;
    if ((member.slot && std::to_string(*member.slot) == word) || uuid == uuid_of(member) ||
        (word.starts_with('/') && (member.path == word || is_same_device(member.path, word)))) {
      return uuid_of(member);
    }
  }
  throw Error(
      "{0} has no member {1:.4096}; name one by path, slot or UUID, as in: gfraid status {0}",
      report.name, word);
}

bool is_returning(const DeviceMetadata& device, const Report& report) {
  return device.copy && device.copy->label.array_uuid.to_string() == report.uuid;
}

RepairMode scrub_mode_of(const Request& request) {
  if (request.check_only) return RepairMode::check;
  if (request.trust_parity) return RepairMode::trust_parity;
  return request.trust_data ? RepairMode::trust_data : RepairMode::heal;
}

std::optional<Layout> layout_of(const Request& request) {
  if (request.layout.empty()) return std::nullopt;
  if (!request.devices.empty()) throw Error("a change of layout takes no device");
  if (request.layout == "md") return Layout::md;
  if (request.layout == "rotating") return Layout::rotating;
  throw Error("the layouts are md and rotating, not \"{:.40}\"", request.layout);
}

void require_one_device(const Request& request) {
  if (request.devices.size() != 1) throw Error("{} takes one device", request.command);
}

void require_outsiders(const std::vector<std::string>& paths, const Report& report) {
  if (report.state == "failed") {
    throw Error("{0} has failed, and takes no device; see: gfraid status {0}", report.name);
  }
  for (const std::string& path : paths) {
    if (share_storage(path, report.block_device)) {
      throw Error("{} is the volume of {} itself; name a disk", path, report.name);
    }
    for (const MemberReport& member : report.members) {
      if (member.is_gone() || !share_storage(path, member.path)) continue;
      throw Error("{} is in use as {} of {}; name another device{}", path,
                  member.slot ? fmt::format("slot {}", *member.slot) : "a spare", report.name,
                  member.slot ? "" : ", or remove the spare first");
    }
  }
}

}  // namespace

std::vector<Uuid> Admin::carry_out(const Request& request, const Report& report) {
  const std::string& command = request.command;
  if (report.read_only) {
    throw Error("{0} runs read-only; first run: gfraid stop {0} && gfraid start {0}", report.name);
  }
  if (command == "add") return add(request, report);
  if (command == "replace") return {replace(request, report)};
  if (command == "add-parity") return {add_parity(request, report)};
  if (command == "grow" || command == "reshape") return reshape(request, report);
  if (command == "fail" || command == "remove") {
    const Uuid member = find_member(request.member, report);
    if (command == "fail") array_.call(&Array::fail, member, request.force);
    if (command == "remove") array_.call(&Array::remove, member);
    return {member};
  }

  if (command == "clear") {
    std::optional<Uuid> member;
    if (!request.member.empty()) member = find_member(request.member, report);
    array_.call(&Array::clear, member);
  } else if (command == "checksums-on") {
    turn_on_checksums(request, report);
  } else if (command == "checksums-off") {
    array_.call(&Array::turn_off_checksums);
    config_file_.set_checksum_table("");
  } else if (command == "scrub") {
    array_.call(&Array::scrub, scrub_mode_of(request));
  } else if (command == "pause" || command == "resume") {
    array_.call(&Array::pause_tasks, command == "pause");
  } else if (command == "limit") {
    array_.call(&Array::limit_tasks, request.bytes_per_second);
  } else if (command == "rename") {
    require_valid_name(request.name);
    array_.call(&Array::rename, request.name);
  } else if (command == "cancel") {
    array_.call(&Array::cancel_task);
  } else {
    throw Error("the daemon knows no command \"{:.40}\"; it may be older than this gfraid",
                command);
  }
  return {};
}

std::vector<Uuid> Admin::add(const Request& request, const Report& report) {
  require_distinct(request.devices);
  std::vector<Uuid> added;
  std::vector<std::string> paths;
  for (const std::string& path : request.devices) {
    const MemberReport* member = member_at(path, report);
    if (member && (member->is_being_filled() || just_returned_.contains(uuid_of(*member)))) {
      added.push_back(uuid_of(*member));
    } else {
      paths.push_back(path);
    }
  }
  std::vector<DeviceMetadata> devices = claim(paths, request.force, report);
  // Returning members go first, or a new disk could take the slot of one that would catch up.
  for (auto next = devices.begin(), device = next; device != devices.end(); ++device) {
    if (is_returning(*device, report)) std::rotate(next++, device, device + 1);
  }

  for (const Uuid& uuid : array_.call(&Array::add, std::move(devices))) added.push_back(uuid);
  return added;
}

std::optional<MemberReport> Admin::take_back(
    const Request& request, const Report& report,
    const std::function<bool(const MemberReport&)>& keeps_leaving) {
  require_one_device(request);
  if (report.read_only || report.state == "failed") return std::nullopt;
  const DeviceMetadata seen = open_all(request.devices, FileDisk::Access::peek, patience_).front();
  if (!is_returning(seen, report)) return std::nullopt;
  const std::vector<MemberReport> members = report.all_members();
  const auto former =
      std::ranges::find(members, seen.copy->member_uuid.to_string(), &MemberReport::uuid);
  if (former == members.end() || !former->is_gone() || keeps_leaving(*former)) return std::nullopt;
  std::vector<DeviceMetadata> devices = claim(request.devices, false, report);
  const bool is_back = array_.call(&Array::take_back, std::move(devices.front()));
  return is_back ? std::optional(*former) : std::nullopt;
}

Uuid Admin::replace(const Request& request, const Report& report) {
  require_one_device(request);
  const Uuid member = find_member(request.member, report);
  array_.call(&Array::require_replaceable, member);
  std::vector<DeviceMetadata> devices = claim(request.devices, request.force, report);
  return array_.call(&Array::replace, member, std::move(devices.front()));
}

Uuid Admin::add_parity(const Request& request, const Report& report) {
  require_one_device(request);
  array_.call(&Array::require_room_for_parity);
  std::vector<DeviceMetadata> devices = claim(request.devices, request.force, report);
  return array_.call(&Array::add_parity, std::move(devices.front()));
}

Forecast Admin::forecast(const Request& request, const Report& report) {
  const ReshapeForecast found = forecast(request, claim_for_reshape(request, report));
  return {found.geometry.size_bytes(),      found.geometry.data_members,
          found.geometry.rotating_parities, found.bytes_to_move,
          found.bytes_per_second,           found.seconds};
}

std::vector<Uuid> Admin::reshape(const Request& request, const Report& report) {
  Claim claim = claim_for_reshape(request, report);
  forecast(request, claim);  // It is refused, if at all, before any signature is erased.
  return array_.call(&Array::reshape, claim.take(), layout_of(request));
}

Claim Admin::claim_for_reshape(const Request& request, const Report& report) {
  require_distinct(request.devices);
  require_outsiders(request.devices, report);
  return {request.devices, request.force, live_members(report), Uuid::parse(report.uuid),
          patience_};
}

ReshapeForecast Admin::forecast(const Request& request, const Claim& claim) {
  std::vector<DiskInfo> disks;
  for (const DeviceMetadata& device : claim.devices()) disks.push_back(device.disk->info());
  return array_.call(&Array::forecast, disks, layout_of(request));
}

// The config names a new table before the label does, and forgets an old one only afterwards.
void Admin::turn_on_checksums(const Request& request, const Report& report) {
  if (request.devices.empty()) {
    array_.call(&Array::turn_on_checksums, std::shared_ptr<Disk>());
    if (!array_.status().checksums.value().is_elsewhere) config_file_.set_checksum_table("");
    return;
  }
  require_one_device(request);
  const std::string& path = request.devices.front();
  const std::optional<ChecksumReport>& now = report.checksums;
  if (now && now->problem.empty() && is_same_device(now->table, path)) return;
  require_outsiders(request.devices, report);
  if (would_lie_on(path, report.block_device)) {
    throw Error("{} would lie on {} itself; name a place on another disk", path, report.name);
  }
  const ArrayStatus status = array_.status();
  const auto claim = [&](bool force) {
    return Claim(request.devices, force, live_members(report), std::nullopt, patience_);
  };
  std::shared_ptr<Disk> device = claim_table_device(
      path, status.array_uuid, SumLayout::elsewhere().share_bytes(status.size_bytes), request.force,
      claim);
  config_file_.set_checksum_table(path);
  array_.call(&Array::turn_on_checksums, std::move(device));
}

LiveMemberLookup Admin::live_members(const Report& report) const {
  return [this, &report](const Uuid& array_uuid) {
    std::vector<LiveMember> members = other_arrays_(array_uuid);
    std::ranges::move(live_members_of(report), std::back_inserter(members));
    return members;
  };
}

std::vector<DeviceMetadata> Admin::claim(const std::vector<std::string>& paths, bool force,
                                         const Report& report) {
  require_outsiders(paths, report);
  Claim claim(paths, force, live_members(report), Uuid::parse(report.uuid), patience_);
  // Check all the devices before any of them has its signatures erased.
  size_t newcomers = 0;
  for (const DeviceMetadata& device : claim.devices()) {
    array_.call(&Array::require_fit, device.disk->info());
    if (!is_returning(device, report)) ++newcomers;
  }
  array_.call(&Array::require_room_for, newcomers);
  return claim.take();
}

}  // namespace gfraid
