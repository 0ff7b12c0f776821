#include "stripe/mend.h"

#include "stripe/loss.h"
#include "stripe/slice_image.h"
#include "stripe/update.h"

namespace gfraid {
namespace {

// A block that was decoded from a row that does not add up may be a copy of the damage, and on its
// new member would outvote the truth at the next scrub. So it is spoilt, which keeps the row
// undecided. Returns the bytes of the volume that this costs.
std::vector<Range> spoil_doubtful_blocks(SliceImage& image, const Roster& roster, uint64_t slice,
                                         Rows undecided) {
  const Geometry& geometry = roster.geometry();
  const auto holds_slice = [slice](const Member* member) { return member->holds(slice); };
  std::vector<Range> ranges;
  for (int position = 0; position < geometry.slots(); ++position) {
    if (std::ranges::all_of(roster.targets(slice, position), holds_slice)) continue;
    for (Rows rows = undecided & ~image.verbatim(position); rows != 0;) {
      const Range run = take_run(rows);
      for (std::byte& byte : std::span(image.buffer(position).data() + run.begin, run.size())) {
        byte = ~byte;
      }
      if (position >= geometry.data_members) continue;
      const uint64_t base = geometry.volume_offset(slice, position);
      ranges.push_back({base + run.begin, base + run.end});
    }
  }
  return ranges;
}

Task<> write_lagging_members(SliceImage& image, const Roster& roster, uint64_t slice) {
  std::vector<MemberWrite> writes;
  const uint64_t offset = slice * roster.geometry().slice_width_bytes();
  for (int position = 0; position < roster.geometry().slots(); ++position) {
    for (Member* member : roster.targets(slice, position)) {
      for (Rows rows = member->holds(slice) ? 0 : image.valid(position); rows != 0;) {
        writes.push_back({member, &image.buffer(position), offset, take_run(rows)});
      }
    }
  }
  co_await write_in_place(writes, Priority::background);
}

// Returns the rows in which too few blocks could be read.
Task<Rows> mend_what_is_left(Workbench& bench, const Roster& roster, uint64_t slice, MendMode mode,
                             ReadRetries& retries, MendResult& result) {
  const Geometry& geometry = roster.geometry();
  const Permit scratch = co_await bench.scratch.acquire(most_scratch_buffers(geometry));
  const SliceImage::Manner manner{.priority = Priority::background,
                                  .heals = mode != MendMode::check,
                                  .may_detour = mode == MendMode::rebuild};
  SliceImage image(bench, roster, slice, manner);
  const Rows all_rows = rows_of({0, geometry.slice_width_bytes()});
  const Rows undecided = co_await image.check(all_rows, mode == MendMode::trust_data);
  if (image.is_inconclusive()) {
    retries.note_failure(image, all_rows);
    result = {EAGAIN};
    co_return 0;
  }

  RowsByPosition wanted{};
  for (int position = 0; position < geometry.slots(); ++position) {
    if (!roster.targets(slice, position).empty()) wanted[position] = all_rows;
  }
  const Rows beyond_repair = co_await image.load(wanted);
  result = {0, image.damage().found_blocks, image.damage().healed_blocks,
            static_cast<uint64_t>(std::popcount(undecided))};
  // A member that may be back in a moment is a witness worth waiting for.
  bool must_wait =
      image.outage() && std::max(*image.outage(), retries.waited()) < bench.timing.short_glitch();
  if (beyond_repair != 0) {
    const bool may_give_up = retries.note_failure(image, beyond_repair);
    // A scrub gives up nothing, so it need not wait long for bad sectors.
    must_wait |=
        mode == MendMode::rebuild ? !may_give_up : image.outage() || retries.has_just_begun();
  }
  if (must_wait) {
    result = {EAGAIN};
    co_return 0;
  }
  if (mode != MendMode::rebuild) co_return beyond_repair;

  const std::vector<Range> doubtful = spoil_doubtful_blocks(image, roster, slice, undecided);
  result.error = co_await record_loss(bench, doubtful);
  if (result.error == 0) co_await write_lagging_members(image, roster, slice);
  co_return beyond_repair;
}

}  // namespace

Task<MendResult> mend_slice(Workbench& bench, uint64_t slice, MendMode mode, ReadRetries& retries) {
  const std::shared_ptr<const Roster> roster = bench.members.roster();
  MendResult result;
  Rows beyond_repair = co_await mend_what_is_left(bench, *roster, slice, mode, retries, result);
  const Errno error = co_await bench.ledger.settle();
  if (error != 0) result.error = error;
  if (result.error != 0 || beyond_repair == 0) co_return result;

  if (mode == MendMode::rebuild) {
    SliceUpdate salvage{
        .slice = slice, .priority = Priority::urgent, .rows_to_salvage = beyond_repair};
    salvage.changes.resize(roster->geometry().data_members);
    result.error = co_await update_slice(bench, salvage, retries);
    co_return result;
  }
  // A scrub leaves such rows alone: a member that is away may yet bring them back.
  for (; beyond_repair != 0; ++result.undecided_rows) {
    bench.findings.leave_undecided(roster->geometry(), slice, take_row(beyond_repair));
  }
  co_return result;
}

}  // namespace gfraid
