#include "sim/world.h"

#include <cstdio>
#include <cstdlib>

namespace gfraid::sim {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongestTask = 1h;
constexpr uint64_t kMostSteps = 200'000'000;

class Alarm final : public Executor::Timer {
 public:
  explicit Alarm(std::function<void()> action) : action_(std::move(action)) {}

  void expired() override {
    const std::unique_ptr<Alarm> self(this);
    action_();
  }

 private:
  std::function<void()> action_;
};

}  // namespace

void violation(const std::string& what) {
  std::fprintf(stderr, "violation: %s\n", what.c_str());
  std::abort();
}

class World::Core final : public Executor {
 public:
  explicit Core(World& world) : world_(world) {}

  void post(std::coroutine_handle<> coroutine) override {
    if (!is_current()) ++world_.hops;
    ready.push_back(coroutine);
  }
  Instant now() const override { return world_.now(); }

  using Executor::expire_timers;
  using Executor::make_current;
  using Executor::next_timer;

  std::deque<std::coroutine_handle<>> ready;

 private:
  World& world_;
};

World::World(uint64_t seed) : dice(seed) {}
World::~World() = default;

std::vector<Executor*> World::executors(size_t count) {
  while (cores_.size() < count) cores_.push_back(std::make_unique<Core>(*this));
  std::vector<Executor*> result(count);
  for (size_t i = 0; i < count; ++i) result[i] = cores_[i].get();
  return result;
}

void World::after(Duration delay, std::function<void()> action) {
  Executor::current().start_timer(now_ + delay, *new Alarm(std::move(action)));
}

// Resumes one coroutine on some core, or lets time pass until the next timer. A timer that is about
// to expire may overtake what is ready, as on cores of their own.
bool World::step() {
  Core* ready = nullptr;
  Core* timed = nullptr;
  Instant soonest = Instant::max();
  const size_t first = dice.below(cores_.size());
  for (size_t i = 0; i < cores_.size(); ++i) {
    Core& core = *cores_[(first + i) % cores_.size()];
    if (!core.ready.empty()) ready = &core;
    if (const std::optional<Instant> when = core.next_timer(); when && *when < soonest) {
      soonest = *when;
      timed = &core;
    }
  }

  if (timed != nullptr && (ready == nullptr || (soonest < now_ + 100us && dice.one_in(4)))) {
    now_ = std::max(now_, soonest);
    timed->make_current();
    timed->expire_timers();
  } else if (ready != nullptr) {
    const std::coroutine_handle<> coroutine = ready->ready.front();
    ready->ready.pop_front();
    ready->make_current();
    coroutine.resume();
  }
  return ready != nullptr || timed != nullptr;
}

void World::run_to_end(Task<> task, uint64_t steps, const std::function<void()>& interruption) {
  home();
  cores_.front()->make_current();
  TaskGroup group;
  group.spawn(std::move(task));
  const Instant deadline = now_ + kLongestTask;
  for (uint64_t count = 1; group.running() > 0; ++count) {
    if (count == steps) {
      cores_.front()->make_current();
      interruption();
    }
    if (!step()) violation("deadlock");
    if (now_ > deadline || count > kMostSteps) violation("a task never ends");
  }
  cores_.front()->make_current();
}

void World::drain() {
  while (step()) {
  }
  cores_.front()->make_current();
}

}  // namespace gfraid::sim
