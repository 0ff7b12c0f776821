#include "interop/history.h"

#include <algorithm>
#include <mutex>
#include <span>

#include "base/error.h"
#include "base/units.h"

namespace gfraid::test {
namespace {

using Kind = Request::Kind;

struct Attempt {
  Request request;
  size_t began = 0;  // Places in the history.
  size_t ended = SIZE_MAX;
  bool is_durable = false;
};

std::vector<Attempt> attempts_in(const History& history) {
  std::vector<Attempt> attempts;
  size_t flushed_below = 0;
  for (size_t now = 0; now < history.size(); ++now) {
    const Note& note = history[now];
    if (note.succeeded == 0) {
      attempts.push_back({note.request, now});
      continue;
    }
    Attempt& attempt = attempts.at(note.number);
    attempt.ended = now;
    attempt.is_durable = (note.request.flags & LIBNBD_CMD_FLAG_FUA) != 0;
    if (note.request.kind == Kind::flush) flushed_below = std::max(flushed_below, attempt.began);
  }
  for (Attempt& attempt : attempts) attempt.is_durable |= attempt.ended < flushed_below;
  return attempts;
}

struct Sector {
  bool is_right = false;
  bool is_unflushed = false;
};

void apply(const Attempt& attempt, const std::string& after, std::vector<Sector>& sectors) {
  const Request& request = attempt.request;
  const std::string bytes = request.bytes();
  for (uint64_t at = 0; at < request.length; at += kSectorBytes) {
    Sector& sector = sectors.at((request.offset + at) / kSectorBytes);
    // A trim may zero a sector or leave it.
    if (request.kind != Kind::trim) {
      if (attempt.is_durable) sector.is_right = false;
      sector.is_unflushed = !attempt.is_durable;
    }
    sector.is_right |=
        after.compare(request.offset + at, kSectorBytes, bytes, at, kSectorBytes) == 0;
  }
}

bool is_in_unflushed_stripe(std::span<const Sector> sectors, uint64_t offset,
                            uint64_t stripe_bytes) {
  return std::ranges::all_of(
      sectors.subspan(round_down(offset, stripe_bytes) / kSectorBytes, stripe_bytes / kSectorBytes),
      &Sector::is_unflushed);
}

}  // namespace

void record(const Traffic& traffic, const std::function<void(const Note&)>& keep) {
  std::mutex mutex;
  uint64_t count = 0;
  traffic.run([&](const NbdClient& client, const Request& request) {
    std::unique_lock lock(mutex);
    const uint64_t number = count++;
    keep({request, number, 0});
    lock.unlock();
    request.send(client);
    lock.lock();
    keep({request, number, 1});
  });
}

Verdict judge(const std::string& before, const History& history, const std::string& after,
              uint64_t excused_stripe_bytes) {
  if (before.size() != after.size()) {
    throw Error("the volume had {} bytes, and has {}", before.size(), after.size());
  }
  std::vector<Sector> sectors(after.size() / kSectorBytes);
  for (uint64_t at = 0; at < after.size(); at += kSectorBytes) {
    sectors[at / kSectorBytes].is_right =
        after.compare(at, kSectorBytes, before, at, kSectorBytes) == 0;
  }

  Verdict verdict;
  for (const Attempt& attempt : attempts_in(history)) {
    if (attempt.request.kind == Kind::read) continue;
    apply(attempt, after, sectors);
    if (attempt.is_durable && attempt.request.kind == Kind::write) ++verdict.durable_writes;
  }
  for (uint64_t at = 0; at < after.size(); at += kSectorBytes) {
    if (sectors[at / kSectorBytes].is_right) continue;
    if (excused_stripe_bytes != 0 && is_in_unflushed_stripe(sectors, at, excused_stripe_bytes)) {
      ++verdict.excused_sectors;
    } else {
      verdict.wrong_offsets.push_back(at);
    }
  }
  return verdict;
}

}  // namespace gfraid::test
