#include "disk/disk_queue.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>

#include "sim/world.h"

namespace gfraid {
namespace {

using namespace std::chrono_literals;
using Operation = DiskIo::Operation;

// Keeps its requests until the test answers them.
class ManualDisk final : public Disk {
 public:
  const DiskInfo& info() const override { return info_; }
  Presence presence() const override { return Presence::whole; }
  void submit(DiskRequest& request) override { requests.push_back(&request); }

  void answer_oldest() {
    DiskRequest* request = requests.front();
    requests.pop_front();
    request->completed(static_cast<int>(request->length));
  }

  std::deque<DiskRequest*> requests;

 private:
  DiskInfo info_{.rotational = true};
};

class Queue : public testing::Test {
 protected:
  static constexpr size_t kPlaces = 128;

  Queue() { wait(0s); }
  ~Queue() override {
    while (!disk_->requests.empty()) disk_->answer_oldest();
    world_.run(waiters_.join());
  }

  void wait(Duration duration) { world_.run(sleep_for(duration)); }

  void read(uint64_t block, Priority priority, Patience patience = Patience::endless) {
    DiskIo io(Operation::read, block * kBlockBytes, buffer_, {0, kBlockBytes});
    io.priority = priority;
    io.patience = patience;
    waiters_.spawn(await(std::move(io)), results_.emplace_back(-1));
  }
  Task<Errno> await(DiskIo io) { co_return co_await queue_->submit(std::move(io)); }

  sim::World world_{1};
  BufferPool pool_{kBlockBytes, 1};
  Buffer buffer_ = pool_.take();
  std::shared_ptr<ManualDisk> disk_ = std::make_shared<ManualDisk>();
  std::shared_ptr<DiskQueue> queue_ =
      std::make_shared<DiskQueue>(disk_, Timing(), WhenOverdue::report);
  std::deque<Errno> results_;
  TaskGroup waiters_;
};

TEST_F(Queue, BoundsWhatTheKernelHas) {
  for (uint64_t i = 0; i < 4 * kPlaces; ++i) read(2 * i, Priority::urgent);
  EXPECT_EQ(disk_->requests.size(), kPlaces);
  disk_->answer_oldest();
  EXPECT_EQ(disk_->requests.size(), kPlaces);
}

TEST_F(Queue, LetsUrgentRequestsOvertakeAndStarvesNone) {
  for (uint64_t i = 0; i < 4 * kPlaces; ++i) read(2 * i, Priority::write_back);
  read(9000, Priority::urgent);
  EXPECT_EQ(disk_->requests.back()->offset, 9000 * kBlockBytes);

  for (uint64_t i = 0; i < 8 * kPlaces; ++i) read(10000 + 2 * i, Priority::urgent);
  for (size_t i = 0; i < 4 * kPlaces; ++i) disk_->answer_oldest();
  const auto is_write_back = [](DiskRequest* request) {
    return request->offset < 9000 * kBlockBytes;
  };
  EXPECT_EQ(std::ranges::count_if(disk_->requests, is_write_back), 1);
}

TEST_F(Queue, MergesNeighboursThatWaitUpToAMebibyte) {
  for (uint64_t block = 0; block < 304; ++block) read(block, Priority::background);
  std::vector<uint64_t> blocks;
  for (; !disk_->requests.empty(); disk_->answer_oldest()) {
    blocks.push_back(disk_->requests.front()->length / kBlockBytes);
  }
  EXPECT_EQ(blocks, (std::vector<uint64_t>{1, 1, 1, 1, 256, 44}));
  EXPECT_EQ(std::ranges::count(results_, 0), 304);
}

TEST_F(Queue, CountsADeadlineFromWhenTheKernelHasTheRequest) {
  for (uint64_t i = 0; i < 8; ++i) read(2 * i, Priority::background);
  wait(10s);
  for (int i = 0; i < 4; ++i) disk_->answer_oldest();
  wait(2s + 1ms);
  EXPECT_EQ(queue_->counts().longest_wait / 1s, 2);
}

TEST_F(Queue, AnAbandonedRequestKeepsItsMemoryAndItsDiskUntilItEnds) {
  read(0, Priority::urgent, Patience::brief);
  wait(1s);
  EXPECT_EQ(results_.front(), kAbandoned);
  EXPECT_EQ(queue_->health().readiness(), Readiness::reluctant);

  const std::byte* memory = buffer_.data();
  buffer_ = {};
  EXPECT_NE(pool_.take().data(), memory);
  const std::weak_ptr<DiskQueue> queue = std::exchange(queue_, nullptr);
  EXPECT_FALSE(queue.expired());

  disk_->answer_oldest();
  EXPECT_TRUE(queue.expired());
  buffer_ = pool_.take();
  buffer_ = {};
  EXPECT_EQ(pool_.take().data(), memory);
}

TEST_F(Queue, ClosingItEndsEveryWait) {
  for (uint64_t i = 0; i < 8; ++i) read(2 * i, Priority::background);
  queue_->close();
  wait(1s);
  read(100, Priority::urgent);
  EXPECT_EQ(std::ranges::count(results_, kAbandoned), 9);
  EXPECT_EQ(disk_->requests.size(), 4U);
}

}  // namespace
}  // namespace gfraid
