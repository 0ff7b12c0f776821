// Begins and ends a reshape. Between the two, the Restriper moves the data, if it has to move, and
// then the checksums are copied to their final place. Runs on the home executor.
#pragma once

#include <vector>

#include "array/array_volume.h"
#include "array/membership.h"
#include "array/reshape_plan.h"
#include "array/status.h"

namespace gfraid {

class Reshaper {
 public:
  Reshaper(Metadata& metadata, Allocator& allocator, Journal& journal, IntentLog& intents,
           ArrayVolume& volume, Membership& membership, const MemoryPlan& plan)
      : metadata_(metadata),
        allocator_(allocator),
        journal_(journal),
        intents_(intents),
        volume_(volume),
        membership_(membership),
        plan_(plan) {}

  // These two throw Error if they are refused. See Array.
  ReshapeForecast forecast(const std::vector<DiskInfo>& newcomers,
                           std::optional<Layout> layout) const;
  Task<std::vector<Uuid>> begin(std::vector<DeviceMetadata> devices, std::optional<Layout> layout);

  // These two fail only if the array has halted.

  // Makes the copy of the checksums the one that counts.
  Task<Errno> switch_table(edit::MoveTable move);

  // Takes the reshape off the record, and gives the volume its new size.
  Task<Errno> finish();

 private:
  const Label& label() const { return ledger_.label(); }
  edit::BeginReshape plan(const std::vector<DiskInfo>& newcomers,
                          std::optional<Layout> layout) const;
  void require_sound() const;
  void require_memory(const Geometry& geometry) const;
  Task<Errno> claim_coarse_units(uint64_t unit_bytes);
  Task<Errno> forget_vacated_space();
  Task<Errno> zero_rest_of_last_unit(uint64_t unit_bytes);

  Metadata& metadata_;
  Ledger& ledger_ = metadata_.ledger;
  SpaceMap& space_ = metadata_.space;
  Allocator& allocator_;
  Journal& journal_;
  IntentLog& intents_;
  ArrayVolume& volume_;
  Membership& membership_;
  const MemoryPlan plan_;
};

}  // namespace gfraid
