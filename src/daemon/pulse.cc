#include "daemon/pulse.h"

#include "base/keep.h"
#include "base/threads.h"
#include "daemon/supervision.h"

namespace gfraid {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestSilence = 20s;

Task<> nothing() { co_return; }

void beat(std::span<Reactor* const> reactors, const std::future<void>& ended) {
  do {
    promise_pulse(kLongestSilence);
    for (Reactor* reactor : reactors) reactor->run(nothing());
  } while (ended.wait_for(1s) == std::future_status::timeout);
  promise_pulse(kWorkAllowance);
}

}  // namespace

void promise_pulse(Duration within) {
  keep::put(kept::kPulse, std::to_string(std::chrono::ceil<std::chrono::seconds>(within).count()));
}

Pulse::Pulse(std::span<Reactor* const> reactors)
    : thread_(new_thread(beat, reactors, ended_.get_future())) {}

Pulse::~Pulse() {
  ended_.set_value();
  thread_.join();
}

}  // namespace gfraid
