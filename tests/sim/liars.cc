// A seed has several *spells*. In each, some members are away and others lie, m at most in all. A
// liar flips bits, loses and misplaces writes, and goes back in time, in its data and in its share
// of the table alike, while clients work and the power fails. Every read must be right. A scrub
// then ends the spell: it must blame only liars, and heal all.
#include "sim/liars.h"

#include <algorithm>

#include "sim/clients.h"
#include "sim/simulation.h"
#include "sim/table_damage.h"

namespace gfraid::sim {
namespace {

using namespace std::chrono_literals;

constexpr int kSpells = 6;
constexpr int kLivesInASpell = 8;

// Sectors are whole blocks: a page that a cut tears on the only honest member is one fault too
// many.
Shape shape_for_liars(Dice& dice) {
  Shape shape{.data_members = dice.between(2, dice.one_in(4) ? 6 : 3),
              .parity_members = dice.between(1, dice.one_in(8) ? kMaxParityChunks : 3),
              .chunk_bytes = dice.pick<uint32_t>({4096, 4096, 8192, 16384}),
              .layout = dice.one_in(3) ? Layout::rotating : Layout::md,
              .stripes = 4 + dice.below(12),
              .stripes_per_region = dice.skewed(4),
              .log_bytes = kMinLogBytes * (1 + dice.skewed(4)),
              .sector_bytes = kBlockBytes,
              .stripes_per_unit = dice.skewed(2),
              .sums_per_page = dice.pick<uint32_t>({16, 16, 40, kMaxSumsPerPage})};
  shape.table_copies = shape.parity_members + 1;
  return shape;
}

class Liars {
 public:
  Liars(uint64_t seed, Tally& tally)
      : world_(seed),
        shape_(shape_for_liars(dice_)),
        rig_(world_, shape_, dice_.between(1, 3)),
        stage_{rig_, dice_, Oracle(rig_.geometry, true), tally} {
    rig_.plan.sum_pages = dice_.pick<size_t>({1, 2, 64});
    rig_.options.verify = dice_.one_in(8);
    log::debug("sim: {}+{}, chunk {}, {} stripes, {} sums a page", shape_.data_members,
               shape_.parity_members, shape_.chunk_bytes, shape_.stripes, shape_.sums_per_page);
  }

  void run() {
    for (int spell = 0; spell < kSpells; ++spell) {
      choose_liars();
      for (int life = 0; life < kLivesInASpell; ++life) live();
      end_spell();
      if (dice_.one_in(2)) survive_table_damage();
    }
  }

 private:
  Range lying_range(const SimDisk& disk) const {
    return {rig_.data_offset, rig_.share_on(disk).end};
  }

  void choose_liars() {
    std::vector<SimDisk*> honest = rig_.disks;
    const int faults =
        dice_.one_in(2) ? shape_.parity_members : dice_.between(1, shape_.parity_members);
    for (int left = faults; left > 0; --left) {
      SimDisk* disk = dice_.pick(honest);
      std::erase(honest, disk);
      if (dice_.one_in(4)) {
        std::erase(rig_.disks, away_.emplace_back(disk));
      } else {
        liars_.push_back(disk);
        SimDisk& past = *pasts_.emplace_back(&rig_.new_disk());
        past.copy_from(*disk);
      }
    }
    honest_ = honest;
    rig_.options.flush = dice_.one_in(2) ? FlushMode::log : FlushMode::in_place;
    if (faults == shape_.parity_members) stage_.count("spells with m members away or lying");
  }

  void count_corruption(const char* kind) const {
    stage_.count(kCorruptions);
    stage_.count(fmt::format("{}: {}", kCorruptions, kind));
  }

  void corrupt_something() {
    if (liars_.empty()) return;
    const size_t index = dice_.below(liars_.size());
    SimDisk& disk = *liars_[index];
    const Range range = lying_range(disk);
    const uint64_t at = range.begin + round_down(dice_.below(range.size()), kBlockBytes);
    if (dice_.one_in(16)) {
      for (uint64_t block = range.begin; block < range.end; block += kBlockBytes) {
        disk.poke(block, pasts_[index]->peek(block));
      }
      return count_corruption("members rolled back");
    }
    if (dice_.one_in(2)) {
      disk.corrupt(at);
    } else {
      Block block = disk.peek(at);
      block[dice_.below(kBlockBytes)] ^= std::byte{1} << dice_.below(8);
      disk.poke(at, block);
    }
    count_corruption(rig_.share_on(disk).contains(at) ? "of the table" : "of data or parity");
  }

  void let_them_lie(bool may_lie) {
    const uint64_t odds = dice_.pick<uint64_t>({4, 32, 1000});
    for (SimDisk* disk : liars_) {
      disk->divert_write = nullptr;
      if (!may_lie) continue;
      disk->divert_write = [this, odds, range = lying_range(*disk)](uint64_t at) {
        if (!range.contains(at) || !dice_.one_in(odds)) return std::optional(at);
        const bool is_lost = dice_.one_in(2);
        count_corruption(is_lost ? "lost writes" : "misplaced writes");
        if (is_lost) return std::optional<uint64_t>();
        return std::optional(range.begin + round_down(dice_.below(range.size()), kBlockBytes));
      };
    }
  }

  void live() {
    stage_.has_crashed = stage_.is_winding_down = false;
    rig_.codec.has_gpu = dice_.one_in(2);
    for (int count = dice_.between(0, 3); count > 0; --count) corrupt_something();
    world_.run(start());
    let_them_lie(true);
    const uint64_t steps = 1 + dice_.below(dice_.pick<uint64_t>({100, 400}) * rig_.disks.size());
    world_.run(serve(), steps, [this] {
      stage_.count(kPowerCuts);
      check_blame();
      stage_.has_crashed = true;
      rig_.crash(true);
      stage_.oracle.crash();
    });
    world_.drain();
    let_them_lie(false);
  }

  // A cut may leave blocks with no sum, and nothing is promised for those while members lie. So
  // after one the others are checked, and then all is restored, as from a backup.
  Task<> start() {
    co_await rig_.start();
    rig_.array->pause_tasks(true);
    const std::vector<bool> covered = list_covered_blocks();
    if (std::ranges::count(covered, false) == 0) {
      rig_.array->pause_tasks(false);
      if (dice_.one_in(2)) co_await read_everything(stage_, true);
      co_return;
    }
    stage_.count("starts with blocks that have no sum");
    for (size_t block = 0; block < covered.size(); ++block) {
      if (!covered[block]) continue;
      Block bytes;
      const Oracle::Moment begun = stage_.oracle.begin_read();
      const Errno error = co_await rig_.read(block * kBlockBytes, bytes);
      stage_.oracle.end_read(begun, block * kBlockBytes,
                             std::span(bytes).first(error == 0 ? kBlockBytes : 0));
    }
    co_await write_everything(stage_);
    may_have_blamed_wrongly_ = true;
    co_await rig_.stop();  // Puts any intents in place.
    co_await rig_.start();
  }

  // By the table on the honest disks, as docs/format.md describes it. Unused space counts too.
  std::vector<bool> list_covered_blocks() const {
    const Label label = label_on(*honest_.front())->label;
    const SumLayout& layout = label.sums;
    std::vector<bool> covered(rig_.geometry.size_bytes() / kBlockBytes);
    for (uint64_t index = 0; index < layout.pages(rig_.geometry.size_bytes()); ++index) {
      const SumPage page = read_page(label, index);
      for (uint64_t i = 0; i < layout.sums_per_page; ++i) {
        const uint64_t block = index * layout.sums_per_page + i;
        if (block >= covered.size()) break;
        const uint64_t slice = rig_.geometry.locate(block * kBlockBytes).slice;
        covered[block] = page.sums[i] != kUnknownSum ||
                         space_at(label, slice * rig_.geometry.slice_width_bytes()) != Space::used;
      }
    }
    const ArrayStatus status = rig_.array->status();
    if (std::ranges::count(covered, false) > 0 &&
        status.checksums->covered_bytes == status.used_bytes) {
      violation("status calls blocks covered that have no sum");
    }
    return covered;
  }

  SumPage read_page(const Label& label, uint64_t index) const {
    for (int copy = 0; copy < label.sums.copies; ++copy) {
      const SumLayout::Spot spot = label.sums.spot_of(index, copy);
      for (const SimDisk* disk : honest_) {
        if (label.find(label_on(*disk)->member_uuid)->slot != spot.slot) continue;
        const uint64_t share = rig_.share_on(*disk).begin;
        const uint64_t id = decode_share_header(disk->peek(share)).value().share_id;
        return decode_sum_page(disk->peek(share + spot.offset), id, index).value_or(SumPage());
      }
    }
    violation("no honest member holds a page");
  }

  Space space_at(const Label& label, uint64_t member_offset) const {
    const uint64_t unit = member_offset / label.map.unit_bytes;
    const MapSector sector =
        decode_map_sector(honest_.front()->peek(label.map_offset()), label.map.id, 0).value();
    return static_cast<Space>(
        sector.words[unit / MapSector::kUnitsPerWord] >> unit % MapSector::kUnitsPerWord * 2 & 3);
  }

  Task<> serve() {
    TaskGroup clients;
    const std::vector<Executor*> executors = world_.executors(rig_.plan.shards);
    for (int count = dice_.between(1, 4); count > 0; --count) {
      clients.spawn(on(*dice_.pick(executors), be_a_client(stage_, dice_.between(8, 60))));
    }
    if (dice_.one_in(8) && rig_.array->status().scrub.state == ScrubState::idle) {
      clients.spawn(begin_scrub());
    }
    while (clients.running() > 0) {
      co_await sleep_for(1us * dice_.skewed(8000));
      if (!stage_.has_crashed) corrupt_something();
    }
    if (!stage_.has_crashed) check_blame();
    const Oracle::Moment begun = stage_.oracle.now();
    const Errno error = co_await rig_.stop();
    if (stage_.has_crashed) co_return;
    if (error != 0) violation("a stop failed");
    stage_.oracle.end_flush(begun);
    rig_.crash(true);
    stage_.oracle.crash();
  }

  Task<> begin_scrub() {
    try {
      co_await rig_.array->scrub(dice_.one_in(3) ? RepairMode::check : RepairMode::heal);
    } catch (const Error& error) {
      if (!stage_.has_crashed) violation(error.what());
    }
  }

  void check_blame() const {
    if (!rig_.array) return;
    const ArrayStatus status = rig_.array->status();
    if (status.state == ArrayState::failed) violation("the array has failed");
    if (status.damage.undecided_rows > 0 || !status.lost_bytes.empty()) {
      violation("a covered row could not be mended, with at most m bad blocks");
    }
    for (const MemberStatus& member : status.members) {
      const bool is_honest =
          !member.path.empty() && std::ranges::count(honest_, &rig_.disk_at(member.path)) > 0;
      if (is_honest && member.record.errors.corrupt_blocks > 0 && !may_have_blamed_wrongly_) {
        violation(fmt::format("{} is blamed, and has never lied", member.path));
      }
    }
  }

  // Some of those that were away come back, and catch up from the liars too.
  void end_spell() {
    stage_.has_crashed = false;
    world_.run(start());
    check_blame();
    for (SimDisk* disk : away_) rig_.disks.push_back(dice_.one_in(2) ? disk : &rig_.new_disk());
    for (SimDisk* disk : rig_.disks) {
      if (!disk->is_open()) world_.run(rig_.add(world_.run(Rig::examine(*disk))));
    }
    world_.run(rig_.wait_for_tasks());
    scrub();
    check_blame();
    may_have_blamed_wrongly_ = false;
    world_.run(rig_.array->clear(std::nullopt));
    require_perfection();
    restore_unused_zeros();
    away_ = liars_ = pasts_ = {};
  }

  // No scrub reads unused space. Lies there would surface in a later spell, beyond its m faults.
  void restore_unused_zeros() {
    const Label label = label_on(*honest_.front())->label;
    for (uint64_t at = 0; at < rig_.geometry.member_data_bytes; at += kBlockBytes) {
      if (space_at(label, at) != Space::zeroed) continue;
      for (SimDisk* disk : liars_) disk->poke(rig_.data_offset + at, Block{});
    }
  }

  void scrub() {
    world_.run(rig_.array->scrub(RepairMode::heal));
    world_.run(rig_.wait_for_tasks());
  }

  // Stops the array.
  void require_perfection() {
    scrub();
    world_.run(read_everything(stage_, true));
    const ArrayStatus status = rig_.array->status();
    if (status.scrub.damaged_blocks + status.damage.rows + status.scrub.unchecked_rows > 0 ||
        status.can_lose != shape_.parity_members) {
      violation("a scrub still finds damage");
    }
    if (status.checksums->covered_bytes != status.used_bytes) violation("a gap stays open");
    if (world_.run(rig_.stop()) != 0) violation("a stop failed");
  }

  void survive_table_damage() {
    table_damage_.strike();
    world_.run(rig_.start());
    world_.run(read_everything(stage_, true));
    world_.run(rig_.wait_for_tasks());
    require_perfection();
  }

  World world_;
  Dice& dice_ = world_.dice;
  const Shape shape_;
  Rig rig_;
  Stage stage_;
  TableDamage table_damage_{stage_};
  std::vector<SimDisk*> honest_;
  std::vector<SimDisk*> away_;
  std::vector<SimDisk*> liars_;
  std::vector<SimDisk*> pasts_;  // Each liar as it was when the spell began.
  // In a row with no sums the parities decide, and more liars than half of them can outvote the
  // rest.
  bool may_have_blamed_wrongly_ = false;
};

}  // namespace

void live_with_liars(uint64_t seed, Tally& tally) {
  try {
    Liars(seed, tally).run();
  } catch (const Error& error) {
    violation(error.what());
  }
  ++tally["seeds"];
}

}  // namespace gfraid::sim
