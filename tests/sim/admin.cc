#include "sim/admin.h"

#include <algorithm>

#include "sim/clients.h"

namespace gfraid::sim {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostDisks = 100;

// Whether a start that went by this disk's label would resync, or find bytes in doubt or lost.
bool asks_for_resync(const SimDisk* disk) {
  const std::optional<LabelCopy> copy = label_on(*disk);
  const Label* newest = copy ? &copy->label : nullptr;
  return newest == nullptr || std::ranges::count(newest->regions.unsynced, true) > 0 ||
         !newest->lost_bytes.empty() || newest->doubts.find({Doubt::torn}) != nullptr;
}

class Meddler {
 public:
  explicit Meddler(Stage& stage)
      : stage_(stage), rig_(stage.rig), dice_(stage.dice), array_(*rig_.array) {}

  // A command may be refused: the checks that follow show whether that did harm.
  Task<> act() {
    check_status(stage_);
    const int choice = dice_.between(0, 99);
    try {
      if (stage_.awaits_reshape() && !dice_.one_in(8)) {
        co_await prepare_or_begin_reshape();
      } else if (choice < 35) {
        break_something(choice);
      } else if (!stage_.cable_is_pulled) {
        co_await command(choice);
      }
    } catch (const Error& error) {
      log::debug("sim: refused: {}", error.what());
    }
  }

  // Any disk that the array is not using, or else a new one.
  Task<> add_disk() {
    std::vector<SimDisk*> idle;
    std::ranges::copy_if(rig_.disks, std::back_inserter(idle),
                         [&](SimDisk* disk) { return !is_in_use(*disk); });
    SimDisk& disk = idle.empty() || dice_.one_in(8) ? plug_in_new_disk() : *dice_.pick(idle);
    disk.set_fault(Fault::none);
    if (disk.is_open()) co_return;
    DeviceMetadata device = co_await Rig::examine(disk);
    if (stage_.has_crashed) co_return;
    stage_.count("adds");
    co_await rig_.add(std::move(device));
  }

 private:
  void break_something(int choice) {
    if (stage_.cable_is_pulled || stage_.is_in_long_trouble) return;
    if (choice == 0) return pull_cable();
    if (choice < 4) return break_newcomer();
    if (stage_.margin() < 1) return;
    SimDisk& disk = stage_.any_sound_disk();
    const uint64_t block =
        rig_.data_offset + round_down(dice_.below(rig_.geometry.member_data_bytes), kBlockBytes);
    if (choice < 12) {
      disk.set_fault(any_fault());
      stage_.lose(disk);
      stage_.count("member failures");
    } else if (choice < 20) {
      disk.make_unreadable(block);
      stage_.note_loss();
      stage_.count("bad sectors");
    } else if (stage_.margin() >= 2 && disk.is_settled(block) && corruption_would_show()) {
      disk.corrupt(block);
      stage_.has_had_corruption = true;
      disk.may_be_dropped = true;  // It may be the very block that is being read back.
      stage_.count("corrupt blocks");
    }
  }

  // P6 promises nothing for damage that an unchecked write, or a resync, folds into parity. A
  // resync that has just ended is run again after a cut, until its regions' bits are cleared.
  bool corruption_would_show() const {
    return rig_.options.verify && rig_.options.consistency == Consistency::strict &&
           array_.status().parity_is_in_sync && std::ranges::none_of(stage_.sound, asks_for_resync);
  }

  Fault any_fault() {
    return dice_.pick<Fault>(
        {Fault::vanished, Fault::silent_cable, Fault::full, Fault::failed_flush, Fault::hung});
  }

  void break_newcomer() {
    const ArrayStatus status = array_.status();
    const MemberStatus member = dice_.pick(status.members);
    if (member.path.empty() || member.record.state == MemberState::active) return;
    if (has_sound_predecessor(status, member) && stage_.margin() < 1) return;
    for (const MemberStatus& other : status.members) {
      if (other.record.slot == member.record.slot && !other.path.empty()) {
        stage_.lose(rig_.disk_at(other.path));
      }
    }
    rig_.disk_at(member.path).set_fault(any_fault());
    stage_.count("failures of spares and rebuilding members");
  }

  bool has_sound_predecessor(const ArrayStatus& status, const MemberStatus& member) const {
    return std::ranges::any_of(status.members, [&](const MemberStatus& other) {
      return other.record.slot == member.record.slot && other.record.state == MemberState::active;
    });
  }

  // More members than there are parities. Some may be dropped, which leaves none to spare.
  void pull_cable() {
    if (stage_.margin() != std::ssize(stage_.sound) - rig_.geometry.data_members) return;
    const Fault fault = dice_.pick<Fault>({Fault::vanished, Fault::silent_cable, Fault::hung});
    const int left = dice_.between(0, rig_.geometry.data_members - 1);
    while (std::ssize(stage_.sound) > left) {
      SimDisk& disk = stage_.any_sound_disk();
      disk.set_fault(fault);
      stage_.lose(disk);
    }
    stage_.cable_is_pulled = true;
    stage_.count("pulled cables");
  }

  Task<> command(int choice) {
    const MemberStatus member = dice_.pick(array_.status().members);
    const Uuid uuid = member.record.uuid;
    const bool has_room = rig_.every_disk().size() < kMostDisks;
    if (choice < 60) {
      if (has_room && array_.status().state == ArrayState::degraded) co_await add_disk();
    } else if (choice < 63) {
      if (has_room) co_await add_disk();
    } else if (choice < 65) {
      if (member.path.empty() || member.record.state != MemberState::active ||
          stage_.margin() < 1) {
        co_return;
      }
      stage_.lose(rig_.disk_at(member.path));
      co_await array_.fail(uuid, !array_.status().parity_is_in_sync);
    } else if (choice < 72) {
      co_await array_.remove(uuid);
    } else if (choice < 82) {
      const bool grows =
          choice < 75 && array_.status().geometry.slots() < rig_.geometry.slots() + 2;
      const std::optional<Uuid> to_replace = grows ? std::nullopt : std::optional(uuid);
      if (has_room) co_await bring_in_new_disk(to_replace);
    } else if (choice < 84) {
      if (has_room) co_await change_checksums();
    } else if (choice < 92) {
      const RepairMode mode = dice_.one_in(3) ? RepairMode::check : RepairMode::heal;
      co_await array_.scrub(mode);
    } else if (choice < 94) {
      co_await array_.cancel_task();
    } else {
      array_.pause_tasks(dice_.one_in(3));
    }
  }

  Task<> prepare_or_begin_reshape() {
    if (stage_.cable_is_pulled || stage_.is_in_long_trouble ||
        rig_.every_disk().size() >= kMostDisks) {
      co_return;
    }
    const ArrayStatus status = array_.status();
    array_.pause_tasks(false);
    if (status.scrub.state != ScrubState::idle) {
      co_await array_.cancel_task();
    } else if (stage_.margin() == status.geometry.parity_members) {
      co_await reshape();
    } else if (status.state == ArrayState::degraded && !status.task) {
      co_await add_disk();
    }
  }

  Task<> reshape() {
    const Geometry geometry = array_.status().geometry;
    const int choice = dice_.between(0, 7);
    std::optional<Layout> layout;
    int newcomers = 0;
    if (choice == 0) {
      rig_.enlarge_disks(geometry.chunk_bytes * dice_.skewed(8) + 32 * kKiB);
    } else if (choice < 3 || geometry.data_members == stage_.most_data_members) {
      layout = geometry.rotating_parities == 2 ? Layout::rotating : Layout::md;
    } else {
      newcomers = dice_.between(1, std::min(3, stage_.most_data_members - geometry.data_members));
    }
    array_.forecast(std::vector<DiskInfo>(newcomers, rig_.info_of_new_disk()), layout);

    std::vector<DeviceMetadata> devices;
    while (newcomers-- > 0) {
      DeviceMetadata device = co_await Rig::examine(plug_in_new_disk());
      devices.push_back(std::move(device));
    }
    if (stage_.has_crashed) co_return;
    co_await array_.reshape(std::move(devices), layout);
    stage_.count(choice == 0 ? "growths onto larger members"
                 : layout    ? "changes of layout"
                             : "growths by new members");
    check_status(stage_);
  }

  Task<> change_checksums() {
    stage_.count("changes to the checksums");
    const int choice = dice_.between(0, 7);
    if (choice == 0) return rig_.move_table_to_new_disk();
    return choice < 3 ? array_.turn_off_checksums() : array_.turn_on_checksums(nullptr);
  }

  Task<> bring_in_new_disk(std::optional<Uuid> to_replace) {
    DeviceMetadata device = co_await Rig::examine(plug_in_new_disk());
    if (stage_.has_crashed) co_return;
    if (to_replace) {
      co_await array_.replace(*to_replace, std::move(device));
    } else {
      co_await array_.add_parity(std::move(device));
    }
  }

  SimDisk& plug_in_new_disk() { return *rig_.disks.emplace_back(&rig_.new_disk()); }

  bool is_in_use(const SimDisk& disk) const {
    return std::ranges::count(array_.status().members, disk.info().path, &MemberStatus::path) > 0;
  }

  Stage& stage_;
  Rig& rig_;
  Dice& dice_;
  Array& array_;
};

// P7: a member that did no more than glitch, or answer late, stays.
void check_departures(Stage& stage, const ArrayStatus& status) {
  for (const MemberStatus& member : status.members) {
    const MemberRecord& record = member.record;
    if (record.is_live()) {
      stage.in_service[record.uuid] = &stage.rig.disk_at(member.path);
    } else if (const auto left = stage.in_service.extract(record.uuid);
               left && !left.mapped()->may_be_dropped &&
               record.failure.cause != FailureCause::admin &&
               record.failure.cause != FailureCause::none) {
      violation(fmt::format("{} was dropped for a trouble that passed: {}",
                            left.mapped()->info().path, record.failure.describe()));
    }
  }
}

bool is_distrusted(const SimDisk& disk, int slot) {
  const std::optional<LabelCopy> own = label_on(disk);
  return own && own->label.doubts.find({Doubt::no_witness, slot}) != nullptr;
}

}  // namespace

void check_status(Stage& stage) {
  if (stage.has_crashed || stage.cable_is_pulled) return;
  const ArrayStatus status = stage.rig.array->status();
  if (status.state == ArrayState::failed) violation("the array failed with enough members");
  if (!stage.may_have_lost_blocks) {
    if (!status.lost_bytes.empty()) violation("bytes were given up with enough members");
    if (!status.undecided_rows.empty()) violation("a row does not match its parity");
  }
  check_departures(stage, status);
  stage.rig.follow(status);
  stage.is_reshaping = status.is_reshaping;
  if (status.is_reshaping) stage.lives_with_no_reshape = 0;

  // A slot counts only while none of its disks is faulty: either may be its member by the next
  // step.
  std::set<int> shaky_slots;
  for (const MemberStatus& member : status.members) {
    if (!member.path.empty() && stage.rig.disk_at(member.path).fault() != Fault::none) {
      shaky_slots.insert(member.record.slot);
    }
  }
  stage.sound.clear();
  stage.distrusted.clear();
  for (const MemberStatus& member : status.members) {
    if (member.record.state == MemberState::active && !shaky_slots.contains(member.record.slot)) {
      SimDisk& disk = stage.rig.disk_at(member.path);
      stage.sound.insert(&disk);
      if (stage.has_had_corruption && is_distrusted(disk, member.record.slot))
        stage.distrusted.insert(&disk);
    }
  }
  const bool is_healthy = stage.margin() == status.geometry.parity_members;
  if (!is_healthy) stage.note_loss();
  if (status.parity_is_in_sync) stage.oracle.note_resync_ended(is_healthy);
  // Torn rows show only once a label says that the resync has ended, which faulty disks may delay.
  if (status.parity_is_in_sync && status.damage.rows == 0 && status.lost_bytes.empty() &&
      shaky_slots.empty() && std::ranges::none_of(stage.sound, asks_for_resync)) {
    stage.may_be_torn = stage.may_have_lost_blocks = false;
  }
}

Task<> meddle(Stage& stage) {
  Meddler meddler(stage);
  const uint64_t longest_pause_us = stage.dice.pick<uint64_t>({500, 2000, 20'000});
  while (true) {
    co_await sleep_for(1us * stage.dice.below(longest_pause_us));
    if (stage.is_over()) co_return;
    co_await meddler.act();
  }
}

Task<> nurse_to_health(Stage& stage) {
  Array& array = *stage.rig.array;
  Meddler meddler(stage);
  // A reshape waits for lost blocks to be written again (Rule 34).
  if (stage.may_have_lost_blocks && array.status().is_reshaping) co_await write_everything(stage);
  co_await stage.rig.wait_for_tasks();
  while (array.status().state != ArrayState::healthy) {
    co_await meddler.add_disk();
    co_await stage.rig.wait_for_tasks();
  }
  if (stage.may_have_lost_blocks) co_await write_everything(stage);
  for (int pass = 0; pass < 2; ++pass) {
    co_await array.scrub(RepairMode::heal);
    co_await stage.rig.wait_for_tasks();
  }
  const ArrayStatus status = array.status();
  if (status.scrub.damaged_blocks != 0 || status.damage.rows != 0 || !status.lost_bytes.empty())
    violation("a second scrub still finds damage");
  if (!status.is_initialized) violation("the unused space is never made fit for md");
  if (status.checksums && status.checksums->problem.empty() &&
      status.checksums->covered_bytes != status.used_bytes) {
    violation("some checksums are never computed");
  }
  if (status.can_lose != status.geometry.parity_members) {
    violation("the array does not regain its redundancy");
  }
  co_await array.volume().flush();
  check_status(stage);
}

}  // namespace gfraid::sim
