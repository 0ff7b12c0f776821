#include "daemon/system_host.h"

#include <sys/random.h>

#include <ctime>

#include "base/blocking.h"
#include "base/check.h"
#include "base/error.h"
#include "base/signal.h"
#include "daemon/mark_file.h"

namespace gfraid {
namespace {

const char* name_of(Event::Kind kind) {
  switch (kind) {
    case Event::Kind::member_failed:
      return "member_failed";
    case Event::Kind::degraded:
      return "degraded";
    case Event::Kind::array_failed:
      return "array_failed";
    case Event::Kind::rebuild_done:
      return "rebuild_done";
    case Event::Kind::scrub_done:
      return "scrub_done";
    case Event::Kind::corruption_found:
      return "corruption_found";
    case Event::Kind::data_lost:
      return "data_lost";
    case Event::Kind::member_failing:
      return "member_failing";
    case Event::Kind::member_slow:
      return "member_slow";
    case Event::Kind::spare_missing:
      return "spare_missing";
    case Event::Kind::array_stalled:
      return "array_stalled";
    case Event::Kind::checksums_lost:
      return "checksums_lost";
    case Event::Kind::grow_done:
      return "grow_done";
  }
  return "unknown";
}

}  // namespace

std::optional<Mark> SystemHost::load_last_mark(const Uuid& array_uuid) {
  return mark_file_.empty() ? std::nullopt : read_mark_file(mark_file_, array_uuid);
}

// Clients wait for this, so a system disk that hangs or is full must not stop the array.
Task<std::string> SystemHost::store_last_mark(const Label& label) {
  using namespace std::chrono_literals;
  if (mark_file_.empty()) co_return "";
  const auto is_writing = [this] {
    return mark_written_.valid() && mark_written_.wait_for(0s) == std::future_status::timeout;
  };
  const std::string no_answer = mark_file_.string() + " does not answer";
  if (is_writing()) co_return no_answer;
  try {
    std::function<void()> write =
        std::bind_front(write_mark_file, mark_file_, label.array_uuid, label.lineage.newest());
    mark_written_ = start_abandonable(std::move(write));
    for (const Instant deadline = Executor::current().now() + 2s; is_writing();) {
      if (Executor::current().now() > deadline) co_return no_answer;
      co_await sleep_for(1ms);
    }
    mark_written_.get();
    co_return "";
  } catch (const std::runtime_error& error) {
    co_return error.what();
  }
}

uint64_t SystemHost::random() {
  uint64_t value = 0;
  GFRAID_CHECK(getentropy(&value, sizeof value) == 0);
  return value;
}

int64_t SystemHost::unix_time() { return std::time(nullptr); }

void SystemHost::report(const Event& event) {
  if (alerts_ != nullptr) {
    alerts_->post({name_of(event.kind), event.message, event.slot, event.path});
  }
}

Task<std::string> SystemHost::save_block(int slot, uint64_t volume_offset,
                                         std::span<const std::byte> bytes) {
  if (!saved_blocks_) throw Error("there is no folder for saved blocks");
  std::string name = fmt::format("{}-slot{}-offset{}-{:08x}", unix_time(), slot, volume_offset,
                                 static_cast<uint32_t>(random()));
  co_return co_await saved_blocks_->save(std::move(name), bytes);
}

}  // namespace gfraid
