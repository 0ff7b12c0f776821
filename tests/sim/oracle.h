// What each sector of the volume may hold, by promises P1 to P4 of docs/promises.md. It knows only
// what the clients asked and were told, and nothing of how the engine works.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/range_set.h"
#include "format/geometry.h"

namespace gfraid::sim {

class Oracle {
 public:
  // Counts events, to tell which operations overlap.
  using Moment = uint64_t;

  Oracle(const Geometry& geometry, bool starts_zeroed);

  // The volume may have this size from now on. What is new reads as zeros.
  void grow(uint64_t size_bytes);

  Moment now() { return ++now_; }

  // A change is named by the moment of its start. A discard may or may not take effect.
  Moment begin_write(uint64_t offset, std::span<const std::byte> bytes);
  Moment begin_discard(Range bytes);
  void end_change(Moment change, Range bytes, bool fua);
  void end_flush(Moment begun);

  Moment begin_read();
  void check_read(Moment begun, uint64_t offset, std::span<const std::byte> bytes) const {
    check(begun, offset, bytes, false);
  }
  void end_read(Moment begun, uint64_t offset, std::span<const std::byte> bytes);
  // For what md reads: any value since the last durable one, or anything in space that may be
  // unused.
  void check_for_md(uint64_t offset, std::span<const std::byte> bytes) const;
  // After a recovery and before any change: whichever value it chose must now stay.
  void pin(uint64_t offset, std::span<const std::byte> bytes);

  // The daemon is gone, with or without the disks' caches.
  void crash();
  // Only the worker is gone. What it had not answered may or may not have happened.
  void note_takeover();
  // All space counts as used from now on, so what was unused shows what the members hold.
  void note_md_has_written();
  // The same, even where clients have written zeros. And that may change with a loss, until the
  // resync ends.
  void note_map_lost();
  void note_member_loss() { member_lost_ = true; }
  void note_resync_ended(bool is_healthy);

 private:
  static constexpr Moment kNever = ~Moment{0};

  enum class Kind {
    value,
    discarded,  // Zeros, but it supersedes nothing. The members may hold anything.
    exposed,    // Anything, if a member is lost before the resync ends.
    anything,
  };
  struct Candidate {
    Kind kind = Kind::value;
    uint64_t hash = 0;
    Moment begun = 0;
    Moment ended = 0;
    bool is_overwritten = false;  // Durably; but a read in flight may still return it.
  };
  using Sector = std::vector<Candidate>;

  static Moment superseded_before(const Sector& sector, Moment moment);
  void forget_overwritten(Sector& sector) const;
  void check(Moment moment, uint64_t offset, std::span<const std::byte> bytes, bool is_md) const;
  std::span<Sector> sectors_of(Range bytes);

  const Geometry geometry_;

  std::vector<Sector> sectors_;
  Moment now_ = 0;
  int reads_in_flight_ = 0;
  bool member_lost_ = false;
  bool any_exposed_ = false;
  bool has_lost_map_ = false;  // Perhaps that of space which it has not heard of yet.
};

}  // namespace gfraid::sim
