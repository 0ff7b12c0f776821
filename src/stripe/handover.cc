#include "stripe/handover.h"

#include <memory>

namespace gfraid {
namespace {

using handover::Choice;

// A shard needs one slot more than it has buffers, while it rewrites cached sectors.
handover::Shape shape_of(const Uuid& array_uuid, size_t shards, size_t cache_buffers) {
  handover::Shape shape{.array_uuid = array_uuid, .slots = shards * (cache_buffers + 1)};
  shape.crc = crc_of(shape);
  return shape;
}

// To another process, a kill is like a signal: it sees the stores in the compiler's order.
void choose(std::atomic<Choice>& word, Choice choice) {
  word.store(choice, std::memory_order_release);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

}  // namespace

void handover::Layout::publish_fills(std::span<const Range> ranges) const {
  if (ranges.size() > shape.most_ranges()) return choose(head().fill_choice, Choice::neither);
  const Choice next = other_than(head().fill_choice);
  std::ranges::copy(ranges, fill_list(next).begin());
  head().fills[index_of(next)] = {ranges.size(), crc32c(std::as_bytes(ranges))};
  choose(head().fill_choice, next);
}

Handover::Shelf::Shelf(std::span<handover::Slot> slots) {
  free_.reserve(slots.size());
  for (handover::Slot& slot : slots) free_.push_back(std::construct_at(&slot));
}

Handover::Entry::~Entry() {
  if (slot_ == nullptr) return;
  choose(slot_->choice, Choice::neither);
  shelf_->free_.push_back(slot_);
}

void Handover::Entry::describe(Shelf& shelf, uint64_t volume_offset, const Buffer& buffer,
                               SectorSet sectors) {
  if (slot_ == nullptr) {
    GFRAID_CHECK(!shelf.free_.empty());
    shelf_ = &shelf;
    slot_ = shelf.free_.back();
    shelf.free_.pop_back();
  }
  const Choice next = other_than(slot_->choice.load(std::memory_order_relaxed));
  handover::Write& write = slot_->versions[index_of(next)];
  write = {++shelf.serial_, volume_offset, buffer.file_offset(), sectors};
  write.crc = crc_of(write);
  choose(slot_->choice, next);
}

size_t Handover::bytes_for(size_t shards, size_t cache_buffers) {
  return handover::Layout::bytes_for(shape_of({}, shards, cache_buffers));
}

Handover::Handover(std::span<std::byte> memory, const Uuid& array_uuid, size_t shards,
                   size_t cache_buffers)
    : layout_{memory.data(), shape_of(array_uuid, shards, cache_buffers)} {
  GFRAID_CHECK(memory.size() >= bytes_for(shards, cache_buffers));
  handover::Head& head = *std::construct_at(&layout_.head());
  head.shape = layout_.shape;
  head.completeness = Choice::first;
  for (auto& failure : head.failures) failure = handover::encode(FailureCause::none);
  layout_.publish_fills({});
  const size_t each = layout_.shape.slots / shards;
  for (size_t i = 0; i < shards; ++i)
    shelves_.emplace_back(layout_.slots().subspan(i * each, each));
}

void Handover::add_fill(Range slices) {
  const std::lock_guard lock(mutex_);
  filled_.insert(slices);
  layout_.publish_fills(filled_.ranges());
}

void Handover::remove_fills(Range slices) {
  const std::lock_guard lock(mutex_);
  if (!filled_.intersects(slices)) return;
  filled_.erase(slices);
  layout_.publish_fills(filled_.ranges());
}

void Handover::note_failure(int member_number, FailureCause cause) {
  const std::lock_guard lock(mutex_);
  layout_.head().failures[member_number] = handover::encode(cause);
  if (predecessor_ != nullptr && cause != FailureCause::none) {
    predecessor_->note_failure(member_number, cause);
  }
}

void Handover::spoil() { choose(layout_.head().completeness, Choice::neither); }

void Handover::forward_failures_to(Inheritance* predecessor) {
  const std::lock_guard lock(mutex_);
  predecessor_ = predecessor;
}

}  // namespace gfraid
