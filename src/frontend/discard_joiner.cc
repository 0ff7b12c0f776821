#include "frontend/discard_joiner.h"

#include <algorithm>
#include <array>

namespace gfraid {

Task<Errno> DiscardJoiner::discard(uint64_t offset, uint64_t length, bool fua) {
  return on(home_, join({offset, offset + length}, fua));
}

Task<Errno> DiscardJoiner::join(Range bytes, bool fua) {
  const VolumeInfo& info = volume_.info();
  const Range before{round_down(bytes.begin, info.unit_bytes), bytes.begin};
  const Range after{bytes.end, std::min(round_up(bytes.end, info.unit_bytes), info.size_bytes)};
  const std::array lenders{borrow(before), borrow(after)};
  const Range joined{lenders[0] != nullptr ? before.begin : bytes.begin,
                     lenders[1] != nullptr ? after.end : bytes.end};
  const int loose_ends = (joined.begin == before.begin ? 0 : 1) + (joined.end == after.end ? 0 : 1);
  const auto piece = pieces_.insert(pieces_.end(), {bytes, loose_ends});

  const Errno error = co_await volume_.discard(joined.begin, joined.size(), fua);
  for (Piece* lender : lenders) {
    if (lender != nullptr) --lender->borrowers;
  }
  changed_.notify_all();

  const Instant deadline = home_.now() + patience_;
  while (bytes.size() >= kPieceBytes && piece->loose_ends > 0 && home_.now() < deadline) {
    co_await changed_.wait_for(deadline - home_.now());
  }
  while (piece->borrowers > 0) co_await changed_.wait();
  pieces_.erase(piece);
  co_return error;
}

// A piece in flight that covers `bytes`, and that now stays in flight. Null if there is none.
DiscardJoiner::Piece* DiscardJoiner::borrow(Range bytes) {
  if (bytes.size() == 0) return nullptr;
  const auto lender = std::ranges::find_if(pieces_, [&](const Piece& piece) {
    return piece.bytes.begin <= bytes.begin && bytes.end <= piece.bytes.end;
  });
  if (lender == pieces_.end()) return nullptr;
  --lender->loose_ends;
  ++lender->borrowers;
  return &*lender;
}

}  // namespace gfraid
