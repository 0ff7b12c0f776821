// What a Handover keeps at the start of the buffer pool's file. Only the very same program reads
// it, so it is no format.
//
//     Head | two lists of filled ranges | a Slot for each cached buffer | ... | the buffers
#pragma once

#include <array>
#include <atomic>
#include <span>

#include "format/label.h"
#include "format/wire.h"
#include "stripe/rows.h"

namespace gfraid::handover {

// A kill can come between any two stores. So whatever takes several has two versions: the one that
// is not in force is written, and then one word chooses it. No stray store is likely to make one of
// these values.
enum class Choice : uint64_t {
  neither = 0x7265'6874'6965'6e21,
  first = 0x9e37'79b9'7f4a'7c15,
  second = 0xc2b2'ae3d'27d4'eb4f,
};

constexpr size_t index_of(Choice choice) { return choice == Choice::second ? 1 : 0; }
constexpr Choice other_than(Choice choice) {
  return choice == Choice::first ? Choice::second : Choice::first;
}

// Its last field is a CRC of the others.
template <class Record>
uint64_t crc_of(const Record& record) {
  static_assert(OnDisk<Record>);
  return crc32c(std::as_bytes(std::span(&record, 1)).first(offsetof(Record, crc)));
}

struct Write {
  uint64_t serial;         // Of two writes to one sector, the later has the higher.
  uint64_t volume_offset;  // Of the buffer's first byte.
  uint64_t file_offset;
  SectorSet sectors;
  uint64_t crc;
};

struct alignas(128) Slot {
  std::atomic<Choice> choice = Choice::neither;
  std::array<Write, 2> versions{};
};

struct Shape {
  Uuid array_uuid;
  uint64_t slots;
  uint64_t crc;

  // Each write-back can add a range and split one, and the Allocator keeps the others few.
  uint64_t most_ranges() const { return 256 + 2 * slots; }
};

struct FillList {
  uint64_t ranges;
  uint64_t crc_of_ranges;
};

constexpr uint16_t encode(FailureCause cause) {
  const auto value = static_cast<uint8_t>(cause);
  return static_cast<uint16_t>(value | (value ^ 0xa5) << 8);
}

struct alignas(128) Head {
  Shape shape;
  std::atomic<Choice> fill_choice;  // `neither` if the fills have outgrown their list.
  std::array<FillList, 2> fills;
  std::atomic<Choice> completeness;  // `first` until an answered write is given up.
  std::array<std::atomic<uint16_t>, kMaxMembers> failures;  // By number, encoded.
};

// The parts of some memory that is at least bytes_for() long.
struct Layout {
  static size_t bytes_for(const Shape& shape) {
    return offset_of_slots(shape) + shape.slots * sizeof(Slot);
  }
  static size_t offset_of_slots(const Shape& shape) {
    return round_up(sizeof(Head) + 2 * shape.most_ranges() * sizeof(Range), alignof(Slot));
  }

  Head& head() const { return *reinterpret_cast<Head*>(memory); }
  std::span<Range> fill_list(Choice choice) const {
    auto* lists = reinterpret_cast<Range*>(memory + sizeof(Head));
    return {lists + index_of(choice) * shape.most_ranges(), shape.most_ranges()};
  }
  std::span<Slot> slots() const {
    return {reinterpret_cast<Slot*>(memory + offset_of_slots(shape)), shape.slots};
  }

  void publish_fills(std::span<const Range> ranges) const;

  std::byte* memory = nullptr;
  Shape shape{};
};

}  // namespace gfraid::handover
