#include "base/threads.h"

#include <pthread.h>

#include <latch>
#include <vector>

#include "base/units.h"

namespace gfraid {

ThreadShortage::ThreadShortage()
    : Error(
          "the host allows too few threads; raise the limit (ulimit -u, the unit's TasksMax= or "
          "the container's pids limit), or set fewer shards in the config") {}

size_t count_spare_threads(size_t at_most) {
  // Small stacks: with the default size, a limit on memory could be hit before the one on threads.
  pthread_attr_t small_stack;
  pthread_attr_init(&small_stack);
  pthread_attr_setstacksize(&small_stack, 256 * kKiB);
  std::latch counted(1);
  const auto idle = [](void* latch) -> void* {
    static_cast<std::latch*>(latch)->wait();
    return nullptr;
  };
  std::vector<pthread_t> threads;
  pthread_t thread{};
  while (threads.size() < at_most && pthread_create(&thread, &small_stack, idle, &counted) == 0) {
    threads.push_back(thread);
  }
  counted.count_down();
  for (const pthread_t started : threads) pthread_join(started, nullptr);
  pthread_attr_destroy(&small_stack);
  return threads.size();
}

}  // namespace gfraid
