// Blocking calls to a device that may never answer. open, stat and libblkid take no deadline, so
// each such call, or *question*, gets a thread of its own, which is left behind if the caller gives
// up. A question is not asked again while it is *open*, that is, unanswered. So a device that hangs
// costs one thread, and one wait.
#pragma once

#include <sys/stat.h>

#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "base/blocking.h"
#include "base/executor.h"

namespace gfraid {

struct Question {
  enum class Topic { name, labels, signatures };

  std::string path;
  Topic topic = Topic::name;

  // Whether some thread of this process is still blocked on this question.
  bool is_open() const;
  auto operator<=>(const Question&) const = default;
};

// The part of an Inquiry that does not depend on the type of its answer.
class InquiryBase {
 public:
  const std::string& path() const { return question_.path; }
  // False while it waits for an earlier inquiry with the same question, or for a thread.
  bool has_begun() const { return has_begun_; }
  // How long the question has been unanswered, counting any earlier inquiry that this
  // one waits for.
  Duration age() const { return std::chrono::steady_clock::now() - asked_at_; }

 protected:
  // The question is open for as long as this exists.
  using Ticket = std::shared_ptr<void>;

  explicit InquiryBase(Question question) : question_(std::move(question)) {}
  // Calls `begin`, unless the question is open. Throws ThreadShortage if `begin` keeps throwing it.
  void try_to_begin(const std::function<void(Ticket)>& begin);

 private:
  Question question_;
  Instant asked_at_;
  std::optional<Instant> short_of_threads_since_;
  bool has_begun_ = false;
};

template <class Answer>
class Inquiry : public InquiryBase {
 public:
  // `ask` may outlive the caller, and so must own all that it uses.
  Inquiry(Question question, std::function<Answer()> ask)
      : InquiryBase(std::move(question)), ask_(std::move(ask)) {}

  // Starts the call if need be. Returns whether the answer has come. Throws ThreadShortage.
  bool wait_for(Duration timeout) {
    if (!has_begun()) {
      try_to_begin([this](const Ticket& ticket) {
        answer_ = start_abandonable<Answer>([ask = ask_, ticket] { return ask(); });
      });
    }
    if (has_begun()) return answer_.wait_for(timeout) == std::future_status::ready;
    std::this_thread::sleep_for(timeout);
    return false;
  }

  // Only after wait_for() has returned true. Throws what `ask` threw.
  Answer take() { return answer_.get(); }

 private:
  std::function<Answer()> ask_;
  std::future<Answer> answer_;
};

inline constexpr std::chrono::milliseconds kInquiryTick{10};

// Returns nothing if the question stays unanswered for longer than `limit`.
template <class Answer>
std::optional<Answer> ask_within(Duration limit, Question question, std::function<Answer()> ask) {
  Inquiry<Answer> inquiry(std::move(question), std::move(ask));
  while (!inquiry.wait_for(kInquiryTick)) {
    if (inquiry.age() > limit) return std::nullopt;
  }
  return inquiry.take();
}

// stat() with a short timeout. Returns nothing on an error, or if the file system does not answer.
std::optional<struct stat> look_up(const std::string& path);
// Whether the file system answers in time, if only to say that there is no such file.
bool can_look_up(const std::string& path);

// The text of an Error or a note about a device that has not answered.
std::string describe_silence(const std::string& path, Duration waited);

}  // namespace gfraid
