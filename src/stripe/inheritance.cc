#include "stripe/inheritance.h"

#include <algorithm>
#include <map>

namespace gfraid {
namespace {

using handover::Choice;

void require_intact(bool is_intact) {
  if (!is_intact) throw WritesLost("the table of the writes that it had answered is damaged");
}

bool is_a_version(Choice choice) { return choice == Choice::first || choice == Choice::second; }

}  // namespace

Inheritance::Inheritance(std::span<std::byte> file, const Label& label) : layout_{file.data()} {
  require_intact(file.size() >= sizeof(handover::Head));
  const handover::Head& head = layout_.head();
  layout_.shape = head.shape;
  require_intact(head.shape.crc == crc_of(head.shape) &&
                 head.shape.array_uuid == label.array_uuid &&
                 file.size() >= handover::Layout::bytes_for(head.shape));
  if (head.completeness == Choice::neither) {
    throw WritesLost("the array had failed, and had given up writes that it had answered");
  }
  require_intact(head.completeness == Choice::first);
  needed_bytes_.insert({0, handover::Layout::bytes_for(head.shape)});
  read_failures();
  read_fills(label.geometry);
  read_writes(file, label.placement().old_geometry());
}

void Inheritance::read_failures() {
  for (int number = 0; number < kMaxMembers; ++number) {
    const uint16_t code = layout_.head().failures[number];
    const auto cause = static_cast<FailureCause>(code);
    require_intact(code == handover::encode(cause));
    if (cause != FailureCause::none) unrecorded_.failures[number] = cause;
  }
}

void Inheritance::read_fills(const Geometry& geometry) {
  const Choice choice = layout_.head().fill_choice;
  const handover::FillList list = layout_.head().fills[index_of(choice)];
  require_intact(is_a_version(choice) && list.ranges <= layout_.shape.most_ranges());
  const std::span<const Range> ranges = layout_.fill_list(choice).first(list.ranges);
  require_intact(list.crc_of_ranges == crc32c(std::as_bytes(ranges)));
  for (const Range slices : ranges) {
    require_intact(slices.begin < slices.end && slices.end <= geometry.slices());
    unrecorded_.filled.insert(slices);
  }
}

// Older values are left out, and not just overwritten: the kill may have torn them.
void Inheritance::read_writes(std::span<const std::byte> file, const Geometry& geometry) {
  const uint64_t width = geometry.slice_width_bytes();
  std::vector<handover::Write> entries;
  for (const handover::Slot& slot : layout_.slots()) {
    if (slot.choice == Choice::neither) continue;
    const handover::Write& entry = entries.emplace_back(slot.versions[index_of(slot.choice)]);
    require_intact(is_a_version(slot.choice) && entry.crc == crc_of(entry) &&
                   entry.file_offset + width <= file.size() &&
                   entry.volume_offset + width <= geometry.size_bytes());
  }

  std::ranges::sort(entries, std::greater(), &handover::Write::serial);
  std::map<uint64_t, SectorSet> rewritten;  // By the buffer's place in the volume.
  for (const handover::Write& entry : entries) {
    SectorSet& later = rewritten[entry.volume_offset];
    for (const Range run : entry.sectors.without(later).runs({0, width}, true)) {
      writes_.push_back({entry.volume_offset + run.begin,
                         file.subspan(entry.file_offset + run.begin, run.size())});
    }
    later.insert(entry.sectors);
    needed_bytes_.insert({entry.file_offset, entry.file_offset + width});
  }
  std::ranges::sort(writes_, {}, &Write::volume_offset);
}

void Inheritance::note_failure(int member_number, FailureCause cause) const {
  layout_.head().failures[member_number] = handover::encode(cause);
}

}  // namespace gfraid
