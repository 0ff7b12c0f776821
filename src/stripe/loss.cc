#include "stripe/loss.h"

#include <algorithm>

#include "base/log.h"

namespace gfraid {

Task<Errno> record_loss(ShardContext& context, const std::vector<Range>& ranges) {
  if (ranges.empty()) co_return 0;
  Ledger& ledger = context.ledger;
  if (!context.lost.insert(ranges)) co_return ENOSPC;
  std::string list;
  for (const Range& range : ranges) list += fmt::format(" {}+{}", range.begin, range.size());
  const Errno error = co_await ledger.commit();
  if (error != 0) co_return error;
  context.host.announce({Event::Kind::data_lost,
                         fmt::format("{}: these bytes of the volume cannot be reconstructed, and "
                                     "read as errors until they are restored from a backup:{}",
                                     ledger.name(), list)});
  co_return 0;
}

Task<Errno> forget_loss(LostBytes& lost, Ledger& ledger, Flusher& flusher,
                        const std::vector<Range>& ranges) {
  if (std::ranges::none_of(ranges, [&](Range range) { return lost.intersects(range); })) {
    co_return 0;
  }
  const Errno error = co_await flusher.flush();
  if (error != 0) co_return error;
  for (const Range& range : ranges) {
    if (lost.erase(range)) continue;
    log::error(
        "{}: the list of lost bytes is full, so those at {} stay on it; rewrite whole ranges",
        ledger.name(), range.begin);
  }
  co_return co_await ledger.commit();
}

}  // namespace gfraid
