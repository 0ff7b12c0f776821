#include "sim/clients.h"

namespace gfraid::sim {
namespace {

using namespace std::chrono_literals;

// Whether the client hears of a success. With enough members, nothing else is allowed (P1, P4).
bool succeeded(const Stage& stage, Errno error, const char* request) {
  if (stage.has_crashed) return false;
  if (error != 0 && !stage.cable_is_pulled) {
    violation(fmt::format("a {} failed: {}", request, describe_errno(error)));
  }
  return error == 0;
}

Task<> read(Stage& stage, Range range, bool pin) {
  Bytes bytes(range.size());
  const Oracle::Moment begun = stage.oracle.begin_read();
  const Errno error = co_await stage.rig.read(range.begin, bytes);
  if (error != 0 && (stage.reads_may_fail || stage.may_have_lost_blocks)) co_return;
  if (!succeeded(stage, error, "read")) co_return;
  stage.oracle.end_read(begun, range.begin, bytes);
  // Until a torn stripe is resynced, its parity may still give the older value.
  if (pin && !stage.may_be_torn) stage.oracle.pin(range.begin, bytes);
}

class Client {
 public:
  explicit Client(Stage& stage)
      : stage_(stage), dice_(stage.dice), volume_(stage.rig.array->volume()) {}

  Task<> act() {
    info_ = volume_.info();
    stage_.oracle.grow(info_.size_bytes);
    const int choice = dice_.between(0, 99);
    if (choice < 60) return write(somewhere(), fua());
    if (choice < 76) return read(stage_, somewhere(), false);
    if (choice < 78) return look_for_holes(somewhere());
    if (choice < 82) return zero(dice_.one_in(4) ? some_units() : somewhere(), fua());
    if (choice < 88) return discard(dice_.one_in(2) ? some_units() : somewhere(), fua());
    if (choice < 88 + flush_percent_) return flush();
    return sleep_for(1us * dice_.skewed(dice_.one_in(4) ? 200'000 : 2000));
  }

  Task<> write(Range range, bool fua) {
    const Bytes bytes = stage_.rig.random_bytes(range.size());
    const Oracle::Moment change = stage_.oracle.begin_write(range.begin, bytes);
    log::debug("sim: write {} at {}+{}, fua {}", change, range.begin, range.size(), fua);
    const Errno error = co_await stage_.rig.write(range.begin, bytes, fua);
    if (succeeded(stage_, error, "write")) stage_.oracle.end_change(change, range, fua);
  }

 private:
  bool fua() { return dice_.one_in(fua_odds_); }

  // Anywhere, in whole stripes, or next to the last range: where requests meet and stripes fill.
  Range somewhere() {
    const uint64_t sector = info_.sector_bytes;
    uint64_t begin =
        round_down(dice_.below(info_.size_bytes), dice_.one_in(2) ? sector : kBlockBytes);
    uint64_t length = sector * dice_.skewed(2 * info_.stripe_bytes / sector);
    const int style = dice_.between(0, 5);
    if (style == 0) begin = last_.end % info_.size_bytes;
    if (style == 1) begin = last_.begin;
    if (style >= 4) {
      begin = round_down(style == 4 ? begin : last_.begin, info_.stripe_bytes);
      length = info_.stripe_bytes * dice_.skewed(2);
    }
    return last_ = {begin, std::min(begin + length, info_.size_bytes)};
  }

  Range some_units() {
    const uint64_t begin = round_down(dice_.below(info_.size_bytes), info_.unit_bytes);
    const uint64_t length = info_.unit_bytes * dice_.skewed(6);
    return last_ = {begin, std::min(begin + length, info_.size_bytes)};
  }

  // To be told of a hole is to read zeros.
  Task<> look_for_holes(Range range) {
    const Oracle::Moment begun = stage_.oracle.begin_read();
    const std::vector<Extent> extents =
        co_await volume_.extents(range.begin, range.size(), dice_.skewed(8));
    if (stage_.has_crashed) co_return;
    for (const Extent& extent : extents) {
      if (extent.length == 0 || extent.length > range.size())
        violation("an extent is out of range");
      if (extent.kind != Extent::Kind::data) {
        stage_.oracle.check_read(begun, range.begin, Bytes(extent.length));
      }
      range.begin += extent.length;
    }
    stage_.oracle.end_read(begun, range.begin, {});
  }

  Task<> zero(Range range, bool fua) {
    const Oracle::Moment change = stage_.oracle.begin_write(range.begin, Bytes(range.size()));
    log::debug("sim: zero {} at {}+{}, fua {}", change, range.begin, range.size(), fua);
    const Errno error =
        co_await volume_.write_zeroes(range.begin, range.size(), fua, dice_.one_in(2));
    if (succeeded(stage_, error, "zeroing")) stage_.oracle.end_change(change, range, fua);
  }

  Task<> discard(Range range, bool fua) {
    const Oracle::Moment change = stage_.oracle.begin_discard(range);
    log::debug("sim: discard {} at {}+{}, fua {}", change, range.begin, range.size(), fua);
    stage_.count("discards");
    const Errno error = co_await volume_.discard(range.begin, range.size(), fua);
    if (succeeded(stage_, error, "discard")) stage_.oracle.end_change(change, range, fua);
  }

  Task<> flush() {
    const Oracle::Moment begun = stage_.oracle.now();
    const Errno error = co_await volume_.flush();
    log::debug("sim: flush {} returned {}", begun, error);
    if (succeeded(stage_, error, "flush")) stage_.oracle.end_flush(begun);
  }

  Stage& stage_;
  Dice& dice_;
  Volume& volume_;
  VolumeInfo info_;
  const int flush_percent_ = dice_.between(0, 9);
  const uint64_t fua_odds_ = 1 + dice_.skewed(64);
  Range last_;
};

}  // namespace

Task<> be_a_client(Stage& stage, int requests) {
  Client client(stage);
  for (; requests > 0 && !stage.is_over(); --requests) co_await client.act();
}

Task<> read_everything(Stage& stage, bool pin) {
  const VolumeInfo& info = stage.rig.array->volume().info();
  stage.oracle.grow(info.size_bytes);
  TaskGroup reads;
  for (uint64_t at = 0; at < info.size_bytes && !stage.has_crashed; at += info.stripe_bytes) {
    reads.spawn(read(stage, {at, std::min(at + info.stripe_bytes, info.size_bytes)}, pin));
  }
  co_await reads.join();
}

Task<> write_everything(Stage& stage) {
  const VolumeInfo info = stage.rig.array->volume().info();  // A growth may end meanwhile.
  stage.oracle.grow(info.size_bytes);
  Client client(stage);
  for (uint64_t at = 0; at < info.size_bytes; at += info.stripe_bytes) {
    const Range stripe{at, std::min(at + info.stripe_bytes, info.size_bytes)};
    co_await client.write(stripe, true);
  }
}

}  // namespace gfraid::sim
