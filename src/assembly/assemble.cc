#include "assembly/assemble.h"

#include <algorithm>
#include <set>

#include "assembly/from_md.h"

namespace gfraid {
namespace {

Uuid only_array(const std::vector<DeviceMetadata>& devices) {
  const DeviceMetadata* first = nullptr;
  for (const DeviceMetadata& device : devices) {
    if (!device.copy) continue;
    if (first == nullptr) first = &device;
    if (device.array_uuid() != first->array_uuid()) {
      throw Error("{} and {} belong to different arrays; name the members of one", first->path(),
                  device.path());
    }
  }
  if (first != nullptr) return *first->array_uuid();
  for (const DeviceMetadata& device : devices) {
    if (device.later_array) return *device.later_array;
  }
  return {};
}

class Assembler {
 public:
  Assembler(const std::vector<DeviceMetadata>& devices, const Uuid& uuid)
      : devices_(devices), uuid_(uuid) {
    for (const DeviceMetadata& device : devices) {
      device.require_known_format(uuid);
      if (device.copy && device.array_uuid() == uuid) labelled_.push_back(&device);
    }
    if (labelled_.empty()) {
      throw Error(
          "no device has a label of this array; see what each holds with: gfraid examine "
          "DEVICE...");
    }
  }

  Assembly run(bool force, Host& host) {
    assembly_.force = force;
    const std::optional<Mark> known = host.load_last_mark(uuid_);
    choose_label(known);
    follow_md(assembly_, devices_, host);
    std::erase_if(labelled_, [&](const DeviceMetadata* device) { return is_accepted(*device); });
    for (MemberRecord& member : assembly_.label.members) {
      if (assembly_.find_opened(member.uuid) != nullptr) continue;
      if (const DeviceMetadata* device = device_of(member)) place(member, *device);
    }
    if (!force) require_one_history();
    const bool has_enough = assembly_.usable_slots() >= assembly_.label.geometry.data_members;
    if (known && has_enough && !force) require_nothing_newer(*known);
    if (known && !(has_enough && force)) require_no_intruder(*known);
    for (const DeviceMetadata& device : devices_) {
      if (!is_accepted(device) && !explained_.contains(&device)) {
        leave_out(device, why_unknown(device));
      }
    }
    return std::move(assembly_);
  }

 private:
  static const Label& label_of(const DeviceMetadata* device) { return device->copy->label; }

  void choose_label(const std::optional<Mark>& known) {
    Label& label = assembly_.label = *newest_label(devices_, uuid_, known);
    for (const DeviceMetadata* device : labelled_) {
      label.generation = std::max(label.generation, label_of(device).generation);
    }
  }

  // The member's device. Among clones, picks the one that this array wrote last.
  const DeviceMetadata* device_of(const MemberRecord& member) {
    std::vector<const DeviceMetadata*> found;
    for (const DeviceMetadata* device : labelled_) {
      if (device->copy->member_uuid == member.uuid) found.push_back(device);
    }
    if (found.empty()) return nullptr;
    const auto standing = [this](const DeviceMetadata* device) {
      return std::pair(assembly_.label.descends_from(label_of(device)),
                       label_of(device).generation);
    };
    std::ranges::stable_sort(found, std::greater(), standing);
    if (found.size() > 1 && member.is_live() && standing(found[0]) == standing(found[1])) {
      throw Error(
          "{} and {} are both the member in slot {}, and neither is older; unplug or move "
          "away the copy",
          found[0]->path(), found[1]->path(), member.slot);
    }
    for (size_t i = 1; i < found.size(); ++i) {
      leave_out(*found[i], "it is a copy of " + found[0]->path());
    }
    return found.front();
  }

  void place(MemberRecord& member, const DeviceMetadata& device) {
    const Label& own = label_of(&device);
    const uint64_t needed_bytes = member.data_offset + assembly_.label.member_data_bytes();
    const bool is_ours = assembly_.label.descends_from(own);
    const bool is_current = is_ours && own.generation >= assembly_.label.base_generation;
    if (device.disk->info().size_bytes < needed_bytes) {
      if (!member.is_live()) member.rule_out_catching_up();
      refuse(member, device, FailureCause::truncated);
    } else if (member.state == MemberState::spare || (member.is_live() && is_current)) {
      assembly_.opened.push_back(device.as_member(member.uuid));
    } else if (is_unchanged_since_it_left(assembly_.label, member, own)) {
      // If the label lists it as live, a cut interrupted its return.
      if (member.is_live()) member.state = MemberState::failed;
      member.forget_progress();
      assembly_.returning.push_back(device.as_member(member.uuid));
      explained_.insert(&device);
    } else if (!member.is_live() && own.generation > member.left_generation) {
      if (may_have_run_alone(own)) strays_.push_back(&device);
      leave_out(device, "it has been used apart from the others since it left");
    } else {
      refuse(member, device, is_ours ? FailureCause::outdated : FailureCause::foreign);
    }
  }

  // If the array has run as two halves, each half's label lacks the k members that the other ran
  // on. Any other stray label is left from an interrupted round of label writes. A device that is
  // moved between the halves gets a new UUID, and so is never common to both.
  bool may_have_run_alone(const Label& stray) const {
    const auto is_only_ours = [&](const MemberRecord& ours) {
      const MemberRecord* theirs = stray.find(ours.uuid);
      return ours.state == MemberState::active && (theirs == nullptr || !theirs->is_live());
    };
    return std::ranges::count_if(assembly_.label.members, is_only_ours) >=
           stray.geometry.data_members;
  }

  // With as many parities as data members, two halves of an array can each run alone.
  void require_one_history() const {
    if (std::ssize(strays_) < assembly_.label.geometry.data_members) return;
    std::string paths;
    for (const DeviceMetadata* device : strays_) paths += " " + device->path();
    throw Error(
        "{} has been run in two halves, which now hold different data. Start it with only "
        "the half to keep, or use --force to leave out these:{}",
        assembly_.label.name, paths);
  }

  // Refuses if enough of the members that last ran on this host are present, but look outdated next
  // to devices that have since run elsewhere without dropping them. One of the two sets is a copy.
  void require_no_intruder(const Mark& known) const {
    const Label& label = assembly_.label;
    const auto ran_here_last = [&](const DeviceMetadata* device) {
      const MemberRecord* member = label.find(device->copy->member_uuid);
      return label_of(device).lineage.newest() == known && !is_accepted(*device) &&
             member != nullptr && member->is_live();
    };
    if (label.lineage.newest() == known || assembly_.usable_slots() == 0 ||
        std::ranges::count_if(labelled_, ran_here_last) < label.geometry.data_members) {
      return;
    }
    std::string paths;
    for (const OpenedMember& opened : assembly_.opened) paths += " " + opened.disk->info().path;
    throw Error(
        "some devices of {} have run elsewhere since the others last ran here:{}. If they are from "
        "a copy of the array, start it without them, then give them to `gfraid add`. If they are "
        "the newest members, connect the rest of those",
        label.name, paths);
  }

  void require_nothing_newer(const Mark& known) const {
    const Label& label = assembly_.label;
    if (label.lineage.has_passed(known)) return;
    throw Error(
        "{} has run here with newer members than these, which would serve old data. Connect the "
        "newer ones; or, if they are gone for good or these are a restored backup, use --force",
        label.name);
  }

  void refuse(const MemberRecord& member, const DeviceMetadata& device, FailureCause cause) {
    if (member.is_live()) assembly_.refusals.push_back({member.uuid, cause});
    leave_out(device, Failure{cause}.describe());
  }

  void leave_out(const DeviceMetadata& device, const std::string& why) {
    explained_.insert(&device);
    assembly_.notes.push_back(fmt::format("{} is left out, because {}", device.path(), why));
  }

  std::string why_unknown(const DeviceMetadata& device) const {
    if (!device.problem.empty()) return device.problem;
    if (!device.copy) return "it has no gfraid label";
    const bool ours = std::ranges::count(labelled_, &device) > 0;
    return ours ? "it is no longer a member" : "it belongs to another array";
  }

  bool is_accepted(const DeviceMetadata& device) const {
    return std::ranges::count(assembly_.opened, device.disk, &OpenedMember::disk) > 0;
  }

  const std::vector<DeviceMetadata>& devices_;
  const Uuid uuid_;
  std::vector<const DeviceMetadata*> labelled_;
  std::vector<const DeviceMetadata*> strays_;
  std::set<const DeviceMetadata*> explained_;
  Assembly assembly_;
};

}  // namespace

Assembly assemble(const std::vector<DeviceMetadata>& devices, std::optional<Uuid> array_uuid,
                  bool force, Host& host) {
  return Assembler(devices, array_uuid ? *array_uuid : only_array(devices)).run(force, host);
}

}  // namespace gfraid
