#include "codec/threads.h"

#include <pthread.h>

#include <csignal>
#include <future>
#include <memory>
#include <stdexcept>
#include <utility>

namespace gfraid::codec {
namespace {

class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGBUS, SIGFPE, SIGILL, SIGSEGV}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

std::thread start_thread(const char* name, std::function<void()> body) {
  const SignalsBlocked inherited;
  return std::thread([name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    body();
  });
}

void call_with_deadline(const std::string& what, std::chrono::milliseconds deadline,
                        std::function<void()> call) {
  const auto task = std::make_shared<std::packaged_task<void()>>(std::move(call));
  std::future<void> result = task->get_future();
  std::thread thread = start_thread("gfraid-gpu-call", [task] { (*task)(); });
  if (result.wait_for(deadline) == std::future_status::timeout) {
    thread.detach();
    throw std::runtime_error(what + " took more than " + std::to_string(deadline.count()) + " ms");
  }
  thread.join();
  result.get();
}

}  // namespace gfraid::codec
