// Executors, time and chance, all on one thread and all decided by a seed.
#pragma once

#include <fmt/core.h>

#include <bit>
#include <deque>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "base/executor.h"
#include "base/signal.h"

namespace gfraid::sim {

// A broken promise. Prints it, and aborts.
[[noreturn]] void violation(const std::string& what);

// Avoids the standard distributions, which differ between libraries.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  uint64_t next() { return engine_(); }
  uint64_t below(uint64_t limit) { return next() % limit; }
  int between(int least, int most) { return least + static_cast<int>(below(most - least + 1)); }
  bool one_in(uint64_t odds) { return below(odds) == 0; }
  // From 1 to `most`, each power of two as likely as any other.
  uint64_t skewed(uint64_t most) {
    return 1 + below(std::min(most, uint64_t{2} << below(std::bit_width(most))));
  }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }

 private:
  std::mt19937_64 engine_;
};

class World {
 public:
  explicit World(uint64_t seed);
  ~World();

  Dice dice;
  uint64_t hops = 0;  // Coroutines that one executor has handed to another.

  std::vector<Executor*> executors(size_t count);
  Executor& home() { return *executors(1).front(); }
  Instant now() const { return now_; }

  // Calls `action` later, on the caller's executor.
  void after(Duration delay, std::function<void()> action);

  // Runs `task` at home, and whatever else comes up meanwhile. If it takes `steps` steps, calls
  // `interruption` and carries on.
  template <class T>
  T run(Task<T> task, uint64_t steps = 0, const std::function<void()>& interruption = {}) {
    detail::TaskResult<T> result;
    std::exception_ptr exception;
    run_to_end(detail::capture(std::move(task), result, exception), steps, interruption);
    if (exception) std::rethrow_exception(exception);
    return result.take();
  }

  // Runs until nothing is left to happen.
  void drain();

 private:
  class Core;
  bool step();
  void run_to_end(Task<> task, uint64_t steps, const std::function<void()>& interruption);

  std::vector<std::unique_ptr<Core>> cores_;
  Instant now_;
};

}  // namespace gfraid::sim
