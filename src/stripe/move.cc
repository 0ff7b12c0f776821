#include "stripe/move.h"

#include <algorithm>

#include "stripe/slice_image.h"

namespace gfraid {

Task<bool> take_data(ShardContext& context, uint64_t slice, std::span<Buffer* const> destinations) {
  const std::shared_ptr<const Roster> roster = context.members.roster();
  const Geometry& geometry = roster->geometry_of(slice);
  const Permit scratch = co_await context.scratch.acquire(most_scratch_buffers(geometry));
  SliceImage image(context, *roster, slice, {.priority = Priority::write_back});
  if (image.doubts().of_any_weight() != 0) co_return false;

  const Rows all = rows_of({0, geometry.slice_width_bytes()});
  co_await image.check(all);
  if (image.is_inconclusive()) co_return false;
  RowsByPosition data{};
  std::fill_n(data.begin(), geometry.data_members, all);
  const Rows missing = co_await image.load(data);
  if ((missing | image.undecided() | image.doubts().of_any_weight()) != 0) co_return false;

  for (int position = 0; position < geometry.data_members; ++position) {
    if (destinations[position] != nullptr)
      *destinations[position] = std::move(image.buffer(position));
  }
  co_return true;
}

Task<> add_parities(ShardContext& context, const Geometry& geometry, std::span<MovedSlice> slices) {
  const std::shared_ptr<const Transform> encoder = context.coder.encoder(geometry);
  RecycledVector<Coding> codings;
  for (MovedSlice& slice : slices) {
    Coding& coding = codings.emplace_back(Coding{encoder});
    coding.rows = rows_of({0, geometry.slice_width_bytes()});
    for (Buffer& data : std::span(slice).first(geometry.data_members)) {
      coding.inputs.push_back(&data);
    }
    for (Buffer& parity : std::span(slice).last(geometry.parity_members)) {
      coding.outputs.push_back(&(parity = context.pool.take()));
    }
  }
  co_await context.coder.run(codings, Urgency::bulk);
}

}  // namespace gfraid
