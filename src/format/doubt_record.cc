#include "format/doubt_record.h"

#include <algorithm>

#include "base/check.h"

namespace gfraid {
namespace {

// Seven bits to a byte, the lowest first. The top bit says that more follow.
void put_number(std::vector<std::byte>& bytes, uint64_t number) {
  for (; number >= 0x80; number >>= 7) bytes.push_back(static_cast<std::byte>(number | 0x80));
  bytes.push_back(static_cast<std::byte>(number));
}

std::optional<uint64_t> take_number(std::span<const std::byte>& bytes, uint64_t most) {
  uint64_t number = 0;
  for (int shift = 0; shift < 63 && !bytes.empty(); shift += 7) {
    const auto byte = std::to_integer<uint64_t>(bytes.front());
    bytes = bytes.subspan(1);
    number |= (byte & 0x7f) << shift;
    if (byte < 0x80) return number <= most ? std::optional(number) : std::nullopt;
  }
  return std::nullopt;
}

std::optional<RangeSet> take_rows(std::span<const std::byte>& bytes, uint64_t rows) {
  const std::optional<uint64_t> count = take_number(bytes, rows);
  if (!count || count == 0) return std::nullopt;
  RangeSet set;
  for (uint64_t i = 0, end = 0; i < *count; ++i) {
    const std::optional<uint64_t> gap = take_number(bytes, rows - end);
    const std::optional<uint64_t> length = gap ? take_number(bytes, rows - end - *gap) : gap;
    if (!length || length == 0) return std::nullopt;
    set.insert({end + *gap, end + *gap + *length});
    end += *gap + *length;
  }
  return set;
}

// Closes the narrowest quarter of the gaps.
void merge_neighbours(RangeSet& set) {
  const std::vector<Range> ranges = set.ranges();
  GFRAID_CHECK(ranges.size() > 1);
  std::vector<Range> gaps;
  gaps.reserve(ranges.size());
  for (size_t i = 1; i < ranges.size(); ++i) gaps.push_back({ranges[i - 1].end, ranges[i].begin});
  std::ranges::stable_sort(gaps, {}, &Range::size);
  for (const Range gap : std::span(gaps).first(1 + gaps.size() / 4)) set.insert(gap);
}

}  // namespace

const RangeSet* DoubtRecord::find(DoubtKey key) const {
  const auto found = rows.find(key);
  return found != rows.end() ? &found->second : nullptr;
}

RangeSet DoubtRecord::undecided_rows() const {
  RangeSet undecided;
  for (const auto& [key, set] : rows) {
    if (key.doubt < Doubt::no_witness) undecided.insert(set);
  }
  return undecided;
}

RangeSet DoubtRecord::irreplaceable_rows(int slot) const {
  const RangeSet* blocks = find({Doubt::no_witness, slot});
  RangeSet found;
  for (const Doubt doubt : {Doubt::mismatch, Doubt::torn, Doubt::undecodable}) {
    const RangeSet* undecided = find({doubt});
    if (blocks != nullptr && undecided != nullptr) found.insert(blocks->intersection(*undecided));
  }
  return found;
}

int DoubtRecord::margin(int spare) const {
  if (find({Doubt::mismatch}) || find({Doubt::torn}) || find({Doubt::undecodable})) return 0;
  std::map<uint64_t, int> changes;  // By row, in the count of blocks that cannot be used.
  for (const auto& [key, set] : rows) {
    if (key.doubt != Doubt::no_witness) continue;
    for (const Range range : set.ranges()) {
      ++changes[range.begin];
      --changes[range.end];
    }
  }
  int least = spare;
  for (const auto& entry : changes) least = std::min(least, spare -= entry.second);
  return std::max(least, 0);
}

// The set with the most ranges is merged first, so that a flood of one kind of doubt leaves the
// other kinds exact.
void DoubtRecord::shrink_to(size_t bytes) {
  const auto range_count = [](const auto& entry) { return entry.second.range_count(); };
  while (encode_doubts(*this).size() > bytes) {
    merge_neighbours(std::ranges::max_element(rows, {}, range_count)->second);
    is_merged = true;
  }
}

std::vector<std::byte> encode_doubts(const DoubtRecord& record) {
  std::vector<std::byte> bytes;
  for (const auto& [key, set] : record.rows) {
    put_number(bytes, static_cast<uint64_t>(key.doubt));
    put_number(bytes, key.slot);
    put_number(bytes, set.range_count());
    uint64_t end = 0;
    for (const Range range : set.ranges()) {
      put_number(bytes, range.begin - end);
      put_number(bytes, range.size());
      end = range.end;
    }
  }
  return bytes;
}

std::optional<DoubtRecord> decode_doubts(std::span<const std::byte> bytes, int slots,
                                         uint64_t rows) {
  DoubtRecord record;
  while (!bytes.empty()) {
    const auto kind = take_number(bytes, static_cast<uint64_t>(Doubt::stranded));
    if (!kind) return std::nullopt;
    const auto doubt = static_cast<Doubt>(*kind);
    const auto slot = take_number(bytes, doubt < Doubt::no_witness ? 0 : slots - 1);
    const std::optional<RangeSet> set = take_rows(bytes, rows);
    if (!slot || !set) return std::nullopt;
    record.rows[{doubt, static_cast<int>(*slot)}].insert(*set);
  }
  return record;
}

}  // namespace gfraid
