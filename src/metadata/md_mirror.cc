#include "metadata/md_mirror.h"

#include <algorithm>

#include "base/signal.h"

namespace gfraid {
namespace {

bool is_for_md(const Label& label, const Member& member) {
  return label.find(member.uuid())->is_initialized() && member.slot() < label.geometry.md_slots();
}

}  // namespace

MdMirror::MdMirror(const OpenedArray& array) : template_(MdSuperblock::for_new_array(array.label)) {
  for (const OpenedMember& opened : array.opened) {
    if (opened.has_marker) markers_[opened.uuid] = array.label.name;
    if (!opened.md || opened.md->array_uuid() != array.label.array_uuid) continue;
    found_.emplace(opened.uuid, *opened.md);
    was_dirty_ |= opened.md->is_dirty();
    is_taking_over_ |= !opened.md->is_signed();
    if (opened.md->events() < events_) continue;
    events_ = opened.md->events();
    template_ = *opened.md;
  }
  // With no superblock at hand, the new ones must still be newer than those of absent members.
  if (found_.empty()) events_ = array.label.md_events + 2;
}

Task<> MdMirror::update(const Label& label, const std::vector<Member*>& members, Flags flags,
                        int64_t unix_time) {
  co_await mark_others(label, members);
  // When taking over a clean array from md, first sign every superblock as clean. A power cut that
  // left some unsigned and others dirty would look as if md had crashed.
  if (is_taking_over_ && !was_dirty_) {
    co_await write(label, members, {false, flags.locked}, unix_time);
    if (!written_) co_return;
  }
  is_taking_over_ = false;
  co_await write(label, members, flags, unix_time);
}

Task<> MdMirror::mark_others(const Label& label, const std::vector<Member*>& members) {
  TaskGroup writes;
  for (Member* member : members) {
    if (is_for_md(label, *member)) {
      markers_.erase(member->uuid());
    } else if (std::exchange(markers_[member->uuid()], label.name) != label.name) {
      found_.erase(member->uuid());
      const MdSuperblock marker =
          MdSuperblock::marker(label, *label.find(member->uuid()), member->size_bytes());
      writes.spawn(member->write_metadata(
          DiskIo(DiskIo::Operation::durable_write, kMdSuperblockOffset, Blocks(marker.bytes()))));
    }
  }
  co_await writes.join();
}

Task<> MdMirror::write(const Label& label, const std::vector<Member*>& members, Flags flags,
                       int64_t unix_time) {
  MdState state{.dirty = flags.dirty, .locked = flags.locked, .name = label.name};
  state.slots.fill(kNoSlot);
  std::vector<Member*> veterans;
  std::vector<Member*> newcomers;
  for (Member* member : members) {
    if (!is_for_md(label, *member)) continue;
    state.sector_bytes = std::max(state.sector_bytes, member->disk()->info().sector_bytes);
    state.slots[member->number()] = member->slot();
    const bool is_known_to_md = written_ ? written_->slots[member->number()] == member->slot()
                                         : found_.contains(member->uuid());
    (is_known_to_md ? veterans : newcomers).push_back(member);
  }
  if (state == written_) co_return;

  // md treats a member as stale if it is two events behind, and as current if it is one behind. So
  // the members that are left out must fall two behind. The count rises in single steps, so that a
  // power cut cannot make any of the others look stale. A newcomer takes each step first, so that
  // it never ties with the member it replaces.
  const std::optional<MdState> before = std::exchange(written_, std::nullopt);
  const uint64_t last = events_ + (before && before->slots == state.slots ? 0 : 2);
  bool is_written = true;
  // A change of the flags alone needs no new event. And after a power cut, members that are one
  // event behind must catch up before the count rises.
  if (!before || events_ == last) {
    is_written = co_await write_each(veterans, label, state, unix_time);
  }
  while (is_written && events_ < last) {
    ++events_;
    is_written = co_await write_each(newcomers, label, state, unix_time);
    if (is_written) is_written = co_await write_each(veterans, label, state, unix_time);
  }
  if (is_written) written_ = state;
}

// False if a member has failed. The caller then stops, because that member must not fall behind in
// events until its failure is in the label.
Task<bool> MdMirror::write_each(const std::vector<Member*>& members, const Label& label,
                                const MdState& state, int64_t unix_time) {
  TaskGroup writes;
  for (Member* member : members) {
    GFRAID_CHECK(label.find(member->uuid())->is_initialized());  // Rule 11.
    MdSuperblock& superblock = found_.try_emplace(member->uuid(), template_).first->second;
    superblock.describe(label, *label.find(member->uuid()), member->size_bytes(), state, events_,
                        unix_time);
    writes.spawn(member->write_metadata(
        DiskIo(DiskIo::Operation::durable_write, kMdSuperblockOffset, Blocks(superblock.bytes()))));
  }
  co_await writes.join();
  co_return std::ranges::none_of(members, &Member::has_failed);
}

}  // namespace gfraid
