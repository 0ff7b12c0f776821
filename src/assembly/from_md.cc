#include "assembly/from_md.h"

#include <algorithm>

#include "assembly/assemble.h"
#include "assembly/create.h"
#include "assembly/md_view.h"
#include "base/text.h"

namespace gfraid {
namespace {

// The device with the newest superblock that md wrote, or null if gfraid has already taken account
// of it. Before gfraid writes anything it signs the superblocks of md's active members, and raises
// their event count. Any other member keeps the superblock that md left on it.
const DeviceMetadata* last_written_by_md(const std::vector<DeviceMetadata>& devices,
                                         const Label& label) {
  const DeviceMetadata* newest = nullptr;
  uint64_t signed_events = label.md_events;
  bool has_replaced_signature = false;
  int untouched_members = 0;
  for (const DeviceMetadata& device : devices) {
    if (!device.md || device.md->array_uuid() != label.array_uuid) continue;
    if (own_slot(*device.md) == kNoSlot) continue;
    const MemberRecord* member = device.copy ? label.find(device.copy->member_uuid) : nullptr;
    const bool is_current = member != nullptr && member->state == MemberState::active &&
                            member->slot < label.geometry.md_slots() &&
                            device.copy->label.generation >= label.base_generation &&
                            label.descends_from(device.copy->label);
    if (device.md->is_signed()) {
      untouched_members += is_current ? 1 : 0;
      signed_events = std::max(signed_events, device.md->events());
      continue;
    }
    if (newest == nullptr || device.md->events() > newest->md->events()) newest = &device;
    has_replaced_signature |= is_current;
  }
  if (newest == nullptr || has_replaced_signature) return newest;
  // md cannot have run without that many members, so what it ran was a copy of the array.
  if (untouched_members > label.geometry.rotating_parities) return nullptr;
  return newest->md->events() >= signed_events ? newest : nullptr;
}

void require_same_shape(const Label& label, const MdView& view) {
  const Geometry& ours = label.geometry;
  const Geometry theirs = view.geometry();
  const bool same = theirs.data_members == ours.data_members &&
                    theirs.rotating_parities == ours.rotating_parities &&
                    theirs.chunk_bytes == ours.chunk_bytes &&
                    theirs.member_data_bytes == ours.member_data_bytes;
  const bool log_fits = std::ranges::all_of(view.in_sync, [&](const DeviceMetadata* device) {
    return device == nullptr || device->md->data_offset() >= label.metadata_end();
  });
  if (same && log_fits) return;
  throw Error(
      "md has reshaped {0} since gfraid last ran it. Adopt it afresh, naming md's members "
      "only: gfraid adopt --force {0} DEVICE...",
      label.name);
}

// Updates the record of a member that md did not keep in sync. Returns false if the record is to
// be deleted instead.
bool demote(MemberRecord& member, const Label& label, const MdView& view, int64_t unix_time) {
  if (member.state == MemberState::spare) return true;
  const bool is_md_slot = member.slot < label.geometry.md_slots();
  if (is_md_slot && view.in_sync[member.slot] != nullptr) return false;
  member.forget_progress();
  if (member.scope == RebuildScope::written_regions) member.scope = RebuildScope::everything;
  if (member.state != MemberState::active) return true;
  if (label.find(member.slot, MemberState::rebuilding) != nullptr) return false;

  member.state = is_md_slot ? MemberState::failed : MemberState::rebuilding;
  if (is_md_slot) {
    member.failure = {FailureCause::dropped_by_md, 0, unix_time};
    member.left_generation = label.base_generation;
    member.left_history = label.history;
  }
  return true;
}

void resync_everything(Label& label) {
  label.regions.written.assign(label.region_count(), true);
  label.regions.unsynced = label.regions.written;
}

void distrust_all_parity(Label& label) {
  resync_everything(label);
  label.regions.exposed = label.regions.unsynced;
}

// In a mismatched row, md may have recomputed the parity, or updated it from a wrong block.
void distrust_mismatches(Label& label) {
  const RangeSet* mismatches = label.doubts.find({Doubt::mismatch});
  if (mismatches == nullptr) return;
  label.doubts.rows[{Doubt::unproven}].insert(*mismatches);
  for (int slot = 0; slot < label.geometry.md_slots(); ++slot) {
    label.doubts.rows[{Doubt::overwritten, slot}].insert(*mismatches);
  }
}

const DeviceMetadata& newest_of_one_md_array(const std::vector<DeviceMetadata>& devices) {
  for (const DeviceMetadata& device : devices) {
    if (!device.md) {
      throw Error(
          "{} has no md superblock of version 1.0, 1.1 or 1.2{}; see what it is with: mdadm "
          "--examine {}",
          device.path(), device.problem.empty() ? "" : " (" + device.problem + ")",
          shell_word(device.path()));
    }
    if (device.md->array_uuid() != devices.front().md->array_uuid()) {
      throw Error("{} and {} belong to different md arrays; name the members of one",
                  devices.front().path(), device.path());
    }
  }
  return *std::ranges::max_element(devices, {}, [](const DeviceMetadata& device) {
    return std::pair(own_slot(*device.md) != kNoSlot, device.md->events());
  });
}

// md can move the data only into room that is free behind it, and by at least a chunk.
void require_room_before_data(const MdView& view, const DeviceMetadata& device) {
  if (device.md->own_offset() > kMdSuperblockOffset) {
    throw Error(
        "the md array on {} has metadata 1.0, which leaves no room before its data for gfraid's "
        "label and log. Create and start an array NEW on other disks, and copy this one with: "
        "gfraid dump --output /dev/gfraid/NEW DEVICE...",
        device.path());
  }
  if (device.md->data_offset() >= kMiB) return;

  constexpr uint64_t kDataOffset = 4 * kMiB;
  const Geometry geometry = view.geometry();
  uint64_t fitting_bytes = geometry.member_data_bytes;
  for (const DeviceMetadata* member : view.in_sync) {
    if (member == nullptr) continue;
    const uint64_t size = std::max(member->disk->info().size_bytes, kDataOffset);
    fitting_bytes = std::min(fitting_bytes, round_down(size - kDataOffset, geometry.chunk_bytes));
  }
  std::string steps = "Assemble the array";
  if (fitting_bytes < geometry.member_data_bytes) {
    steps = fmt::format(
        "There is no room after its data either, so it must shrink. Assemble it, shrink the file "
        "system on it to {}K or less",
        fitting_bytes * geometry.data_members / kKiB);
  }
  throw Error(
      "{} has less than 1 MiB before its data, which gfraid needs for its label and log. {}, and "
      "run: {}mdadm --grow /dev/mdX --data-offset=4M && mdadm --wait /dev/mdX",
      device.path(), steps,
      fitting_bytes < geometry.member_data_bytes
          ? fmt::format("mdadm --grow /dev/mdX --size={}K && ", fitting_bytes / kKiB)
          : "");
}

bool has_lockless_bitmap(const MdView& view) {
  return std::ranges::any_of(view.in_sync, [](const DeviceMetadata* device) {
    return device != nullptr && device->has_lockless_bitmap;
  });
}

void require_adoptable(const MdView& view, const std::vector<DeviceMetadata>& devices) {
  if (view.dirty) {
    throw Error(
        "the md array on {} is not clean. Assemble it, let it resync and stop it: mdadm "
        "--wait /dev/mdX; mdadm --stop /dev/mdX",
        view.newest->path());
  }
  for (const DeviceMetadata& device : devices) {
    if (std::ranges::count(view.in_sync, &device) == 0) {
      throw Error(
          "{} is not an in-sync member of the md array; leave it out, and give it to "
          "`gfraid add` afterwards",
          device.path());
    }
    require_room_before_data(view, device);
  }
  if (view.is_degraded()) {
    throw Error(
        "the md array has {} members, but {} were named. Name them all; if one has failed, "
        "let md rebuild first: mdadm /dev/mdX --add NEW",
        view.in_sync.size(), devices.size());
  }
}

}  // namespace

void follow_md(Assembly& assembly, const std::vector<DeviceMetadata>& devices, Host& host) {
  Label& label = assembly.label;
  const DeviceMetadata* speaker = last_written_by_md(devices, label);
  if (speaker == nullptr) return;
  if (label.reshape) {
    throw Error(
        "md has written to {} in the middle of a reshape of {}, which md cannot know of. Start it "
        "without the devices that md has had",
        speaker->path(), label.name);
  }
  const MdView view = MdView::of(devices, *speaker);
  require_same_shape(label, view);
  if (view.dirty && view.is_degraded() && !assembly.force) {
    throw Error(
        "md left {} dirty, and members are missing, so their blocks may read as errors. Bring "
        "them back, or accept that with --force",
        label.name);
  }

  const Label before = label;
  label.members.clear();
  for (int slot = 0; slot < label.geometry.md_slots(); ++slot) {
    if (view.in_sync[slot] == nullptr) continue;
    MemberRecord& member = label.members.emplace_back(view.record(slot));
    if (const MemberRecord* known = before.find(member.uuid)) member.errors = known->errors;
    assembly.opened.push_back(view.in_sync[slot]->as_member(member.uuid));
  }
  for (MemberRecord member : before.members) {
    if (label.find(member.uuid) != nullptr || !demote(member, before, view, host.unix_time())) {
      continue;
    }
    member.number = label.unused_number();
    label.members.push_back(member);
  }

  label.log_epoch = host.random();
  label.intent_epoch = 0;
  label.map.id = 0;
  if (label.sums.is_on()) label.sums.nonce = host.random();
  // md was told to resync, but `mdadm --force` makes it skip that.
  if (label.has_unsynced_space) resync_everything(label);
  if (view.dirty) distrust_all_parity(label);
  distrust_mismatches(label);
  assembly.md_has_written = true;
}

Assembly assemble_from_md(const std::vector<DeviceMetadata>& devices, const std::string& name,
                          MdPurpose purpose, Host& host) {
  const MdView view = MdView::of(devices, newest_of_one_md_array(devices));
  if (purpose == MdPurpose::adopt) require_adoptable(view, devices);
  if (view.dirty && view.is_degraded() && purpose != MdPurpose::salvage) {
    throw Error(
        "the md array on {} is dirty and degraded, so blocks of the missing members may read as "
        "errors. Name those members, or accept that with --force",
        view.newest->path());
  }

  Assembly assembly;
  std::vector<MemberRecord> members;
  for (size_t slot = 0; slot < view.in_sync.size(); ++slot) {
    if (view.in_sync[slot] == nullptr) continue;
    members.push_back(view.record(static_cast<int>(slot)));
    assembly.opened.push_back(view.in_sync[slot]->as_member(members.back().uuid));
  }
  Label& label = assembly.label = new_label(name, view.geometry(), std::move(members), host);
  label.array_uuid = view.newest->md->array_uuid();
  label.created_unix_time = view.newest->md->created_unix_time();
  if (view.dirty) distrust_all_parity(label);
  if (purpose == MdPurpose::adopt && has_lockless_bitmap(view)) {
    resync_everything(label);
    assembly.notes.emplace_back(
        "md's lockless bitmap leaves the parity of unwritten space wrong, so the first start "
        "computes all parity anew; no member may be lost until that has ended");
  }
  // Outrank the labels of any earlier adoption. One that was cut off may have erased the bitmap.
  for (const DeviceMetadata& device : devices) {
    if (!device.copy) continue;
    if (purpose == MdPurpose::adopt &&
        std::ranges::count(device.copy->label.regions.unsynced, true) > 0) {
      resync_everything(label);
    }
    label.generation = std::max(label.generation, device.copy->label.generation);
    label.may_have_inverted_blocks |= device.copy->label.may_have_inverted_blocks;
  }
  label.base_generation = label.generation;
  return assembly;
}

}  // namespace gfraid
