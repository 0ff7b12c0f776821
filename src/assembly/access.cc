#include "assembly/access.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <exception>
#include <list>
#include <optional>

#include "assembly/identity.h"
#include "assembly/inquiry.h"
#include "base/error.h"
#include "base/reactor.h"
#include "disk/sysfs.h"

namespace gfraid {
namespace {

using Access = FileDisk::Access;

// The caller times out, not the reads. They go on, so that the device is closed once it answers.
constexpr Duration kNoDeadline = std::chrono::years(10);

bool is_locked(const std::string& path, Access access) {
  const FileDescriptor fd(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  const int kind = access == Access::read_write ? LOCK_EX : LOCK_SH;
  return fd && ::flock(fd.get(), kind | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

// Describes a user of the device that the locks on the path itself do not reveal.
std::optional<std::string> hidden_user(const std::string& path, Access access) {
  if (const std::optional<BlockDevice> device = BlockDevice::at(path)) {
    if (const std::vector<std::string> holders = device->holders(); !holders.empty()) {
      if (device->is_under_multipath()) {
        return fmt::format("the multipath device /dev/{}; name that instead", holders[0]);
      }
      const char* remedy = holders[0].starts_with("md") ? "mdadm --stop" : "dmsetup remove";
      return fmt::format("/dev/{0}; if that can go, run: {1} /dev/{0}", holders[0], remedy);
    }
    const std::optional<std::string> file = device->parent().value_or(*device).backing_path();
    if (!file || !is_locked(*file, access)) return std::nullopt;
    return fmt::format("whatever has locked {}, the file behind it; stop that first", *file);
  }
  if (access != Access::read_write) return std::nullopt;
  for (const BlockDevice& loop : BlockDevice::all()) {
    if (const auto file = loop.backing_path(); file && is_same_device(*file, path)) {
      return fmt::format("{0}; name that instead, or run: losetup --detach {0}", loop.node());
    }
  }
  return std::nullopt;
}

std::shared_ptr<FileDisk> open_device(const std::string& path, Access access,
                                      std::chrono::milliseconds wait_if_busy) {
  if (access != Access::peek) {
    if (const auto user = hidden_user(path, access)) {
      throw DiskBusy("{} is in use by {}", path, *user);
    }
  }
  return FileDisk::open(path, access, wait_if_busy);
}

// Opens all the devices in parallel, and waits for each as long as the OpenPatience allows.
class ParallelOpen {
 public:
  ParallelOpen(std::span<const std::string> paths, Access access, const OpenPatience& patience)
      : patience_(patience), failures_(paths.size()) {
    if (paths.empty()) return;
    const auto reactor = std::make_shared<Reactor>();
    auto wait_if_busy = FileDisk::kUsualPatience;
    if (patience.awaits_dead_worker) {
      wait_if_busy += std::chrono::ceil<std::chrono::milliseconds>(patience.limit);
    }
    for (const std::string& path : paths) {
      const auto ask = [reactor, path, access, wait_if_busy] {
        return reactor->run(examine({open_device(path, access, wait_if_busy)}, kNoDeadline))
            .front();
      };
      pending_.push_back({pending_.size(), {{path, Question::Topic::labels}, ask}});
    }
    await_answers();
    for (const auto& [index, inquiry] : pending_) {
      failures_[index] =
          std::make_exception_ptr(Error("{}", describe_silence(inquiry.path(), inquiry.age())));
    }
  }

  // Both are in the order of the paths. A failure is null for a device that has answered.
  std::vector<DeviceMetadata> take_answers() { return std::move(answered_); }
  const std::vector<std::exception_ptr>& failures() const { return failures_; }

 private:
  struct Pending {
    size_t index;
    Inquiry<DeviceMetadata> inquiry;
  };

  void await_answers() {
    const auto is_worth_waiting_for = [this](const Pending& p) { return deserves_more(p.inquiry); };
    while (true) {
      pending_.remove_if([this](Pending& pending) { return collect(pending); });
      const auto awaited = std::ranges::find_if(pending_, is_worth_waiting_for);
      if (awaited == pending_.end()) return;
      if (awaited->inquiry.wait_for(kInquiryTick)) continue;
      if (patience_.stop != nullptr && patience_.stop->wait_for({})) {
        throw Error("stopped while waiting for {}", awaited->inquiry.path());
      }
    }
  }

  bool collect(Pending& pending) {
    if (!pending.inquiry.wait_for(Duration::zero())) return false;
    last_answer_ = std::chrono::steady_clock::now();
    try {
      DeviceMetadata device = pending.inquiry.take();
      const auto place = std::ranges::upper_bound(indexes_, pending.index);
      answered_.insert(answered_.begin() + (place - indexes_.begin()), std::move(device));
      indexes_.insert(place, pending.index);
    } catch (const ThreadShortage&) {
      throw;
    } catch (const Error&) {
      failures_[pending.index] = std::current_exception();
    }
    return true;
  }

  // kShortOpenTimeout counts from the last answer of any device, since it may be the host that is
  // slow.
  bool deserves_more(const Inquiry<DeviceMetadata>& inquiry) const {
    if (inquiry.age() > patience_.limit) return false;
    const bool others_answer = std::chrono::steady_clock::now() - last_answer_ < kShortOpenTimeout;
    if (inquiry.age() < kShortOpenTimeout || (inquiry.has_begun() && others_answer)) return true;
    return !patience_.can_spare || !patience_.can_spare(inquiry.path(), answered_);
  }

  const OpenPatience& patience_;
  std::list<Pending> pending_;
  std::vector<DeviceMetadata> answered_;
  std::vector<size_t> indexes_;  // The index in `paths` of each device in `answered_`.
  std::vector<std::exception_ptr> failures_;
  Instant last_answer_;
};

}  // namespace

std::vector<DeviceMetadata> open_all(std::span<const std::string> paths, Access access,
                                     const OpenPatience& patience) {
  require_distinct(paths);
  ParallelOpen roll_call(paths, access, patience);
  for (const std::exception_ptr& failure : roll_call.failures()) {
    if (failure) std::rethrow_exception(failure);
  }
  return roll_call.take_answers();
}

std::vector<DeviceMetadata> open_available(std::span<const std::string> paths, Access access,
                                           std::vector<std::string>& notes,
                                           const OpenPatience& patience, IfBusy if_busy) {
  ParallelOpen roll_call(paths, access, patience);
  for (const std::exception_ptr& failure : roll_call.failures()) {
    try {
      if (failure) std::rethrow_exception(failure);
    } catch (const DiskBusy& error) {
      if (if_busy == IfBusy::refuse) throw;
      notes.emplace_back(error.what());
    } catch (const Error& error) {
      notes.emplace_back(error.what());
    }
  }
  return roll_call.take_answers();
}

bool is_silent(const std::string& path) {
  return Question{path, Question::Topic::labels}.is_open();
}

}  // namespace gfraid
