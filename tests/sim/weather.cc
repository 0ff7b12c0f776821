#include "sim/weather.h"

#include <algorithm>

namespace gfraid::sim {
namespace {

using namespace std::chrono_literals;

struct Trouble {
  Fault fault;
  const char* name;
};

Trouble any_trouble(Dice& dice) {
  return dice.pick<Trouble>({{Fault::unreadable, "glitches"},
                             {Fault::unreadable, "glitches"},
                             {Fault::hung, "stalls"},
                             {Fault::hung, "stalls"},
                             {Fault::sticky, "stuck requests"},
                             {Fault::slow, "slow spells"},
                             {Fault::starved, "host shortages"}});
}

Duration any_length(Dice& dice, Duration longest) { return 1us * dice.skewed(longest / 1us); }

// One disk, or about half of them, or all.
std::vector<SimDisk*> any_victims(const Stage& stage) {
  std::vector<SimDisk*> victims;
  std::ranges::copy_if(stage.rig.disks, std::back_inserter(victims), [](const SimDisk* disk) {
    return disk->is_open() && disk->fault() == Fault::none;
  });
  if (victims.empty() || stage.dice.one_in(4)) return victims;
  if (stage.dice.one_in(2)) return {stage.dice.pick(victims)};
  std::erase_if(victims, [&](const SimDisk*) { return stage.dice.one_in(2); });
  return victims;
}

// They come back together, or one by one.
void strike(Stage& stage, Trouble trouble, const std::vector<SimDisk*>& victims, Duration length) {
  const uint64_t spread = stage.dice.one_in(2) ? 1 : length.count() / 2;
  for (SimDisk* disk : victims) {
    disk->set_fault(trouble.fault, length - Duration(stage.dice.below(spread)));
  }
  if (victims.empty()) return;
  stage.count(kPassingFaults);
  stage.count(fmt::format("{}: {}", kPassingFaults, trouble.name));
  if (std::ssize(victims) > stage.rig.geometry.parity_members) {
    stage.count(fmt::format("{} on more disks than there are parities", kPassingFaults));
  }
}

// Whether any members that the array may drop are all that is wrong with it.
bool is_flawless(const Stage& stage) {
  return std::ranges::all_of(stage.rig.disks, [](const SimDisk* disk) {
    return !disk->is_open() || (disk->fault() == Fault::none && !disk->may_be_dropped &&
                                !disk->has_unreadable_blocks() && !disk->has_corrupt_blocks());
  });
}

Task<> wait_out(const Stage& stage, Duration length) {
  const Instant end = stage.rig.world.now() + length;
  while (!stage.is_over() && stage.rig.world.now() < end) {
    co_await sleep_for(std::min(end - stage.rig.world.now(), 4 * Rig::kTick));
  }
}

// Past the deadline, and often past the time after which a bad sector is given up.
Task<> bring_long_trouble(Stage& stage, Trouble trouble) {
  const Duration deadline = stage.rig.options.timing.io_deadline;
  const Duration length = deadline / 2 + Duration(stage.dice.below(3 * deadline.count()));
  const std::vector<SimDisk*> victims = any_victims(stage);
  const bool may_cost_members =
      trouble.fault == Fault::hung || trouble.fault == Fault::sticky ||
      (trouble.fault == Fault::unreadable && !stage.rig.array->status().parity_is_in_sync);
  for (SimDisk* disk : victims) {
    if (!may_cost_members) break;
    disk->may_be_dropped = true;
    stage.lose(*disk);
  }
  stage.reads_may_fail |= trouble.fault == Fault::unreadable;
  stage.is_in_long_trouble = true;
  strike(stage, trouble, victims, length);
  if (length > deadline) stage.count(fmt::format("{} past the deadline", kPassingFaults));
  co_await wait_out(stage, length + 4 * Rig::kTick);
  if (!stage.is_over()) stage.is_in_long_trouble = false;
}

}  // namespace

Task<> bring_bad_weather(Stage& stage) {
  Dice& dice = stage.dice;
  const Duration longest = dice.pick<Duration>({Rig::kTick / 8, Rig::kTick, 16 * Rig::kTick});
  co_await wait_out(stage, any_length(dice, Rig::kTick));
  while (!stage.is_over() && !stage.cable_is_pulled) {
    const Trouble trouble = any_trouble(dice);
    if (dice.one_in(24) && is_flawless(stage)) {
      co_await bring_long_trouble(stage, trouble);
      continue;
    }
    const Duration length = 10us + any_length(dice, longest);
    strike(stage, trouble, any_victims(stage), length);
    // A calm follows, or one trouble after another would add up to a long one.
    // Glitches in quick succession can also pass for bad sectors, which beside a corrupt block are
    // more than the parities may allow.
    const bool has_corruption = std::ranges::any_of(stage.rig.disks, &SimDisk::has_corrupt_blocks);
    const Duration calm = has_corruption ? 8 * Rig::kTick : std::min(2 * length, 3 * Rig::kTick);
    co_await wait_out(stage, length + calm + 200us);
  }
}

void disturb_the_start(Stage& stage) {
  stage.rig.world.after(any_length(stage.dice, Rig::kTick / 2), [&stage] {
    const Duration length = 10us + any_length(stage.dice, 3 * Rig::kTick);
    if (!stage.rig.array) strike(stage, any_trouble(stage.dice), any_victims(stage), length);
  });
}

}  // namespace gfraid::sim
