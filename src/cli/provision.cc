// The commands that give an array a name on this machine, or take it away. Each checks everything
// before it writes to a member. It also writes the config first, so that a failure to write the
// config costs no data.

#include <algorithm>
#include <map>

#include "assembly/access.h"
#include "assembly/assemble.h"
#include "assembly/claim.h"
#include "assembly/finder.h"
#include "assembly/identity.h"
#include "base/reactor.h"
#include "cli/commands.h"
#include "cli/display.h"
#include "cli/output.h"
#include "cli/session.h"
#include "cli/unit.h"
#include "daemon/config_file.h"
#include "daemon/event_log.h"
#include "daemon/live_members.h"
#include "daemon/mark_file.h"
#include "daemon/notices.h"
#include "daemon/run_lock.h"
#include "daemon/system_host.h"

namespace gfraid::cli {
namespace {

using enum FileDisk::Access;

std::vector<KnownMember> members_of(const Assembly& assembly) {
  std::vector<KnownMember> members;
  for (const MemberRecord& record : assembly.label.members) {
    if (const OpenedMember* opened = assembly.find_opened(record.uuid)) {
      members.push_back({record.uuid, opened->disk->info().path});
    }
  }
  return members;
}

void say_how_to_start(const std::string& name) { say("To start it, run: gfraid start {}", name); }

void explain_layout(const Geometry& geometry) {
  if (const int dedicated = geometry.parity_members - geometry.rotating_parities; dedicated > 0) {
    say("Linux md can read the first {} members as a RAID 6, which leaves {}.", geometry.md_slots(),
        count_of(dedicated, "dedicated parity member"));
    say("A dedicated parity takes every partial write, which caps random writes near one disk's "
        "rate.");
    say("`--layout rotating` has no such cap, but md cannot read it.");
  } else if (geometry.md_slots() == 0) {
    say("Linux md cannot read this layout.");
  }
}

// Every member counts as the smallest.
void explain_waste(const std::vector<std::shared_ptr<Disk>>& disks) {
  const auto size_of = [](const auto& disk) { return disk->info().size_bytes; };
  const DiskInfo smallest = std::ranges::min(disks, {}, size_of)->info();
  uint64_t total_bytes = 0;
  for (const auto& disk : disks) total_bytes += size_of(disk);
  const uint64_t wasted_bytes = total_bytes - disks.size() * smallest.size_bytes;
  if (wasted_bytes <= total_bytes / 100) return;
  say("Of the devices' {}, {} stay unused, because the smallest, {}, has only {}.",
      format_size(total_bytes), format_size(wasted_bytes), smallest.path,
      format_size(smallest.size_bytes));
  say("To use that space later, `gfraid replace` the small ones, and run `gfraid grow`.");
}

void explain_plan(const Label& label, uint64_t member_bytes) {
  const Geometry& geometry = label.geometry;
  say("Would create {}: {}; that is {} bytes.", label.name, describe(geometry),
      geometry.size_bytes());
  say("Any {} may be lost. Parity takes {}, and the log and the checksums {}.",
      count_of(geometry.parity_members, "member"),
      format_size(geometry.parity_members * geometry.member_data_bytes),
      format_size(geometry.slots() * (member_bytes - geometry.member_data_bytes)));
  say("A stripe holds {}. A smaller write reads and writes {} blocks for each of its own, and logs "
      "them too.",
      format_size(geometry.stripe_bytes()), 1 + geometry.parity_members);
  if (geometry.md_slots() == geometry.slots()) {
    say("Linux md can read it, as a RAID {}.", 4 + geometry.parity_members);
  }
}

// Lets an interrupted adoption run again. That shows in some devices having no label, and in no
// parity having been added.
void require_not_adopted(const std::vector<DeviceMetadata>& devices) {
  const auto has_label = [](const DeviceMetadata& device) { return device.copy.has_value(); };
  const auto labelled = std::ranges::find_if(devices, has_label);
  if (labelled == devices.end()) return;
  const Geometry& geometry = labelled->copy->label.geometry;
  if (geometry.slots() == geometry.md_slots() && !std::ranges::all_of(devices, has_label)) return;
  throw Error(
      "these devices are the gfraid array {} already. Start it; or, if it has no config here, run "
      "`gfraid import` on them. If md has reshaped it, add --force to adopt it afresh",
      labelled->copy->label.name);
}

Assembly plan_adoption(const Arguments& arguments, FileDisk::Access access, Host& host) {
  const std::vector<DeviceMetadata> devices = open_all(member_paths(arguments.devices), access);
  for (const DeviceMetadata& device : devices) {
    if (device.md) device.require_known_format(device.md->array_uuid());
  }
  // Until this command takes the run lock, an array of this very name may be running.
  const std::string own_name = access == read_write ? arguments.name : "";
  require_no_live_member(devices, ask_running_arrays(arguments.directories, own_name));
  if (!arguments.force) require_not_adopted(devices);
  return assemble_from_md(devices, arguments.name, MdPurpose::adopt, host);
}

// Keeps what the config knows of the members that were not found.
std::vector<KnownMember> merged(std::vector<KnownMember> found,
                                const std::vector<KnownMember>& old) {
  for (const KnownMember& member : old) {
    if (std::ranges::count(found, member.uuid, &KnownMember::uuid) == 0) found.push_back(member);
  }
  return found;
}

bool has_passed_mark(const Directories& directories, const std::string& name, const Label& label) {
  const std::optional<Mark> known = read_mark_file(directories.mark_file(name), label.array_uuid);
  return !known || label.lineage.has_passed(*known);
}

// `label` is that of the devices to which the array's config is about to point.
void require_newest(const Directories& directories, const std::string& name, const Label& label) {
  const FoundDevices present = find_members_at_rest(ConfigFile(directories, name).load());
  // Being one label write behind does not make a device outdated: a cut can cause that.
  const bool is_outdated =
      present.label() != nullptr && label.generation < present.label()->base_generation;
  if (!is_outdated && has_passed_mark(directories, name, label)) return;
  throw Error(
      "these devices are older than the members that {} last ran on, or are a copy that has run "
      "apart. To get data from them, use `gfraid dump`; to go back to them for good, add --force "
      "here and to the next start",
      name);
}

void import_array(const Arguments& arguments, const FoundDevices& found_devices) {
  const Label& label = *found_devices.label();
  std::vector<KnownMember> members;
  for (const MemberRecord& record : label.members) {
    const DeviceMetadata* newest = nullptr;
    for (const DeviceMetadata& device : found_devices.devices) {
      if (device.copy->member_uuid != record.uuid) continue;
      if (!newest || device.copy->label.generation > newest->copy->label.generation) {
        newest = &device;
      }
    }
    if (newest != nullptr) members.push_back({record.uuid, newest->path()});
  }

  const std::optional<std::string> known = name_here(arguments.directories, label.array_uuid);
  if (known && !arguments.name.empty() && arguments.name != known) {
    throw Error("this array is named {} here; leave out --name", *known);
  }
  const std::string name = known.value_or(arguments.name.empty() ? label.name : arguments.name);
  const ConfigFile file(arguments.directories, name);
  if (!known && file.exists()) {
    throw Error("another array here is named {}; import this one ({}) by itself, with --name", name,
                label.array_uuid.to_string());
  }
  const RunLock lock(arguments.directories, name);
  if (known) {
    if (!arguments.force) require_newest(arguments.directories, name, label);
    file.set_members(merged(members, file.load().members));
  } else {
    // The mark that this host remembers belongs to the config, so a new config starts without one.
    if (!has_passed_mark(arguments.directories, name, label)) {
      warn("these devices are older than the members that {} last ran on here", name);
    }
    std::filesystem::remove(arguments.directories.mark_file(name));
    file.create(label.array_uuid, members);
  }
  say("{} {}: {}; found {} for its {} slots.", known ? "Updated" : "Imported", name,
      describe(label.geometry), count_of(members.size(), "device"), label.geometry.slots());
  say_how_to_start(name);
}

// For an array that has lost its config while it ran.
void restore_config(const Directories& directories, const std::string& name) {
  const Reply reply = ask_daemon(directories, name, {.command = "settings"});
  const Report& report = reply.report.value();
  std::vector<KnownMember> members;
  for (const MemberReport& member : report.all_members()) {
    if (!member.path.empty()) members.push_back({Uuid::parse(member.uuid).value(), member.path});
  }
  const ConfigFile file(directories, name);
  file.create(Uuid::parse(report.uuid).value(), members);
  const SettingValues defaults = file.load().values;
  for (const auto& [key, value] : reply.settings) {
    if (!defaults.contains(key) || defaults.at(key) == value) continue;
    file.replace(with_setting(file.text(), file.path(), key, text_of(value)));
  }
  const bool is_elsewhere = report.checksums && report.checksums->table != "members";
  file.set_checksum_table(is_elsewhere ? report.checksums->table : "");
  say("{} is running, and has a config again, with the settings in force.", name);
}

std::map<Uuid, FoundDevices> find_arrays(const std::vector<std::string>& typed) {
  std::vector<std::string> unreadable;
  std::vector<DeviceMetadata> devices =
      typed.empty() ? open_available(block_device_paths(), peek, unreadable, OpenPatience())
                    : open_all(member_paths(typed), peek);
  if (!unreadable.empty()) {
    warn("{} could not be read; the first: {}", count_of(unreadable.size(), "block device"),
         unreadable[0]);
  }
  std::map<Uuid, FoundDevices> arrays;
  for (DeviceMetadata& device : devices) {
    if (device.copy) {
      arrays[device.copy->label.array_uuid].devices.push_back(std::move(device));
    } else if (!device.problem.empty()) {
      warn("{}: {}", device.path(), device.problem);
    } else if (!typed.empty()) {
      warn("{} has no gfraid label{}", device.path(),
           device.md ? "; `gfraid adopt` takes over md arrays" : "");
    }
  }
  return arrays;
}

}  // namespace

ExitCode create(const Arguments& arguments) {
  const ConfigFile file(arguments.directories, arguments.name);
  file.require_absent();
  std::error_code absent;
  if (std::filesystem::is_regular_file(arguments.name, absent)) {
    warn("{} is taken for the array's name, and not for a member", arguments.name);
  }
  Claim claim(member_paths(arguments.devices), arguments.force,
              ask_running_arrays(arguments.directories));
  std::vector<std::shared_ptr<Disk>> disks;
  for (const DeviceMetadata& device : claim.devices()) disks.push_back(device.disk);
  SystemHost host;
  const Assembly plan = plan_array(
      {arguments.name, arguments.parity_members, arguments.chunk_bytes,
       arguments.layout == "md" ? Layout::md : Layout::rotating, !arguments.no_checksums},
      disks, host);
  if (arguments.dry_run) {
    const auto size_of = [](const auto& disk) { return disk->info().size_bytes; };
    explain_plan(plan.label, size_of(std::ranges::min(disks, {}, size_of)));
    explain_layout(plan.label.geometry);
    explain_waste(disks);
    say("Nothing was written.");
    return kExitDone;
  }

  const RunLock lock(arguments.directories, arguments.name);
  Reactor reactor;

  file.create(plan.label.array_uuid, members_of(plan));
  bool is_initialized = false;
  try {
    claim.take();
    is_initialized = reactor.run(create_array(plan, host));
  } catch (...) {
    file.remove();
    throw;
  }
  say("Created {}: {}. Its config is {}.", arguments.name, describe(plan.label.geometry),
      file.path().string());
  explain_layout(plan.label.geometry);
  explain_waste(disks);
  if (!is_initialized) {
    say("It is fully redundant now. Once it runs, its unused space is initialized in the "
        "background, which only Linux md needs.");
  }
  say_how_to_start(arguments.name);
  return kExitDone;
}

ExitCode adopt(const Arguments& arguments) {
  SystemHost host;
  Assembly assembly = plan_adoption(arguments, read_only, host);
  for (const std::string& note : assembly.notes) warn("{}", note);

  const ConfigFile file(arguments.directories, arguments.name);
  const std::optional<std::string> known =
      name_here(arguments.directories, assembly.label.array_uuid);
  if (!known) file.require_absent();
  if (known && known != arguments.name) {
    throw Error("this array is named {} here; use that name", *known);
  }
  if (arguments.dry_run) {
    say("Would adopt {}: {}. Nothing was written.", arguments.name,
        describe(assembly.label.geometry));
    return kExitDone;
  }

  const RunLock lock(arguments.directories, arguments.name);
  // Only now open the devices for writing. Claim's constructor explains why.
  assembly = {};
  assembly = plan_adoption(arguments, read_write, host);
  if (known) {
    file.set_members(members_of(assembly));
  } else {
    file.create(assembly.label.array_uuid, members_of(assembly));
  }
  host.keep_marks_in(arguments.directories.mark_file(arguments.name));
  Reactor().run(adopt_array(assembly, host));
  say("Adopted {}: {}. Its config is {}.", arguments.name, describe(assembly.label.geometry),
      file.path().string());
  say("Remove its ARRAY line from mdadm.conf, if it has one.");
  say("It has no checksums yet. To add them, while it serves, run: gfraid checksums {} on",
      arguments.name);
  say_how_to_start(arguments.name);
  return kExitDone;
}

ExitCode import(const Arguments& arguments) {
  const std::map<Uuid, FoundDevices> arrays = find_arrays(arguments.devices);
  if (arrays.empty()) throw Error("found no gfraid array; name the members, if they are files");
  if (arrays.size() > 1 && !arguments.name.empty()) {
    throw Error("found {} arrays, and --name is for one; name its devices", arrays.size());
  }
  ExitCode code = kExitDone;
  for (const auto& [uuid, found_devices] : arrays) {
    const std::optional<std::string> known = name_here(arguments.directories, uuid);
    try {
      if (known && !ConfigFile(arguments.directories, *known).exists()) {
        restore_config(arguments.directories, *known);
      } else if (known && RunLock::is_held(arguments.directories, *known)) {
        say("{} is running, and needs no import.", *known);
      } else {
        import_array(arguments, found_devices);
      }
    } catch (const Error& error) {
      warn("{}", error.what());
      code = kExitFailed;
    }
  }
  return code;
}

ExitCode destroy(const Arguments& arguments) {
  const ConfigFile file(arguments.directories, arguments.name);
  const Config config = file.load();
  const RunLock lock(arguments.directories, arguments.name);
  const OpenPatience patience{config.engine.array.timing.io_deadline};
  const FoundDevices found_devices = find_members(config.array_uuid, config.members, patience);
  for (const std::string& note : found_devices.notes) warn("{}", note);
  std::vector<std::string> paths;
  for (const DeviceMetadata& device : found_devices.devices) {
    if (const auto why = found_devices.counts_on(device) ? std::nullopt
                                                         : sign_of_reuse(device, patience.limit)) {
      warn("{} is left alone, because {}", device.path(), *why);
    } else {
      paths.push_back(device.path());
    }
  }
  std::vector<DeviceMetadata> members = open_all(paths, read_write, patience);
  std::erase_if(members,
                [&](const DeviceMetadata& d) { return d.array_uuid() != config.array_uuid; });
  require_no_live_member(members, ask_running_arrays(arguments.directories, arguments.name));

  if (!arguments.force) {
    for (const DeviceMetadata& member : members) say("Would erase {}", member.path());
    throw Error("this destroys all the data of {0}; to go ahead, run: gfraid destroy {0} --force",
                arguments.name);
  }
  Reactor reactor;
  for (const DeviceMetadata& member : members) {
    reactor.run(erase_member(member.disk));
    say("Erased {}", member.path());
  }
  file.remove();
  std::filesystem::remove(arguments.directories.mark_file(arguments.name));
  const EventLog history(arguments.directories, arguments.name);
  for (const std::filesystem::path& path : history.files()) std::filesystem::remove(path);
  forget_failed_start(arguments.directories, arguments.name);
  discard_unsent_alerts(arguments.directories, arguments.name);
  say("Destroyed {}.", arguments.name);
  if (const Unit unit(arguments.directories, arguments.name); unit.is_enabled()) {
    say("It is still set to start at boot. Run: systemctl disable {}", unit.name());
  }
  return kExitDone;
}

}  // namespace gfraid::cli
