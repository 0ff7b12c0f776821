// A member that costs nothing, so that what is measured is the engine. It keeps its labels, its
// map, its checksums and the sampled stripes, and drops every other write. Elsewhere it reads as
// zeros, which are their own parity.
#pragma once

#include <cstddef>
#include <vector>

#include "base/range_set.h"
#include "disk/disk.h"
#include "format/label.h"

namespace gfraid::bench {

// Reads only the first word, which is enough for bytes that are all zeros or all random.
bool looks_blank(std::span<const std::byte> bytes);

class FreeDisk final : public Disk {
 public:
  explicit FreeDisk(uint64_t size_bytes);

  // Keeps one chunk of data in every `stride`. Call it before any I/O.
  void keep(const Label& label, uint64_t stride);

  const DiskInfo& info() const override { return info_; }
  void submit(DiskRequest& request) override;
  Presence presence() const override { return Presence::whole; }

 private:
  // Null if that byte is not kept.
  std::byte* find(uint64_t offset);
  void zero(Range range);
  void transfer(const DiskRequest& request);

  const DiskInfo info_;
  Range data_;
  uint64_t map_offset_ = 0;
  uint64_t chunk_bytes_ = 0;
  uint64_t period_bytes_ = 0;
  std::vector<std::byte> labels_;
  std::vector<std::byte> map_;
  std::vector<std::byte> chunks_;
  std::vector<std::byte> table_;
};

}  // namespace gfraid::bench
