#include "sim/true_row.h"

#include <algorithm>
#include <utility>

namespace gfraid::sim {
namespace {

void add_multiple(Block& sum, uint8_t factor, const Block& block) {
  std::array<std::byte, 256> products;
  for (size_t value = 0; value < products.size(); ++value) {
    products[value] = std::byte{gf_multiply(factor, static_cast<uint8_t>(value))};
  }
  for (size_t at = 0; at < kBlockBytes; ++at) sum[at] ^= products[static_cast<size_t>(block[at])];
}

}  // namespace

TrueRow::TrueRow(int data_members)
    : data_members_(data_members), blocks_(data_members + kMaxParityChunks) {}

void TrueRow::set_data(int position, const Block& bytes) {
  Block change = std::exchange(blocks_[position], bytes);
  add_multiple(change, 1, bytes);
  for (int parity = 0; parity < kMaxParityChunks; ++parity) {
    add_multiple(blocks_[data_members_ + parity], parity_coefficient(parity, position), change);
  }
  std::erase_if(rot, [position](const Rot& one) { return one.position == position; });
  for (Rot& one : rot) {
    if (one.position < data_members_) continue;
    add_multiple(one.bytes, parity_coefficient(one.position - data_members_, position), change);
  }
}

void TrueRow::give_up(int position) {
  former_data_[position] = blocks_[position];
  former_rot_.insert(former_rot_.end(), rot.begin(), rot.end());
  set_data(position, {});
  given_up.set(position);
  reclaimed.reset(position);
}

Quality TrueRow::former_quality_of(int position, const Block& bytes) const {
  if (are_alike(bytes, former_data_.at(position))) return Quality::right;
  const auto matches = [&](const Rot& one) { return one.is(position, bytes); };
  return std::ranges::any_of(former_rot_, matches) ? Quality::rotten : Quality::stale;
}

Quality TrueRow::quality_of(int position, const Block& bytes) const {
  if (are_alike(bytes, blocks_[position])) return Quality::right;
  const auto matches = [&](const Rot& one) { return one.is(position, bytes); };
  return std::ranges::any_of(rot, matches) ? Quality::rotten : Quality::stale;
}

TrueRow::Rot* TrueRow::find_rot(int position, const Block& bytes) {
  const auto found =
      std::ranges::find_if(rot, [&](const Rot& one) { return one.is(position, bytes); });
  return found == rot.end() ? nullptr : &*found;
}

}  // namespace gfraid::sim
