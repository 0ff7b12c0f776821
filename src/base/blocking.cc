#include "base/blocking.h"

#include <future>
#include <thread>

#include "base/executor.h"

namespace gfraid {
namespace {

struct OnOwnThread : std::suspend_always {
  void await_suspend(std::coroutine_handle<> self) {
    thread = new_thread([this, self, &executor = Executor::current()] {
      work();
      executor.post(self);
    });
  }

  void await_resume() { thread.join(); }

  std::packaged_task<void()> work;
  std::thread thread;
};

}  // namespace

Task<> run_blocking(std::function<void()> work) {
  OnOwnThread running{.work = std::packaged_task<void()>(std::move(work))};
  std::future<void> result = running.work.get_future();
  co_await running;
  result.get();
}

}  // namespace gfraid
