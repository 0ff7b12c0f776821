#include "assembly/assembly.h"

#include <fmt/ranges.h>

#include "assembly/last_resort.h"

namespace gfraid {
namespace {

bool is_usable(const Assembly& assembly, int slot) {
  const MemberRecord* member = assembly.label.find(slot, MemberState::active);
  return member != nullptr && assembly.find_opened(member->uuid) != nullptr;
}

}  // namespace

int Assembly::usable_slots() const {
  int count = 0;
  for (int slot = 0; slot < label.geometry.slots(); ++slot) count += is_usable(*this, slot) ? 1 : 0;
  return count;
}

void Assembly::require_enough_members() const {
  const Geometry& geometry = label.geometry;
  if (usable_slots() >= geometry.data_members) return;
  std::string slots;
  for (int slot = 0; slot < geometry.slots(); ++slot) {
    if (!is_usable(*this, slot)) slots += (slots.empty() ? "" : ", ") + std::to_string(slot);
  }
  std::string details;
  for (const std::string& note : notes) details += ". " + note;
  Assembly forced = *this;
  forced.force = true;
  if (fall_back_on_stale_members(forced)) {
    details +=
        fmt::format(". If they are gone for good, run: gfraid start {} --force. Then {}",
                    label.name, fmt::join(std::span(forced.notes).subspan(notes.size()), "; "));
  } else if (usable_slots() + std::ssize(returning) >= geometry.data_members) {
    details +=
        ". Those that left earlier are no last resort, since too much has been written without "
        "them";
  }
  throw Error(
      "{} needs {} of its {} members, but only {} are present and up to date (not those of slots "
      "{}). Nothing was changed: bring the missing ones back and try again{}",
      label.name, geometry.data_members, geometry.slots(), usable_slots(), slots, details);
}

}  // namespace gfraid
