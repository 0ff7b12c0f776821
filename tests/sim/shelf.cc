#include "sim/shelf.h"

#include <algorithm>

namespace gfraid::sim {
namespace {

// The later ones are the more deceptive, and so the likelier.
template <class T>
T take_any(std::vector<T>& things, Dice& dice) {
  const auto chosen = things.end() - static_cast<ptrdiff_t>(dice.skewed(things.size()));
  const T thing = *chosen;
  things.erase(chosen);
  return thing;
}

}  // namespace

Shelf::Shelf(Rig& rig, const Census& census, Tally& tally)
    : rig_(rig), dice_(rig.world.dice), census_(census), tally_(tally) {}

void Shelf::take_copy() {
  SimDisk* original = dice_.pick(rig_.disks);
  copies_.push_back({&copy_of(*original), original, rig_.array ? "live copies" : "old copies"});
}

void Shelf::run_clone() {
  if (!offered_.empty()) return;
  World& world = rig_.world;
  const std::vector<SimDisk*> originals = rig_.disks;
  for (SimDisk*& disk : rig_.disks) {
    fresh_clones_.push_back({&copy_of(*disk), disk, "disks of a clone"});
    disk = fresh_clones_.back().disk;
  }
  const std::optional<Mark> own_mark = std::exchange(rig_.host.newest_mark, std::nullopt);
  log::debug("sim: a clone runs elsewhere");
  for (uint64_t starts = dice_.skewed(3); starts > 0; --starts) {
    world.run(rig_.start());
    const uint64_t stripe_bytes = rig_.geometry.stripe_bytes();
    const uint64_t offset = round_down(dice_.below(rig_.geometry.size_bytes()), stripe_bytes);
    const Bytes bytes = rig_.random_bytes(stripe_bytes);
    world.run(rig_.write(offset, bytes, true));
    if (dice_.one_in(3)) rig_.crash(true);
    world.run(rig_.stop());
    world.drain();
  }
  log::debug("sim: the clone is put away");
  rig_.disks = originals;
  rig_.host.newest_mark = own_mark;
}

SimDisk& Shelf::copy_of(const SimDisk& original) {
  SimDisk& copy = rig_.new_disk();
  copy.copy_from(original);
  return copy;
}

void Shelf::rearrange() {
  std::erase_if(away_, [this](SimDisk* disk) {
    if (dice_.one_in(3)) return false;
    rig_.disks.push_back(disk);
    count("disks back at a start", *disk);
    return true;
  });

  int allowance = margin();
  // As many as k copies would be an array of their own.
  for (int most = rig_.geometry.data_members - 1;
       most > 0 && allowance > 0 && !copies_.empty() && dice_.one_in(2); --most, --allowance) {
    const Copy copy = take_any(copies_, dice_);
    if (!dice_.one_in(4)) unplug(copy.original);
    rig_.disks.push_back(offered_.emplace_back(copy.disk));
    count(fmt::format("{} at a start", copy.kind), *copy.disk);
  }
  if (dice_.one_in(2)) allowance = 0;
  for (int left = dice_.one_in(3) ? allowance : dice_.between(0, allowance); left > 0; --left) {
    unplug(dice_.pick(rig_.disks));
  }
  for (size_t i = 0; i < rig_.disks.size(); ++i) {
    std::swap(rig_.disks[i], rig_.disks[dice_.below(i + 1)]);
  }
}

// A slot counts only with all of its disks: after a cut, either may turn out to be its member.
int Shelf::margin() const {
  const auto is_plugged = [this](SimDisk* disk) {
    return std::ranges::count(rig_.disks, disk) > 0;
  };
  int slots = 0;
  for (int slot = 0; slot < census_.slots(); ++slot) {
    if (census_.is_active(slot) && std::ranges::all_of(census_.live_disks(slot), is_plugged))
      ++slots;
  }
  return std::max(slots - rig_.geometry.data_members, 0);
}

bool Shelf::withdraw_copies() {
  for (SimDisk* disk : offered_) std::erase(rig_.disks, disk);
  return !std::exchange(offered_, {}).empty();
}

void Shelf::bring_back_members() {
  for (SimDisk* disk : std::exchange(away_, {})) {
    if (census_.is_member(*disk)) rig_.disks.push_back(disk);
  }
}

void Shelf::tidy() {
  offered_.clear();
  for (const Copy& clone : std::exchange(fresh_clones_, {})) {
    if (dice_.one_in(2)) copies_.push_back(clone);
  }
  const auto is_idle = [](const SimDisk* disk) { return !disk->is_open(); };
  std::ranges::copy_if(rig_.disks, std::back_inserter(away_), is_idle);
  std::erase_if(rig_.disks, is_idle);
  std::erase_if(away_, [this](SimDisk* disk) {
    if (census_.is_member(*disk)) return false;
    if (dice_.one_in(4)) copies_.push_back({disk, disk, "former members"});
    return true;
  });
}

SimDisk& Shelf::offer() {
  SimDisk* disk = nullptr;
  if (!away_.empty() && !dice_.one_in(3)) {
    disk = take_any(away_, dice_);
    count("members added back", *disk);
  } else if (!copies_.empty() && dice_.one_in(2)) {
    const Copy copy = take_any(copies_, dice_);
    disk = offered_.emplace_back(copy.disk);
    count(fmt::format("{} added", copy.kind), *disk);
  } else {
    disk = &rig_.new_disk();
    count("new disks added", *disk);
  }
  return *rig_.disks.emplace_back(disk);
}

void Shelf::unplug(SimDisk* disk) {
  if (std::erase(rig_.disks, disk) == 0) return;
  std::erase(offered_, disk);
  away_.push_back(disk);
  count("disks absent at a start", *disk);
}

void Shelf::count(const std::string& what, const SimDisk& disk) const {
  ++tally_[what];
  log::debug("sim: {}: {}", what, disk.info().path);
}

}  // namespace gfraid::sim
