#include "sim/simulation.h"

#include <algorithm>

#include "assembly/assemble.h"
#include "journal/intent_log.h"
#include "sim/admin.h"
#include "sim/clients.h"
#include "sim/drills.h"
#include "sim/map_damage.h"
#include "sim/md_stand_in.h"
#include "sim/table_damage.h"
#include "sim/weather.h"

namespace gfraid::sim {
namespace {

using namespace std::chrono_literals;

constexpr int kLives = 100;

// Where reshapes are wanted, an array that gets none gives way to the next.
constexpr int kMostLivesWithNoReshape = 5;

void slice_stripes(Shape& shape) {
  shape.chunk_bytes = 2 * kMaxSliceWidthBytes;
  shape.data_members = 2;
  shape.stripes = 3;
}

// Mostly tiny, so that requests collide and a run is quick; now and then wide, or sliced.
Shape any_shape(Dice& dice, const Campaign& campaign) {
  Shape shape{.data_members = dice.between(2, dice.one_in(20) ? 12 : 4),
              .parity_members = dice.between(1, dice.one_in(20) ? kMaxParityChunks : 3),
              .chunk_bytes = dice.pick<uint32_t>({4096, 4096, 8192, 8192, 16384}),
              .layout = dice.one_in(3) ? Layout::rotating : Layout::md,
              .stripes = 3 + dice.below(8),
              .stripes_per_region = dice.skewed(4),
              .log_bytes = kMinLogBytes * dice.skewed(4),
              .sector_bytes = dice.one_in(4) ? kBlockBytes : kSectorBytes,
              .zeroes_cheaply = !dice.one_in(3),
              .discards = dice.one_in(2),
              .stripes_per_unit = dice.skewed(3)};
  shape.rotational = dice.one_in(4);
  if (campaign.flush == FlushMode::log || dice.one_in(2))
    shape.log_bytes += kMinLogBytes * dice.skewed(4);
  if (dice.one_in(8)) shape.data_members = shape.parity_members + 3;  // Small writes then modify.
  if (dice.one_in(100)) slice_stripes(shape);
  if (!dice.one_in(8)) shape.table_copies = dice.between(2, shape.parity_members + 1);
  shape.sums_per_page = dice.pick<uint32_t>({16, 16, 40, kMaxSumsPerPage});
  shape.has_room_after_data = dice.one_in(2);
  if (campaign.reshapes) {
    if (dice.one_in(30)) slice_stripes(shape);
    if (shape.chunk_bytes <= 8 * kKiB) shape.stripes += dice.below(24);
  }
  return shape;
}

// So little memory that everything that can wait for it does.
void ration_memory(Rig& rig, Dice& dice, int most_data_members) {
  const uint32_t stripe_bytes = rig.geometry.chunk_bytes * most_data_members;
  const size_t stripe_buffers = stripe_bytes / rig.plan.buffer_bytes;
  rig.plan.max_payload_bytes = 2 * stripe_bytes;
  rig.plan.payload_buffers = (2 * stripe_buffers + 1) * dice.skewed(4);
  rig.plan.read_buffers = stripe_buffers * dice.below(2);
  rig.plan.own_buffers = dice.below(4);
  rig.plan.decoded_buffers = stripe_buffers * dice.below(3);
  rig.plan.cache_buffers = 4 * stripe_buffers * dice.skewed(3);
  rig.plan.scratch_buffers = (most_data_members + 2 * kMaxParityChunks) * dice.skewed(4);
  rig.plan.reserve_buffers = (most_data_members + 2 * kMaxParityChunks) * dice.below(2);
  rig.plan.sum_pages = dice.pick<size_t>({1, 2, 4, 64});
  rig.plan.stripes_per_run = dice.skewed(2);
}

const char* name_of(TaskStatus::Kind kind) {
  return std::array{
      "rebuild",      "catch-up",       "replace", "add-parity",        "resync", "scrub", "scrub",
      "checksumming", "initialization", "growth",  "a change of layout"}[static_cast<size_t>(kind)];
}

class Simulation {
 public:
  Simulation(uint64_t seed, const Campaign& campaign, Tally& tally)
      : world_(seed),
        flush_(campaign.flush),
        shape_(any_shape(dice_, campaign)),
        rig_(world_, shape_, dice_.between(1, 3)),
        is_strict_(seed % 4 != 0),
        storm_odds_(dice_.pick<uint64_t>({2, 16, 100, 100})),
        stage_{rig_,
               dice_,
               Oracle(rig_.geometry, shape_.zeroes_cheaply),
               tally,
               {rig_.disks.begin(), rig_.disks.end()}} {
    if (campaign.reshapes) stage_.most_data_members = shape_.data_members + 4;
    ration_memory(rig_, dice_, std::max(stage_.most_data_members, shape_.data_members));
    if (!is_strict_) rig_.options.consistency = Consistency::fast;
    if (seed % 4 == 2 || seed % 32 == 0) rig_.options.verify = true;
    log::debug("sim: {}+{}, {} rotating, chunk {}, {} stripes, {} shards, strict {}, verify {}",
               shape_.data_members, shape_.parity_members, rig_.geometry.rotating_parities,
               shape_.chunk_bytes, shape_.stripes, rig_.plan.shards, is_strict_,
               rig_.options.verify);
  }

  void run() {
    if (shape_.zeroes_cheaply && rig_.geometry.md_slots() == rig_.geometry.slots() &&
        dice_.one_in(4)) {
      begin_as_md_array();
    }
    for (; life_ < kLives; ++life_) {
      rearrange_disks();
      if (dice_.one_in(100) && stage_.margin() >= 1) let_one_member_run_ahead();
      map_damage_.prepare_start();
      if (dice_.one_in(12)) table_damage_.strike();
      if (dice_.one_in(20)) world_.run(read_without_writing());
      live();
      while (bequest_) take_over();
      show_to_md();
      if (stage_.lives_with_no_reshape > kMostLivesWithNoReshape) break;
    }
    converge();
    stage_.tally["GPU hangs"] += rig_.codec.hangs;
  }

 private:
  // The heir waits for the dead worker's writes, or does without a member on which they hang.
  void take_over() {
    rig_.inherited = std::move(bequest_);
    SimDisk* hung = nullptr;
    if (stage_.margin() >= 1 && dice_.one_in(6)) unplug(*(hung = &stage_.any_sound_disk()));
    for (const auto& disk : rig_.every_disk()) {
      if (disk.get() != hung) disk->land_late_writes();
    }
    if (hung != nullptr && hung->has_late_writes()) {
      stage_.count("takeovers without a member on which a write lands late");
      late_disk_ = hung;
    }
    live();
  }

  void live() {
    stage_.has_crashed = stage_.cable_is_pulled = stage_.is_winding_down = false;
    is_stormy_ = dice_.one_in(storm_odds_);
    if (!rig_.inherited && (life_ == 0 || dice_.one_in(8))) choose_flush_mode();
    rig_.codec.has_gpu = dice_.one_in(2);
    rig_.options.task_bytes_per_second = dice_.one_in(2) ? 0 : 100 * kKiB * dice_.skewed(20);
    if (stage_.most_data_members > 0) {
      rig_.options.task_bytes_per_second *= rig_.plan.buffer_bytes / kKiB;
      ++stage_.lives_with_no_reshape;
    }

    // Most lives are short, since it is their ends that are of interest. A start takes about 15
    // steps for each member.
    const uint64_t longest =
        is_stormy_ || dice_.one_in(50) ? 2000 : dice_.pick<uint64_t>({25, 60, 60, 120});
    const uint64_t steps =
        1 + dice_.below(longest * rig_.geometry.slots() * (stage_.most_data_members > 0 ? 4 : 1));
    world_.run(serve(), steps, [this] { crash(); });
    calm_down();
    if (std::exchange(stage_.cable_is_pulled, false)) stage_.sound.clear();
  }

  // An admin may change it between any two starts.
  void choose_flush_mode() {
    const bool logs = IntentLog::share_of(shape_.log_bytes) > 0 && dice_.one_in(2);
    rig_.options.flush = flush_.value_or(logs ? FlushMode::log : FlushMode::in_place);
  }

  void calm_down() {
    for (SimDisk* disk : rig_.disks) disk->set_fault(Fault::none);
    world_.drain();
    for (SimDisk* disk : rig_.disks) {
      disk->set_fault(Fault::none);
      disk->may_be_dropped = false;
    }
    stage_.is_in_long_trouble = stage_.reads_may_fail = false;
    stage_.in_service.clear();
  }

  Task<> serve() {
    const bool is_heir = rig_.inherited != nullptr;
    if (SimDisk* disk = std::exchange(late_disk_, nullptr)) {
      world_.after(1us * dice_.skewed(100'000), [disk] { disk->land_late_writes(); });
    }
    try {
      std::vector<DeviceMetadata> devices = co_await Rig::examine(rig_.disks);
      Assembly assembly = assemble(std::exchange(devices, {}), std::nullopt, false, rig_.host);
      if (is_stormy_) disturb_the_start(stage_);
      co_await rig_.start(std::move(assembly));
    } catch (const Error& error) {
      if (!stage_.has_crashed) violation(fmt::format("it does not start: {}", error.what()));
      co_return;
    }
    map_damage_.note_start();
    // The start has replayed intents, which are writes like any other to an array with a loss.
    if (rig_.array->status().state != ArrayState::healthy) stage_.note_loss();
    check_status(stage_);
    at_start_ = rig_.array->status().members;
    // What an heir has inherited is not durable yet.
    if (is_heir || dice_.one_in(stage_.is_reshaping ? 4 : 2))
      co_await read_everything(stage_, !is_heir);
    throw_away_former_members();

    TaskGroup meddling;
    meddling.spawn(meddle(stage_));
    if (is_stormy_) meddling.spawn(bring_bad_weather(stage_));
    TaskGroup clients;
    const std::vector<Executor*> executors = world_.executors(rig_.plan.shards);
    for (int count = dice_.between(1, 5); count > 0; --count) {
      clients.spawn(
          on(*dice_.pick(executors), be_a_client(stage_, static_cast<int>(dice_.skewed(100)) + 8)));
    }
    co_await clients.join();
    stage_.is_winding_down = true;
    co_await meddling.join();

    check_status(stage_);
    is_stopping_ = true;
    const Oracle::Moment begun = stage_.oracle.now();
    const Errno error = co_await rig_.stop();
    is_stopping_ = false;
    if (stage_.has_crashed) co_return;
    if (error != 0 && !stage_.cable_is_pulled) violation("a stop failed");
    if (error == 0) stage_.oracle.end_flush(begun);
    stage_.count("stops");
    rig_.crash(true);
    stage_.oracle.crash();
    stage_.may_be_torn |= !is_strict_ && error != 0;
  }

  void kill_worker() {
    stage_.count(kWorkerKills);
    if (rig_.array) check_status(stage_);
    if (!rig_.array) stage_.count("worker kills in a takeover");
    stage_.has_crashed = true;
    bequest_ = rig_.kill_worker();
    stage_.oracle.note_takeover();
    stage_.may_be_torn |= !is_strict_ && !was_degraded_throughout();
  }

  // An array that may have failed gets no heir.
  void crash() {
    if ((rig_.array || rig_.inherited) && !stage_.cable_is_pulled && dice_.one_in(3)) {
      return kill_worker();
    }
    const bool loses_power = !dice_.one_in(10);
    stage_.count(loses_power ? kPowerCuts : "kills");
    if (rig_.array) check_status(stage_);
    if (loses_power) count_circumstances();
    if (loses_power && stage_.is_reshaping) stage_.count(kCutsInAReshape);
    stage_.has_crashed = true;
    rig_.crash(loses_power);
    stage_.oracle.crash();
    stage_.may_be_torn |= !is_strict_ && !was_degraded_throughout();
  }

  bool was_degraded_throughout() const {
    if (!rig_.array) return false;
    const std::vector<MemberStatus> now = rig_.array->status().members;
    return std::ranges::any_of(at_start_, [&](const MemberStatus& then) {
      const auto in_slot = [&](const MemberStatus& other) {
        return other.record.slot == then.record.slot;
      };
      return then.record.state == MemberState::failed &&
             std::ranges::count_if(at_start_, in_slot) == 1 &&
             std::ranges::count_if(now, in_slot) == 1 &&
             std::ranges::find_if(now, in_slot)->record == then.record;
    });
  }

  void count_circumstances() const {
    if (rig_.options.flush == FlushMode::log) stage_.count("power cuts with flush = log");
    if (!rig_.array) return stage_.count("power cuts in recovery");
    if (is_stopping_) stage_.count("power cuts in a stop");
    const ArrayStatus status = rig_.array->status();
    if (status.checksums) stage_.count("power cuts while serving with checksums");
    if (status.state == ArrayState::degraded) stage_.count("power cuts while degraded");
    if (status.task) stage_.count(fmt::format("power cuts in {}", name_of(status.task->kind)));
    if (status.is_reshaping && status.can_lose == 0)
      stage_.count("power cuts in a reshape with no parity to spare");
  }

  // Between two lives, disks go missing, come back and change places.
  void rearrange_disks() {
    std::erase_if(unplugged_, [this](SimDisk* disk) {
      if (stage_.margin() < 2 && (disk->has_unreadable_blocks() || disk->has_corrupt_blocks())) {
        return false;
      }
      if (!dice_.one_in(2)) return false;
      rig_.disks.push_back(disk);
      return true;
    });
    const int margin = std::max(stage_.margin(), 0);
    const int losses = stage_.awaits_reshape() || !dice_.one_in(4) ? 0
                       : dice_.one_in(2)                           ? margin
                                                                   : dice_.between(0, margin);
    for (int count = 0; count < losses; ++count) unplug(stage_.any_sound_disk());
    if (losses > 0 && losses == margin) stage_.count("starts with no parity to spare");

    for (size_t i = 0; i < rig_.disks.size(); ++i) {
      std::swap(rig_.disks[i], rig_.disks[dice_.below(i + 1)]);
    }
    for (SimDisk* disk : rig_.disks) {
      disk->latency = 1us * dice_.pick<int>({50, 200, 200, 2000});
      disk->transfers_short = dice_.one_in(8);
    }
  }

  // Start after start fails, with only one member taking the label. Then that one is lost.
  void let_one_member_run_ahead() {
    SimDisk& runner = stage_.any_sound_disk();
    for (int starts = dice_.between(1, 16); starts > 0; --starts) {
      for (SimDisk* disk : rig_.disks) disk->set_fault(disk == &runner ? Fault::none : Fault::full);
      if (starts_up()) violation("it starts with one member that takes writes");
      world_.drain();
    }
    for (SimDisk* disk : rig_.disks) disk->set_fault(Fault::none);
    unplug(runner);
    stage_.count("members lost with a label ahead of the others");
  }

  bool starts_up() {
    try {
      world_.run(rig_.start());
      return true;
    } catch (const Error& error) {
      log::debug("sim: refused: {}", error.what());
      return false;
    }
  }

  void throw_away_former_members() {
    if (stage_.has_crashed || std::ssize(rig_.disks) <= rig_.geometry.slots() + 2) return;
    std::erase_if(rig_.disks, [](const SimDisk* disk) { return !disk->is_open(); });
  }

  void unplug(SimDisk& disk) {
    std::erase(rig_.disks, &disk);
    unplugged_.push_back(&disk);
    stage_.lose(disk);
    stage_.count("members lost between starts");
  }

  // As `dump` does.
  Task<> read_without_writing() {
    const auto bytes_written = [this] {
      uint64_t sum = 0;
      for (const SimDisk* disk : rig_.disks) sum += disk->bytes_written;
      return sum;
    };
    const uint64_t before = bytes_written();
    stage_.has_crashed = false;
    rig_.options.read_only = true;
    co_await rig_.start();
    stage_.oracle.grow(rig_.array->volume().info().size_bytes);
    if (rig_.array->status().state != ArrayState::healthy) stage_.note_loss();
    if (stage_.margin() < rig_.geometry.parity_members) stage_.note_loss();
    co_await read_everything(stage_, false);
    co_await rig_.stop();
    rig_.options.read_only = false;
    if (bytes_written() != before) violation("a read-only array wrote to a member");
    stage_.count("read-only starts");
  }

  // Now and then md also writes a block, after which only its own members count.
  void show_to_md() {
    MdStandIn md(rig_);
    // With enough parities, gfraid can go on without any of md's members. Nothing then tells md.
    const auto is_sound = [this](SimDisk* disk) { return stage_.sound.contains(disk); };
    if (!md.would_start() || std::ranges::none_of(md.members(), is_sound)) return;
    stage_.oracle.grow(md.geometry().size_bytes());
    md.check(stage_.oracle);
    stage_.count("checks of what md would read");
    if (!md.is_whole()) return;
    const auto is_flawless = [](SimDisk* disk) {
      return !disk->has_unreadable_blocks() && !disk->has_corrupt_blocks();
    };
    if (!dice_.one_in(10) || !std::ranges::all_of(rig_.disks, is_flawless)) return;
    stage_.oracle.note_md_has_written();
    md_writes(md);
    stage_.sound = {md.members().begin(), md.members().end()};
    rig_.geometry.data_members = md.geometry().data_members;
    stage_.count("md writes");
  }

  void md_writes(MdStandIn& md) {
    const uint64_t offset = round_down(dice_.below(md.geometry().size_bytes()), kBlockBytes);
    Block block;
    std::ranges::copy(rig_.random_bytes(kBlockBytes), block.begin());
    md.write(offset, block);
    stage_.oracle.end_change(stage_.oracle.begin_write(offset, block),
                             {offset, offset + kBlockBytes}, true);
  }

  void begin_as_md_array() {
    MdStandIn md(rig_);
    for (int count = 0; count < 8; ++count) md_writes(md);
    for (SimDisk* disk : rig_.disks) {
      for (const uint64_t offset : kLabelOffsets) {
        disk->fill_with_garbage(offset, offset + kBlockBytes);
      }
    }
    do {
      stage_.has_crashed = false;
      world_.run(adopt(), 1 + dice_.below(16 * rig_.disks.size()), [this] {
        stage_.has_crashed = true;
        stage_.count(kPowerCuts);
        stage_.count("power cuts in adopt");
        rig_.crash(true);
      });
      if (!MdStandIn(rig_).is_whole()) violation("md cannot assemble a half-adopted array");
      MdStandIn(rig_).check(stage_.oracle);
    } while (stage_.has_crashed);
  }

  Task<> adopt() {
    const std::vector<DeviceMetadata> devices = co_await Rig::examine(rig_.disks);
    try {
      co_await adopt_array(assemble_from_md(devices, "sim", MdPurpose::adopt, rig_.host),
                           rig_.host);
    } catch (const Error& error) {
      if (!stage_.has_crashed) violation(fmt::format("it cannot be adopted: {}", error.what()));
    }
  }

  // With no more faults it must become whole. Then any m members may go, and no more.
  void converge() {
    stage_.has_crashed = false;
    rig_.options.task_bytes_per_second = 0;
    world_.run(rig_.start());
    check_status(stage_);
    world_.run(nurse_to_health(stage_));
    world_.run(read_everything(stage_, true));
    if (world_.run(rig_.stop()) != 0) violation("the last stop failed");
    MdStandIn(rig_).check(stage_.oracle);

    std::erase_if(rig_.disks, [this](SimDisk* disk) { return !stage_.sound.contains(disk); });
    while (std::ssize(rig_.disks) > rig_.geometry.data_members) unplug(stage_.any_sound_disk());
    world_.run(read_without_writing());
    unplug(stage_.any_sound_disk());
    if (starts_up()) violation("it starts with too few members");
  }

  World world_;
  Dice& dice_ = world_.dice;
  const std::optional<FlushMode> flush_;
  const Shape shape_;
  Rig rig_;
  const bool is_strict_;
  const uint64_t storm_odds_;
  Stage stage_;
  std::vector<SimDisk*> unplugged_;
  MapDamage map_damage_{stage_};
  TableDamage table_damage_{stage_};
  std::vector<MemberStatus> at_start_;
  std::shared_ptr<Bytes> bequest_;  // Of a worker that has just been killed.
  SimDisk* late_disk_ = nullptr;
  int life_ = 0;
  bool is_stormy_ = false;
  bool is_stopping_ = false;
};

}  // namespace

void simulate(uint64_t seed, const Campaign& campaign, Tally& tally) {
  try {
    Simulation(seed, campaign, tally).run();
    run_drills(seed);
  } catch (const Error& error) {
    violation(error.what());
  }
  ++tally["seeds"];
}

}  // namespace gfraid::sim
