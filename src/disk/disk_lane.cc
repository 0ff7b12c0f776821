#include "disk/disk_lane.h"

#include <algorithm>
#include <type_traits>
#include <utility>

namespace gfraid {
namespace {

// A *place* is room for one request in the kernel. These are the totals for all lanes: enough for
// the kernel and the disk to sort and overlap requests, and few enough that the last one ends long
// before its deadline. Half of the places are divided among the lanes, and the other half can be
// borrowed by any lane.
constexpr int kPlacesOnASpinningDisk = 128;
constexpr int kPlaces = 256;
// Per lane. Further background requests wait, and so get merged into large ones.
constexpr int kBackgroundPlaces = 4;
// How many of the newest waiting requests a new one tries to merge with.
constexpr int kMergeCandidates = 8;

// Needs no atomic add, since only the lane's own executor changes its counts.
template <class T>
void increase(std::atomic<T>& count, std::type_identity_t<T> amount) {
  count.store(count.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
}

// io_uring cancels a request for which it cannot start a thread.
bool is_host_shortage(int result) { return result == -ECANCELED || result == -ENOMEM; }

}  // namespace

void Transfer::completed(int result) { lane_.completed(*this, result); }

void DiskLane::add_to(DiskCounts& counts) const {
  counts.reads += reads_;
  counts.writes += writes_;
  counts.read_bytes += read_bytes_;
  counts.written_bytes += written_bytes_;
  counts.failures += failures_;
  counts.read_time += read_time_;
  counts.write_time += write_time_;
  counts.longest_wait = std::max<Duration>(counts.longest_wait, longest_wait_);
  counts.is_busy |= is_busy_;
  counts.is_starved |= is_starved_;
}

Transfer& DiskLane::add(DiskIo io) {
  GFRAID_CHECK_ON(executor_);
  const DiskCommand command = io.command();
  GFRAID_CHECK((command.offset | command.length) % kBlockBytes == 0);
  GFRAID_CHECK(io.patience == Patience::endless || command.operation == DiskIo::Operation::read);
  Transfers& line = waiting_list(io.priority);
  int candidates = kMergeCandidates;
  for (auto earlier = line.rbegin(); earlier != line.rend() && candidates-- > 0; ++earlier) {
    if (earlier->io.absorb(io)) return *earlier;
  }
  Transfer& transfer = line.emplace_back(*this, std::move(io));
  transfer.place = std::prev(line.end());
  if (!timer_) start_timer();
  dispatch();
  return transfer;
}

void DiskLane::probe(uint64_t offset) {
  if (std::exchange(is_probing_, true)) return;
  Transfer& transfer = add(DiskIo(DiskIo::Operation::read, offset, Blocks(kBlockBytes)));
  transfer.is_probe = true;
  transfer.keeps_open = queue_.shared_from_this();
}

bool DiskLane::is_idle() const {
  return sent_.empty() && std::ranges::all_of(waiting_, &Transfers::empty);
}

void DiskLane::dispatch() {
  if (is_pausing_ || queue_.is_closed_) return;
  for (Transfers& line : waiting_) {
    while (!line.empty() && find_place(line.front())) {
      Transfer& transfer = line.front();
      sent_.splice(sent_.end(), line, transfer.place);
      ++sent_count(transfer.io.priority);
      transfer.sent_at = executor_.now();
      transfer.sent_at_check = checks_;
      send(transfer);
    }
  }
}

// Every priority may always have one request in flight. So none starves, and a lane that has to
// wait for a place always has a completion of its own coming to wake it.
bool DiskLane::find_place(Transfer& transfer) {
  const Priority priority = transfer.io.priority;
  if (priority == Priority::background) return sent_count(priority) < kBackgroundPlaces;
  const int half = (queue_.disk_->info().rotational ? kPlacesOnASpinningDisk : kPlaces) / 2;
  if (sent_count(priority) == 0 || std::ssize(sent_) - borrowed_ < half / queue_.lane_count_)
    return true;

  const int to_lend = priority == Priority::urgent ? half : half / 2;
  for (int lent = queue_.borrowed_places_; lent < to_lend;) {
    if (queue_.borrowed_places_.compare_exchange_weak(lent, lent + 1)) {
      ++borrowed_;
      return transfer.has_borrowed = true;
    }
  }
  return false;
}

void DiskLane::send(Transfer& transfer) {
  static_cast<DiskCommand&>(transfer) = transfer.io.command();
  queue_.disk_->submit(transfer);
}

void DiskLane::give_back_place(Transfer& transfer) {
  GFRAID_CHECK(sent_count(transfer.io.priority) > 0);
  --sent_count(transfer.io.priority);
  if (!std::exchange(transfer.has_borrowed, false)) return;
  --borrowed_;
  --queue_.borrowed_places_;
}

void DiskLane::completed(Transfer& transfer, int result) {
  GFRAID_CHECK_ON(executor_);
  const bool is_wanted = !transfer.waiters.empty() || transfer.is_probe;
  const bool is_short =
      !transfer.parts.empty() && result >= 0 && std::cmp_less(result, transfer.length);
  // io_uring retries some of these itself, but not all.
  const bool goes_on = result == -EAGAIN || result == -EINTR || (is_short && result > 0);
  if (goes_on && is_wanted && !queue_.is_closed_) {
    if (is_short) transfer.io.skip(result);
    return send(transfer);
  }
  give_back_place(transfer);
  if (is_host_shortage(result) && is_wanted) return try_later(transfer);
  if (goes_on || is_host_shortage(result)) return finish(transfer, kAbandoned);

  const Errno error = is_short ? EIO : -std::min(result, 0);
  record(transfer, error);
  finish(transfer, error);
}

void DiskLane::try_later(Transfer& transfer) {
  Transfers& line = waiting_list(transfer.io.priority);
  line.splice(line.begin(), sent_, transfer.place);
  ++transfer.refusals;
  is_pausing_ = true;
}

void DiskLane::record(const Transfer& transfer, Errno error) {
  if (error == 0) {
    const bool is_read = transfer.operation == DiskIo::Operation::read;
    increase(is_read ? read_time_ : write_time_, executor_.now() - transfer.sent_at);
    increase(is_read ? reads_ : writes_, 1);
    if (transfer.operation <= DiskIo::Operation::durable_write) {
      increase(is_read ? read_bytes_ : written_bytes_, transfer.length);
    }
    return;
  }
  increase(failures_, 1);
  if (transfer.is_probe) queue_.health_.mark_unreadable();
  if (transfer.io.patience != Patience::endless) {
    queue_.health_.note_failed_read({transfer.offset, transfer.offset + transfer.length});
  }
}

void DiskLane::finish(Transfer& transfer, Errno error) {
  if (transfer.is_late) queue_.health_.count_late_reads(-1);
  if (transfer.is_probe) is_probing_ = false;
  const auto waiters = std::move(transfer.waiters);
  std::shared_ptr<DiskQueue> queue = std::move(transfer.keeps_open);
  sent_.erase(transfer.place);
  dispatch();
  if (is_idle()) {
    GFRAID_CHECK(borrowed_ == 0);
    executor_.cancel_timer(*std::exchange(timer_, std::nullopt));
    longest_wait_.store({}, std::memory_order_relaxed);
    is_busy_.store(false, std::memory_order_relaxed);
    is_starved_.store(false, std::memory_order_relaxed);
  }

  // This may drop the last reference to the queue, and so destroy this lane.
  queue.reset();
  for (PendingIo& waiter : waiters) {
    waiter.error_ = error;
    waiter.coroutine_.resume();
  }
}

void DiskLane::start_timer() {
  is_busy_.store(true, std::memory_order_relaxed);
  timer_ = executor_.start_timer(executor_.now() + check_period_, *this);
}

void DiskLane::expired() {
  const std::shared_ptr<DiskQueue> queue = queue_.shared_from_this();
  timer_.reset();
  ++checks_;
  for (Transfer& transfer : sent_) {
    const Errno reason = transfer.waiters.empty() ? 0 : reason_to_abandon(transfer, true);
    if (reason == 0) continue;
    release_waiters(transfer, reason);
    transfer.keeps_open = queue;
    transfer.is_late = true;
    queue_.health_.count_late_reads(1);
  }
  bool is_starved = false;
  for (Transfers& line : waiting_) {
    line.remove_if([&](Transfer& transfer) {
      is_starved |= transfer.refusals * check_period_ >= queue_.timing_.tick;
      const Errno reason = reason_to_abandon(transfer, false);
      if (reason != 0) release_waiters(transfer, reason);
      return reason != 0;
    });
  }

  is_pausing_ = false;
  dispatch();
  longest_wait_ = sent_.empty() ? Duration() : wait_of(sent_.front());
  is_starved_ = is_starved && !is_idle();
  is_busy_ = !is_idle();
  if (is_busy_) start_timer();
}

// An upper bound, since the transfer may have been sent just before a check.
Duration DiskLane::wait_of(const Transfer& sent) const {
  return (checks_ - sent.sent_at_check) * check_period_;
}

Errno DiskLane::reason_to_abandon(const Transfer& transfer, bool is_sent) const {
  if (queue_.is_closed_) return kAbandoned;
  if (queue_.when_overdue_ == WhenOverdue::give_up) {
    const Duration deadline = queue_.timing_.io_deadline;
    if (is_sent && wait_of(transfer) > deadline) return kOverdue;
    if (!is_sent && transfer.refusals * check_period_ > deadline) return EAGAIN;
  }

  const Health& health = queue_.health_;
  if (transfer.io.patience == Patience::endless) return 0;
  if (health.is_silent() || health.is_starved()) return kAbandoned;
  if (transfer.io.patience == Patience::until_silent) return 0;
  return (is_sent ? wait_of(transfer) > health.patience() : health.is_late()) ? kAbandoned : 0;
}

void DiskLane::release_waiters(Transfer& transfer, Errno error) {
  for (PendingIo& waiter : std::exchange(transfer.waiters, {})) {
    waiter.error_ = error;
    executor_.post(waiter.coroutine_);
  }
}

}  // namespace gfraid
