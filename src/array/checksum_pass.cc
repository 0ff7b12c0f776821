// The part of BackgroundWork that closes the gaps in the checksums. It reads the table throughout
// them, and the members only where a sum is unknown.

#include <algorithm>

#include "array/background_work.h"

namespace gfraid {
namespace {

// Between two turns of the executor.
constexpr uint64_t kSlicesPerLook = 256;

}  // namespace

// A sum is taken only from a row whose parity agrees, which needs a block to spare.
bool BackgroundWork::can_close_gaps() const {
  const std::shared_ptr<const Roster> roster = members_.roster();
  const auto readable = std::ranges::count_if(roster->members(), [](const auto& member) {
    return member->is_active() && !member->health().is_unreadable();
  });
  return readable > geometry().data_members && checksums_.can_keep_all();
}

// Returns `slice` if it lacks a sum, and else some later one. None before that lacks any.
Task<uint64_t> BackgroundWork::skip_covered(const Pass& pass, uint64_t slice) {
  const std::optional<Range> gap = pass.gaps.first_within({slice, geometry().slices()});
  if (!gap || gap->begin > slice) co_return gap ? gap->begin : geometry().slices();
  std::vector<Sum> sums(size_t{geometry().rows_per_slice()} * geometry().data_members);
  SumTable& table = *checksums_.table();
  const uint64_t first = slice;
  for (; slice < std::min(gap->end, first + kSlicesPerLook) && space_.is_used(slice); ++slice) {
    co_await table.get_slice(slice, sums, Priority::background);
    if (std::ranges::count(sums, kUnknownSum) > 0) break;
  }
  if (slice > first) co_await yield();
  co_return slice;
}

// The table has been saved.
void BackgroundWork::close_gaps(Pass& pass) {
  for (const Range gap : pass.gaps.ranges()) {
    const Range done{std::max(gap.begin, pass.closed_slice), std::min(gap.end, pass.saved_slice)};
    if (done.begin < done.end) coverage_.close_gap(done);
  }
  pass.closed_slice = round_down(pass.saved_slice, slices_per_zone(geometry()));
}

}  // namespace gfraid
