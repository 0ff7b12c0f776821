// `plug`: what udev has run when a device with gfraid's marks appears.

#include <algorithm>
#include <thread>

#include "assembly/access.h"
#include "assembly/claim.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/session.h"
#include "daemon/config_file.h"
#include "daemon/notices.h"

namespace gfraid::cli {
namespace {

using namespace std::chrono_literals;

// A disk that is put straight back can be here before its daemon has noticed that it was gone.
constexpr auto kTimeToNoticeALoss = 5s;

bool is_in_service(const Report& report, const Uuid& uuid) {
  const auto member = std::ranges::find(report.members, uuid.to_string(), &MemberReport::uuid);
  return member != report.members.end() && !member->is_gone();
}

void offer_to_daemon(const Directories& directories, const std::string& name,
                     const std::string& path, const Uuid& member) {
  for (auto waited = 0s; is_in_service(require_running(directories, name), member); ++waited) {
    if (waited == kTimeToNoticeALoss) return say("{} is in use by {}.", path, name);
    std::this_thread::sleep_for(1s);
  }
  const Reply reply = ask_daemon(directories, name, {.command = "plug", .devices = {path}});
  if (reply.report && is_in_service(*reply.report, member))
    return say("{} is back in {}.", path, name);
  say("{1} is left out of {0}; see gfraid events {0}, and gfraid status {0}", name, path);
}

bool has_enough_members(const Directories& directories, const std::string& name) {
  const FoundDevices found = find_members_at_rest(ConfigFile(directories, name).load());
  const Assembly assembly = assemble_at_rest(directories, name, found);
  return assembly.usable_slots() >= assembly.label.geometry.data_members;
}

}  // namespace

ExitCode plug(const Arguments& arguments) {
  const Directories& directories = arguments.directories;
  const std::string path = member_path(arguments.devices.front());
  const std::optional<LabelCopy> copy = open_all({&path, 1}, FileDisk::Access::peek).front().copy;
  const std::optional<std::string> name =
      copy ? name_here(directories, copy->label.array_uuid) : std::nullopt;
  if (!name) {
    say("{} is no member of an array here.", path);
    return kExitDone;
  }

  // A start that is failing just now lets go of the array a moment before it says so.
  if (!running_report(directories, *name)) std::this_thread::sleep_for(1s);
  if (running_report(directories, *name)) {
    offer_to_daemon(directories, *name, path, copy->member_uuid);
  } else if (!failed_for_want_of_members(directories, *name)) {
    say("{} belongs to {}, which is stopped.", path, *name);
  } else if (!has_enough_members(directories, *name)) {
    say("{} still has too few members to start.", *name);
  } else {
    return start({.directories = directories, .name = *name});
  }
  return kExitDone;
}

}  // namespace gfraid::cli
