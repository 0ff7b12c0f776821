#include "sim/oracle.h"

#include <algorithm>

#include "format/wire.h"
#include "sim/world.h"

namespace gfraid::sim {
namespace {

uint64_t hash_of(std::span<const std::byte> bytes, size_t offset) {
  const std::span<const std::byte> sector = bytes.subspan(offset, kSectorBytes);
  return load<uint64_t>(sector) << 32 | crc32c(sector);
}

uint64_t hash_of_zeros() {
  static const uint64_t hash = hash_of(std::array<std::byte, kSectorBytes>{}, 0);
  return hash;
}

}  // namespace

Oracle::Oracle(const Geometry& geometry, bool starts_zeroed) : geometry_(geometry) {
  const Sector blank = {{starts_zeroed ? Kind::value : Kind::discarded, hash_of_zeros()}};
  sectors_.resize(geometry.size_bytes() / kSectorBytes, blank);
}

void Oracle::grow(uint64_t size_bytes) {
  Sector blank = {{Kind::discarded, hash_of_zeros()}};
  if (has_lost_map_) blank.push_back({Kind::anything});
  sectors_.resize(std::max(sectors_.size(), size_bytes / kSectorBytes), blank);
}

std::span<Oracle::Sector> Oracle::sectors_of(Range bytes) {
  return std::span(sectors_).subspan(bytes.begin / kSectorBytes, bytes.size() / kSectorBytes);
}

Oracle::Moment Oracle::begin_write(uint64_t offset, std::span<const std::byte> bytes) {
  const Moment begun = now();
  for (size_t at = 0; at < bytes.size(); at += kSectorBytes) {
    sectors_[(offset + at) / kSectorBytes].push_back(
        {Kind::value, hash_of(bytes, at), begun, kNever});
  }
  return begun;
}

Oracle::Moment Oracle::begin_discard(Range bytes) {
  const Moment begun = now();
  for (Sector& sector : sectors_of(bytes)) {
    sector.push_back({Kind::discarded, hash_of_zeros(), begun, kNever});
  }
  return begun;
}

void Oracle::end_change(Moment change, Range bytes, bool fua) {
  const Moment ended = now();
  for (Sector& sector : sectors_of(bytes)) {
    Candidate& own = *std::ranges::find(sector, change, &Candidate::begun);
    own.ended = ended;
    if (!fua || own.kind != Kind::value) continue;
    for (Candidate& other : sector) other.is_overwritten |= other.ended < change;
    forget_overwritten(sector);
  }
}

void Oracle::end_flush(Moment begun) {
  for (Sector& sector : sectors_) {
    const Moment superseded = superseded_before(sector, begun);
    for (Candidate& candidate : sector) candidate.is_overwritten |= candidate.ended < superseded;
    forget_overwritten(sector);
  }
}

// Whatever ended before the result had been overwritten by `moment`.
Oracle::Moment Oracle::superseded_before(const Sector& sector, Moment moment) {
  Moment latest = 0;
  for (const Candidate& candidate : sector) {
    if (candidate.kind == Kind::value && candidate.ended < moment) {
      latest = std::max(latest, candidate.begun);
    }
  }
  return latest;
}

void Oracle::forget_overwritten(Sector& sector) const {
  if (reads_in_flight_ > 0) return;
  std::erase_if(sector, [](const Candidate& candidate) { return candidate.is_overwritten; });
}

Oracle::Moment Oracle::begin_read() {
  ++reads_in_flight_;
  return now();
}

void Oracle::end_read(Moment begun, uint64_t offset, std::span<const std::byte> bytes) {
  --reads_in_flight_;
  check_read(begun, offset, bytes);
}

void Oracle::check_for_md(uint64_t offset, std::span<const std::byte> bytes) const {
  check(0, offset, bytes, true);
}

void Oracle::check(Moment moment, uint64_t offset, std::span<const std::byte> bytes,
                   bool is_md) const {
  for (size_t at = 0; at < bytes.size(); at += kSectorBytes) {
    const Sector& sector = sectors_[(offset + at) / kSectorBytes];
    const Moment superseded = superseded_before(sector, moment);
    const uint64_t hash = hash_of(bytes, at);
    bool matches = false;
    bool is_excused = false;
    for (const Candidate& candidate : sector) {
      if (candidate.ended < superseded) continue;
      matches |= candidate.kind <= Kind::discarded && candidate.hash == hash;
      is_excused |= candidate.kind == Kind::anything ||
                    (candidate.kind == Kind::exposed && member_lost_) ||
                    (candidate.kind == Kind::discarded && is_md);
    }
    if (matches || is_excused) continue;
    std::string allowed;
    for (const Candidate& candidate : sector) {
      allowed += fmt::format(" {:x}({}..{})", candidate.hash, candidate.begun, candidate.ended);
    }
    const Geometry::Place place = geometry_.locate(offset + at);
    violation(
        fmt::format("at {}, volume offset {} (slice {}, position {}) holds {:x}; it has had{}",
                    moment, offset + at, place.slice, place.position, hash, allowed));
  }
}

void Oracle::pin(uint64_t offset, std::span<const std::byte> bytes) {
  for (size_t at = 0; at < bytes.size(); at += kSectorBytes) {
    Sector& sector = sectors_[(offset + at) / kSectorBytes];
    // Zeros may come from the map alone, while the members keep a write that the cut has undone.
    const uint64_t hash = hash_of(bytes, at);
    const bool may_be_stale =
        hash == hash_of_zeros() && std::ranges::any_of(sector, [hash](const Candidate& candidate) {
          return candidate.kind != Kind::value || candidate.hash != hash;
        });
    std::erase_if(sector,
                  [](const Candidate& candidate) { return candidate.kind != Kind::exposed; });
    sector.push_back({may_be_stale ? Kind::discarded : Kind::value, hash});
  }
}

void Oracle::note_md_has_written() {
  for (Sector& sector : sectors_) {
    for (Candidate& candidate : sector) {
      if (candidate.kind == Kind::discarded) candidate.kind = Kind::anything;
    }
  }
}

void Oracle::note_map_lost() {
  any_exposed_ = has_lost_map_ = true;
  for (Sector& sector : sectors_) {
    if (std::ranges::count(sector, hash_of_zeros(), &Candidate::hash) == 0) continue;
    sector.insert(sector.end(), {{Kind::anything}, {Kind::exposed}});
  }
}

void Oracle::crash() {
  reads_in_flight_ = 0;
  // Any of the survivors may be what the disks hold, so none supersedes another.
  for (Sector& sector : sectors_) {
    forget_overwritten(sector);
    for (Candidate& candidate : sector) candidate = {candidate.kind, candidate.hash};
  }
}

void Oracle::note_takeover() {
  reads_in_flight_ = 0;
  const Moment moment = now();
  for (Sector& sector : sectors_) {
    for (Candidate& candidate : sector) {
      if (candidate.ended == kNever) candidate = {candidate.kind, candidate.hash, 0, moment};
    }
  }
}

void Oracle::note_resync_ended(bool is_healthy) {
  if (std::exchange(any_exposed_, false)) {
    for (Sector& sector : sectors_) {
      for (Candidate& candidate : sector) {
        if (candidate.kind == Kind::exposed && member_lost_) candidate.kind = Kind::anything;
      }
      std::erase_if(sector,
                    [](const Candidate& candidate) { return candidate.kind == Kind::exposed; });
    }
  }
  member_lost_ = !is_healthy;
}

}  // namespace gfraid::sim
