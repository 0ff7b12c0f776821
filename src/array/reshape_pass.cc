// The part of BackgroundWork that sees a reshape through: the data, the checksums, the new size.

#include <algorithm>

#include "array/background_work.h"
#include "base/log.h"

namespace gfraid {
namespace {

// A reshape that damage holds up looks again after so long.
constexpr int kTicksBetweenLooksAtAnObstacle = 30;

}  // namespace

// Any rebuild goes first. So no member's progress is ever counted in two geometries.
Task<> BackgroundWork::reshape(Pass& pass) {
  Instant last_measure = Executor::current().now();
  while (!must_end(pass)) {
    const Label& label = ledger_.label();
    const Placement& placement = pass.roster->placement();
    if (placement.frontier() < placement.final_frontier()) {
      co_await restripe(pass);
    } else if (const std::optional<TableMove> move = plan_table_move(label)) {
      co_await move_table(pass, *move);
    } else {
      co_await reshaper_.finish();
      co_return;
    }
    if (Executor::current().now() - last_measure >= timing_.tick) measure_rate(pass, last_measure);
  }
}

Task<> BackgroundWork::restripe(Pass& pass) {
  const Executor& executor = Executor::current();
  const Instant began = executor.now();
  const Restriper::Step step = co_await restriper_.step(throttle_.bytes_per_move(timing_.tick));
  const std::shared_ptr<const Roster> roster = members_.roster();
  if (roster->members() == pass.roster->members()) pass.roster = roster;
  pass.moved_bytes += step.bytes;
  if (step.obstacle) co_return co_await clear_obstacle(pass, *step.obstacle);
  trouble_.clear();

  const Duration took = executor.now() - began;
  while (!must_end(pass)) {
    const Duration rest =
        began + took + throttle_.rest_after_move(step.bytes, took) - executor.now();
    if (rest <= Duration::zero()) break;
    co_await changed_.wait_for(std::min(rest, timing_.tick));
  }
}

// The slice gets what a rebuild would give it, while clients can reach it again. If it stays in
// doubt, only a member that returns or an admin can help.
Task<> BackgroundWork::clear_obstacle(Pass& pass, uint64_t slice) {
  ReadRetries retries(timing_);
  RepairResult result{EAGAIN};
  while (result.error == EAGAIN && !must_end(pass)) {
    co_await changed_.wait_for(retries.next_pause());
    result = co_await volume_.repair(slice, RepairMode::rebuild, retries);
  }
  const Geometry& geometry = pass.roster->geometry_of(slice);
  DoubtRecord doubts = doubts_.within(geometry.rows_of({slice, slice + 1}));
  std::erase_if(doubts.rows,
                [](const auto& entry) { return entry.first.doubt == Doubt::unreadable; });
  if (result.error == EAGAIN || (result.error == 0 && doubts.rows.empty())) co_return;

  held_up_until_ = Executor::current().now() + kTicksBetweenLooksAtAnObstacle * timing_.tick;
  const std::string trouble = fmt::format(
      "the reshape is held up by damaged rows in the stripe at volume offset {}, since moving them "
      "would destroy what may yet mend them. It goes on once every member is there and those rows "
      "are settled",
      round_down(geometry.volume_offset(slice, 0), geometry.stripe_bytes()));
  if (std::exchange(trouble_, trouble) != trouble) log::error("{}: {}", ledger_.name(), trouble_);
}

// A copy that is interrupted begins again. It takes a five-hundredth of a pass over the data.
Task<> BackgroundWork::move_table(Pass& pass, TableMove move) {
  move.edit.sums.nonce = host_.random();
  SumTable& table = *checksums_.table();
  if (move.is_copied) {
    Label moved = ledger_.label();
    apply_edit(move.edit, moved);
    co_await table.begin_copy(moved);
    co_await allocator_.claim_filled();
    const uint64_t pages = move.edit.sums.pages(moved.size_bytes());
    for (uint64_t page = 0; page < pages && !must_end(pass);) page = co_await table.copy_from(page);
  }
  if (!must_end(pass)) co_await reshaper_.switch_table(move.edit);
  co_await table.end_copy();
}

// In bytes of each member, as they are written.
TaskStatus BackgroundWork::status_of_reshape(const Pass& pass) const {
  const std::shared_ptr<const Roster> roster = members_.roster();
  const Placement& placement = roster->placement();
  const Geometry& geometry = placement.geometry();
  const uint64_t width = geometry.slice_width_bytes();
  // The map takes its final size, which may be less, a moment before the placement does.
  const Range unmoved{std::min(placement.gap().end, space_.slices()), space_.slices()};
  const uint64_t done_bytes =
      space_.count_data_slices({0, std::min(placement.frontier(), space_.slices())}) * width;
  const uint64_t left_bytes = space_.count_data_slices(unmoved) * width *
                              placement.old_geometry().data_members / geometry.data_members;
  return {.kind = pass.kind,
          .done_bytes = done_bytes,
          .total_bytes = done_bytes + std::max(left_bytes, width),
          .bytes_per_second = pass_ != nullptr ? bytes_per_second_ : 0,
          .paused = is_paused(pass)};
}

}  // namespace gfraid
