// Moves the frontier of a reshape (format/placement.h), a *step* at a time. Runs on the home
// executor.
//
// A step keeps clients away from its bytes, empties the logs, and moves the data in *batches*, each
// of as many slices as the shards can spare memory for. It never overwrites the only durable copy
// of anything (Rule 33):
//
//   - Where the gap is wide enough, it writes into the gap, flushes, and commits the label.
//   - Elsewhere each batch is one commit of the log, which also says that the frontier has passed.
//
// Units whose bytes are all unused are freed, and not written.
#pragma once

#include <optional>

#include "array/array_volume.h"
#include "metadata/metadata.h"
#include "stripe/move.h"

namespace gfraid {

class Restriper {
 public:
  struct Step {
    Errno error = 0;
    uint64_t bytes = 0;  // Written to each member.

    // An old slice that needs a repair before the frontier can go on.
    std::optional<uint64_t> obstacle;
  };

  Restriper(Metadata& metadata, Allocator& allocator, Journal& journal, IntentLog& intents,
            ArrayVolume& volume, const MemoryPlan& plan)
      : metadata_(metadata),
        allocator_(allocator),
        journal_(journal),
        intents_(intents),
        volume_(volume),
        plan_(plan) {}

  // Writes about `most_bytes` to each member, and at least one slice. It fails only if the array
  // has halted.
  Task<Step> step(uint64_t most_bytes);

 private:
  // What one step is to do.
  struct Route {
    Placement placement;  // As the step finds it.
    bool is_logged = false;
    Range slices;     // The frontier is to pass them.
    RangeSet wanted;  // Those of them that have to be written.
  };

  uint64_t slices_per_shard(const Geometry& geometry) const;
  uint64_t slices_per_batch(const Geometry& geometry, bool is_logged) const;
  void survey(Route& route, uint64_t most_slices) const;
  Task<Errno> prepare(const Route& route);
  Task<Step> travel(const Route& route);
  Task<Step> move_batch(const Route& route, Range slices);
  Task<std::optional<uint64_t>> gather(const Placement& placement, uint64_t first,
                                       std::span<MovedSlice> batch);
  Task<Errno> write(const Route& route, Range slices, std::span<MovedSlice> batch);
  void carry_gaps(const Route& route) const;
  Task<Errno> record(uint64_t frontier);

  Metadata& metadata_;
  const SpaceMap& space_ = metadata_.space;
  Allocator& allocator_;
  Journal& journal_;
  IntentLog& intents_;
  ArrayVolume& volume_;
  const MemoryPlan plan_;
};

}  // namespace gfraid
