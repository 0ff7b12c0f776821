// Labels and maps with any fields under a valid CRC: decoded, assembled and started.

#include <bitset>

#include "format/wire.h"
#include "fuzz/shelf.h"
#include "fuzz/targets.h"

namespace gfraid::fuzz {
namespace {

constexpr int kMaxLabelSteps = 24;
constexpr size_t kLabelCrcAt = 8;
constexpr size_t kLengthAt = 12;

void seal(MemoryDisk& disk, uint64_t offset) {
  const size_t length = load<uint32_t>(disk.blocks[offset], kLengthAt);
  if (length == 0 || length > kMaxLabelBytes || length % kBlockBytes != 0) return;
  const Blocks copy(length);
  disk.read(offset, copy.bytes());
  store(disk.blocks[offset], kLabelCrcAt, crc32c(copy.bytes().subspan(kLengthAt)));
}

void harm_map(Shelf& shelf, Input& input) {
  const FieldEdit edit(input, 32);
  for (MemoryDisk* disk : shelf.choose(input)) {
    Block& block = disk->blocks[kLogOffset + kLogBytes];
    edit.apply(block);
    store(block, 0, crc32c(std::span(block).first(kSectorBytes).subspan(sizeof(uint32_t))));
  }
}

void check_placement(const Geometry& geometry, uint64_t offset) {
  const Geometry::Place place = geometry.locate(offset);
  GFRAID_CHECK(place.slice < geometry.slices() && place.position < geometry.data_members);
  GFRAID_CHECK(geometry.volume_offset(place.slice, place.position) ==
               round_down(offset, geometry.slice_width_bytes()));
  std::bitset<kMaxSlots> slots;
  for (int position = 0; position < geometry.slots(); ++position) {
    const int slot = geometry.slot_of(place.slice, position);
    GFRAID_CHECK(slot >= 0 && slot < geometry.slots() && !slots[slot]);
    slots.set(slot);
  }
}

void check(const LabelCopy& copy, uint64_t some_offset) {
  const Label& label = copy.label;
  const Geometry& geometry = label.geometry;
  GFRAID_CHECK(geometry.size_bytes() / geometry.data_members == geometry.member_data_bytes);
  GFRAID_CHECK(geometry.size_bytes() <= INT64_MAX);
  check_placement(geometry, geometry.size_bytes() - 1);
  check_placement(geometry, some_offset % geometry.size_bytes());
  GFRAID_CHECK((geometry.slices() - 1) / label.slices_per_region() < label.regions.written.size());
  GFRAID_CHECK(!label.lost_bytes.intersects({geometry.size_bytes(), UINT64_MAX}));

  const std::optional<LabelCopy> again = decode_label(encode_label(label, copy.member_uuid));
  GFRAID_CHECK(again && again->label == label && again->member_uuid == copy.member_uuid);
}

}  // namespace

bool label(Input input) {
  Shelf shelf(input);
  const bool force = input.one_in(2);
  const bool read_only = input.one_in(2);
  const uint64_t some_offset = input.number();
  if (input.one_in(4)) {
    for (MemoryDisk* disk : shelf.choose(input)) seal_as_md(*disk);
  }
  while (input.one_in(4) && !input.empty()) harm_map(shelf, input);
  for (int step = 0; step < kMaxLabelSteps && !input.empty(); ++step) {
    if (input.one_in(8)) {
      shelf.meddle(input);
      continue;
    }
    const FieldEdit edit(input, input.pick<size_t>({400, 1024}));
    const size_t spared_copy = input.below(8);
    for (MemoryDisk* disk : shelf.choose(input)) {
      for (size_t copy = 0; copy < kLabelOffsets.size(); ++copy) {
        if (copy != spared_copy) edit.apply(disk->blocks[kLabelOffsets[copy]]);
        seal(*disk, kLabelOffsets[copy]);
      }
    }
  }

  const std::vector<DeviceMetadata> devices = shelf.examine();
  if (devices.front().copy) check(*devices.front().copy, some_offset);
  return assemble_and_start(shelf, devices, force, read_only);
}

}  // namespace gfraid::fuzz
