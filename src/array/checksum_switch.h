#pragma once

#include <memory>

#include "array/array_volume.h"

namespace gfraid {

// Gives a running array a table of checksums, or takes it away. Its methods throw Error, and run on
// the home executor, while no background pass does.
class ChecksumSwitch {
 public:
  ChecksumSwitch(Metadata& metadata, Journal& journal, IntentLog& intents, ArrayVolume& volume)
      : metadata_(metadata), journal_(journal), intents_(intents), volume_(volume) {}

  // A new table on `device`; or else on the members, unless there is a table that works.
  Task<> turn_on(std::shared_ptr<Disk> device);
  Task<> turn_off();

 private:
  SumLayout plan_on_members() const;
  Task<Errno> take_room_from_log(uint64_t bytes);
  void require_success(Errno error) const;

  Metadata& metadata_;
  Journal& journal_;
  IntentLog& intents_;
  ArrayVolume& volume_;
};

}  // namespace gfraid
