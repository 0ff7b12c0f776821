#include "daemon/live_members.h"

#include "base/files.h"
#include "daemon/config_file.h"
#include "daemon/run_lock.h"
#include "daemon/socket.h"

namespace gfraid {
namespace {

// True also if the config cannot be read, since an array keeps running when its config is lost.
bool may_be_named(const Uuid& array_uuid, const Directories& directories, const std::string& name) {
  try {
    return ConfigFile(directories, name).load().array_uuid == array_uuid;
  } catch (const Error&) {
    return true;
  }
}

Report report_of_running(const Directories& directories, const std::string& name) {
  std::optional<Reply> reply =
      ask(directories.control_socket(name), {.command = "status"}, kControlTransferDeadline);
  if (reply && reply->report) return std::move(*reply->report);
  throw Error(
      "{} is starting or stopping, and may have these devices open under other names; nothing was "
      "written; try again",
      name);
}

}  // namespace

std::vector<LiveMember> live_members_of(const Report& report) {
  std::vector<LiveMember> members;
  for (const MemberReport& member : report.members) {
    const std::optional<Uuid> uuid = Uuid::parse(member.uuid);
    if (!uuid || member.is_gone()) continue;
    members.push_back({report.name, *uuid, member.slot.value_or(kNoSlot), member.path});
  }
  return members;
}

LiveMemberLookup ask_running_arrays(const Directories& directories, const std::string& own_name) {
  return [directories, own_name](const Uuid& array_uuid) {
    std::vector<LiveMember> members;
    for (const std::string& name : running_array_names(directories)) {
      if (name == own_name || !may_be_named(array_uuid, directories, name)) continue;
      std::ranges::move(live_members_of(report_of_running(directories, name)),
                        std::back_inserter(members));
    }
    return members;
  };
}

}  // namespace gfraid
