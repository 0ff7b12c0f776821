#include "sim/bad_day.h"

#include <algorithm>

#include "sim/repair_oracle.h"
#include "sim/shelf.h"

namespace gfraid::sim {
namespace {

using namespace std::chrono_literals;

constexpr int kEventsInADay = 80;

// So few rows that troubles meet in them. Sectors are whole blocks, since a repair that a cut has
// torn leaves only one more kind of rot.
Shape tiny_shape(Dice& dice) {
  return {.data_members = dice.between(2, dice.one_in(4) ? 6 : 3),
          .parity_members = dice.between(1, dice.one_in(2) ? kMaxParityChunks : 4),
          .chunk_bytes = dice.pick<uint32_t>({4096, 4096, 8192}),
          .layout = dice.one_in(3) ? Layout::rotating : Layout::md,
          .stripes = 3 + dice.below(3),
          .stripes_per_region = dice.skewed(2),
          .log_bytes = kMinLogBytes * dice.skewed(2),
          .sector_bytes = kBlockBytes};
}

const char* name_of_scrub(RepairMode mode) {
  if (mode == RepairMode::check) return "scrubs that check";
  if (mode == RepairMode::heal) return "scrubs that heal";
  return mode == RepairMode::trust_data ? "scrubs that trust data" : "scrubs that trust parity";
}

const char* name_of_task(TaskStatus::Kind kind) {
  constexpr std::array kNames = {"rebuild", "catch-up", "replace",      "add-parity",    "resync",
                                 "scrub",   "scrub",    "checksumming", "initialization"};
  return kNames[static_cast<size_t>(kind)];
}

class BadDay {
 public:
  BadDay(uint64_t seed, Tally& tally)
      : world_(seed),
        shape_(tiny_shape(dice_)),
        rig_(world_, shape_, dice_.between(1, 2)),
        tally_(tally),
        oracle_(rig_, shape_, tally),
        shelf_(rig_, census_, tally) {
    rig_.options.consistency = Consistency::strict;
    rig_.options.flush = FlushMode::in_place;  // The oracle judges each row by its disks.
    rig_.options.verify = dice_.one_in(3);
    log::debug("sim: {}+{}, {} rotating, chunk {}, {} stripes, {} a region, verify {}",
               shape_.data_members, shape_.parity_members, rig_.geometry.rotating_parities,
               shape_.chunk_bytes, shape_.stripes, shape_.stripes_per_region, rig_.options.verify);
    ++tally_[fmt::format("arrays with m = {}", shape_.parity_members)];
  }

  void run() {
    start();
    for (size_t row = 0; row < census_.rows(); ++row) rewrite(row);
    for (int event = 0; event < kEventsInADay; ++event) {
      if (rig_.array) {
        let_something_happen();
      } else {
        come_back_up();
      }
    }
    recover();
  }

 private:
  void let_something_happen() {
    using Happening = std::pair<int, void (BadDay::*)()>;
    constexpr std::array kWeighted = {
        Happening{12, &BadDay::damage},       Happening{12, &BadDay::write_something},
        Happening{12, &BadDay::read_a_row},   Happening{10, &BadDay::let_time_pass},
        Happening{8, &BadDay::finish_tasks},  Happening{9, &BadDay::stop},
        Happening{3, &BadDay::pull_the_plug}, Happening{8, &BadDay::scrub},
        Happening{10, &BadDay::add},          Happening{3, &BadDay::replace},
        Happening{1, &BadDay::add_parity},    Happening{3, &BadDay::fail},
        Happening{2, &BadDay::remove},        Happening{2, &BadDay::cancel},
        Happening{2, &BadDay::copy_a_member}, Happening{3, &BadDay::restore_a_row}};
    shelf_.tidy();
    int choice = dice_.between(0, 99);
    for (const auto& [percent, happen] : kWeighted) {
      choice -= percent;
      if (choice < 0) return (this->*happen)();
    }
  }

  // Starts and stops.

  void come_back_up() {
    if (dice_.one_in(4)) damage();
    if (dice_.one_in(8)) copy_a_member();
    if (dice_.one_in(10)) shelf_.run_clone();
    shelf_.rearrange();
    start();
  }

  void start() {
    // At the lower rates, a task lasts through many events.
    rig_.options.task_bytes_per_second = dice_.pick<uint64_t>({0, 64 * kKiB, 512 * kKiB});
    while (!rig_.array) {
      count("starts");
      if (attempt(rig_.start()) != Outcome::refused) continue;
      if (!shelf_.withdraw_copies()) violation("it does not start");
      count("starts refused for a copy");
    }
    shelf_.tidy();
  }

  void stop() {
    count("stops");
    if (world_.run(rig_.stop()) != 0) violation("a stop failed");
    world_.drain();
    oracle_.audit();
    oracle_.note_clean_stop();
  }

  void pull_the_plug() {
    cut_power();
    clear_up_after_cut();
  }

  void cut_power() {
    count("power cuts");
    if (rig_.array) {
      oracle_.audit();
      const std::optional<TaskStatus> task = rig_.array->status().task;
      if (task) count(fmt::format("power cuts in {}", name_of_task(task->kind)));
    }
    rig_.crash(true);
    oracle_.note_cut();
  }

  void clear_up_after_cut() {
    if (rig_.array) world_.run(rig_.stop());
    world_.drain();
    oracle_.audit();
  }

  enum class Outcome { done, refused, cut };

  // The power may go meanwhile.
  template <class T>
  Outcome attempt(Task<T> task) {
    Outcome outcome = Outcome::done;
    const bool may_cut = !is_calm_ && dice_.one_in(5);
    const uint64_t steps = may_cut ? 1 + dice_.below(40 * rig_.disks.size()) : 0;
    try {
      world_.run(std::move(task), steps, [&] {
        outcome = Outcome::cut;
        cut_power();
      });
    } catch (const Error& error) {
      log::debug("sim: refused: {}", error.what());
      if (outcome == Outcome::done) outcome = Outcome::refused;
    }
    if (outcome == Outcome::cut || !rig_.array) {
      clear_up_after_cut();
      return outcome;
    }
    oracle_.audit();
    if (rig_.array->status().state == ArrayState::failed) violation("the array has failed");
    return outcome;
  }

  // Faults.

  // Lets the I/O in flight end and reach the platters, so that no fault falls in the middle of it.
  void hold_still() {
    if (rig_.array) {
      rig_.array->pause_tasks(true);
      world_.run(sleep_for(Rig::kTick));
      oracle_.audit();
      rig_.array->pause_tasks(false);
    }
    for (SimDisk* disk : rig_.disks) disk->flush_cache();
  }

  void damage() {
    hold_still();
    const size_t row = dice_.below(census_.rows());
    const int parities = census_.slots() - shape_.data_members;
    for (int left = dice_.one_in(2) ? 1 : dice_.between(1, parities); left > 0; --left) {
      const HeldBlock block = dice_.pick(oracle_.view(row).blocks);
      if (block.quality != Quality::right) continue;
      const bool rots = !dice_.one_in(4) || is_half_unreadable(*block.disk);
      count(rots ? "rotten blocks" : "bad sectors");
      log::debug("sim: in row {}, position {}, on {}", row, block.position,
                 block.disk->info().path);
      rots ? oracle_.rot(row, block) : oracle_.make_unreadable(row, block);
    }
    const auto rotten =
        std::ranges::count(oracle_.view(row).blocks, Quality::rotten, &HeldBlock::quality);
    if (2 * rotten > parities) ++tally_["rows with more rot than m/2"];
  }

  // A disk that reads next to nothing has a glitch, which is waited for.
  bool is_half_unreadable(const SimDisk& disk) const {
    size_t bad_sectors = 0;
    for (size_t row = 0; row < census_.rows(); ++row) {
      if (!disk.is_readable(census_.disk_offset(row))) ++bad_sectors;
    }
    return bad_sectors >= census_.rows() / 2;
  }

  void copy_a_member() { shelf_.take_copy(); }

  // Clients.

  void write_something() {
    const uint64_t blocks = rig_.geometry.stripe_bytes() / kBlockBytes;
    const uint64_t length = dice_.one_in(2) ? 1 : dice_.skewed(blocks);
    const uint64_t first = dice_.below(shape_.stripes) * blocks + dice_.below(blocks - length + 1);
    write(first * kBlockBytes, length * kBlockBytes);
  }

  // As from a backup.
  void restore_a_row() {
    for (size_t row = 0; row < census_.rows(); ++row) {
      if (oracle_.is_forfeit(row)) return rewrite(row);
    }
  }

  void rewrite(size_t row) {
    write(census_.volume_offset(row, 0) / stripe_bytes() * stripe_bytes(), stripe_bytes());
  }
  uint64_t stripe_bytes() const { return rig_.geometry.stripe_bytes(); }

  void write(uint64_t offset, size_t length) {
    count(oracle_.view(census_.row_of(offset)).is_shown ? "writes to a damaged row" : "writes");
    log::debug("sim: {} blocks from row {}, position {}", length / kBlockBytes,
               census_.row_of(offset), rig_.geometry.locate(offset).position);
    const Bytes bytes = rig_.random_bytes(length);
    oracle_.begin_write(offset, bytes);
    if (world_.run(rig_.write(offset, bytes, true)) != 0) violation("a write failed");
    oracle_.audit();
  }

  void read_a_row() { read(dice_.below(census_.rows())); }

  // Returns the blocks that could be read.
  std::vector<Block> read(size_t row) {
    std::vector<Block> data;
    log::debug("sim: reading row {}", row);
    for (int position = 0; position < shape_.data_members; ++position) {
      const uint64_t offset = census_.volume_offset(row, position);
      Block block;
      const Errno error = world_.run(rig_.read(offset, block));
      ++tally_["reads"];
      oracle_.end_read(offset, error == 0 ? &block : nullptr);
      oracle_.audit();
      if (error == 0) data.push_back(block);
    }
    return data;
  }

  // The admin.

  template <class T>
  bool command(const char* what, Task<T> task) {
    log::debug("sim: trying one of the {}", what);
    if (attempt(std::move(task)) != Outcome::done) return false;
    ++tally_[what];
    ++tally_[kRepairCommands];
    return true;
  }

  void let_time_pass() { attempt(sleep_for(1us * dice_.skewed(200'000))); }

  void finish_tasks() {
    log::debug("sim: waiting for the tasks");
    attempt(rig_.wait_for_tasks());
  }

  void scrub() {
    const RepairMode forced = dice_.one_in(2) ? RepairMode::trust_data : RepairMode::trust_parity;
    const RepairMode gentle = dice_.one_in(3) ? RepairMode::check : RepairMode::heal;
    const RepairMode mode = dice_.one_in(5) ? forced : gentle;
    dice_.one_in(3) ? static_cast<void>(begin_scrub(mode)) : scrub_to_the_end(mode);
  }

  bool begin_scrub(RepairMode mode) {
    oracle_.begin_scrub(mode);
    return command(name_of_scrub(mode), rig_.array->scrub(mode));
  }

  void scrub_to_the_end(RepairMode mode) {
    finish_tasks();
    if (!rig_.array || !begin_scrub(mode)) return;
    finish_tasks();
    if (!rig_.array) return;
    oracle_.end_scrub(mode);
    for (size_t row = 0; is_forced(mode) && row < census_.rows(); ++row) {
      if (!oracle_.is_forfeit(row) || !oracle_.was_forced(row) || oracle_.view(row).is_shown)
        continue;
      const std::vector<Block> data = read(row);
      if (std::ssize(data) == shape_.data_members) oracle_.settle(row, data);
    }
  }

  DeviceMetadata examine(SimDisk& disk) {
    DeviceMetadata device = world_.run(Rig::examine(disk));
    oracle_.audit();
    return device;
  }

  DeviceMetadata new_device() { return examine(*rig_.disks.emplace_back(&rig_.new_disk())); }

  Uuid any_member() {
    const MemberStatus member = dice_.pick(rig_.array->status().members);
    log::debug("sim: choosing slot {}, {}", member.record.slot, member.path);
    return member.record.uuid;
  }

  void add() {
    const bool is_spare = rig_.array->status().state == ArrayState::healthy;
    if (is_spare && !dice_.one_in(4)) return;
    command(is_spare ? "adds of a spare" : "adds", rig_.add(examine(shelf_.offer())));
  }

  void replace() {
    DeviceMetadata device = new_device();
    command("replacements", rig_.array->replace(any_member(), std::move(device)));
  }

  void add_parity() { command("added parities", rig_.array->add_parity(new_device())); }

  void fail() {
    hold_still();
    const bool has_spare = rig_.array->status().members.back().record.state == MemberState::spare;
    const Uuid member = any_member();
    oracle_.begin_fail(member);
    command(has_spare ? "members failed beside a spare" : "members failed",
            rig_.array->fail(member, false));
  }

  void remove() { command("members removed", rig_.array->remove(any_member())); }
  void cancel() { command("tasks cancelled", rig_.array->cancel_task()); }

  // With every disk back, a scrub heals all that can be decided, and a backup mends the rest.
  void recover() {
    is_calm_ = true;
    if (rig_.array) stop();
    shelf_.bring_back_members();
    start();
    for (finish_tasks(); rig_.array->status().state != ArrayState::healthy; finish_tasks()) {
      command("adds", rig_.add(new_device()));
    }
    scrub_to_the_end(RepairMode::heal);
    for (size_t row = 0; row < census_.rows(); ++row) {
      read(row);
      if (oracle_.is_forfeit(row) || oracle_.view(row).is_shown) rewrite(row);
    }
    scrub_to_the_end(RepairMode::heal);
    const ArrayStatus status = rig_.array->status();
    if (status.damage.rows != 0 || !status.lost_bytes.empty()) {
      violation("damage is still shown after its rows were written anew");
    }
    stop();
  }

  void count(const std::string& what) const {
    ++tally_[what];
    log::debug("sim: {}", what);
  }

  World world_;
  Dice& dice_ = world_.dice;
  const Shape shape_;
  Rig rig_;
  Tally& tally_;
  RepairOracle oracle_;
  const Census& census_ = oracle_.census();
  Shelf shelf_;
  bool is_calm_ = false;
};

}  // namespace

void have_a_bad_day(uint64_t seed, Tally& tally) {
  BadDay day(seed, tally);
  try {
    day.run();
  } catch (const Error& error) {
    violation(error.what());
  }
  ++tally["seeds"];
}

}  // namespace gfraid::sim
