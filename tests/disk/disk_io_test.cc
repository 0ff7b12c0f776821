#include <gtest/gtest.h>

#include <deque>

#include "base/reactor.h"
#include "base/signal.h"
#include "base/units.h"
#include "bench/complete_soon.h"
#include "disk/disk_queue.h"

namespace gfraid {
namespace {

using namespace std::chrono_literals;

// Gives its answers in order, and the last one for ever.
class ScriptedDisk final : public Disk {
 public:
  explicit ScriptedDisk(std::deque<int> answers) : answers_(std::move(answers)) {}

  const DiskInfo& info() const override { return info_; }
  Presence presence() const override { return Presence::whole; }
  void submit(DiskRequest& request) override {
    offsets.push_back(request.offset);
    complete_soon(request, answers_.front());
    if (answers_.size() > 1) answers_.pop_front();
  }

  std::vector<uint64_t> offsets;

 private:
  DiskInfo info_;
  std::deque<int> answers_;
};

Task<Errno> write_two_blocks(std::shared_ptr<Disk> disk, Duration deadline) {
  const Blocks blocks(2 * kBlockBytes);
  const Errno error = co_await perform(disk, DiskIo(DiskIo::Operation::write, 0, blocks), deadline);
  co_await sleep_for(1ms);  // For the last answer to an overdue request.
  co_return error;
}

TEST(DiskIo, GoesOnAfterAnInterruptionOrAShortTransfer) {
  const auto disk =
      std::make_shared<ScriptedDisk>(std::deque<int>{-EAGAIN, kBlockBytes, -EINTR, kBlockBytes});
  EXPECT_EQ(Reactor().run(write_two_blocks(disk, 1min)), 0);
  EXPECT_EQ(disk->offsets, (std::vector<uint64_t>{0, 0, kBlockBytes, kBlockBytes}));
}

TEST(DiskIo, ADiskThatNeverStopsAskingForAnotherTryIsOverdue) {
  const auto disk = std::make_shared<ScriptedDisk>(std::deque<int>{-EAGAIN});
  EXPECT_EQ(Reactor().run(write_two_blocks(disk, 2ms)), kOverdue);
}

TEST(DiskIo, ATransferThatStopsShortIsAnError) {
  const auto disk = std::make_shared<ScriptedDisk>(std::deque<int>{kBlockBytes, 0});
  EXPECT_EQ(Reactor().run(write_two_blocks(disk, 1min)), EIO);
}

}  // namespace
}  // namespace gfraid
