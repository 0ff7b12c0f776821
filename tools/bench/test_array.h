// The real engine on scratch disks, filled with known contents. Every method throws Error if the
// array fails or gives a wrong result.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "assembly/create.h"
#include "contents.h"
#include "daemon/running_array.h"
#include "daemon/system_host.h"
#include "scratch_disks.h"
#include "shape.h"
#include "stopwatch.h"

namespace gfraid::bench {

struct TestArrayOptions {
  MemberKind members = MemberKind::tmpfs;
  std::vector<std::string> paths;
  uint64_t size_bytes = 0;  // Of the volume, roughly.
  uint32_t chunk_bytes = 64 * kKiB;
  Layout layout = Layout::md;
  bool has_checksums = true;
  EngineSettings engine;
};

class TestArray {
 public:
  TestArray(const TestArrayOptions& options, Shape shape);

  RunningArray& engine() { return *engine_; }
  Contents& contents() { return contents_; }

  // Makes the units within `range` unused. The caller must write all of it again.
  void discard(Range range);
  // Fails the members in the first m slots.
  void degrade();
  // Onto the disks that degrade() freed.
  Rate rebuild();
  // Damages one block, which the scrub must find.
  Rate scrub();

  // The samples must hold what `contents()` says.
  void check_contents();
  // They must read the same once the m members after the first m are lost, which they now are.
  void check_parity();

 private:
  Assembly find_array();
  void lose_members(int first_slot);
  std::vector<std::byte> read_samples();
  Rate await_task(const Stopwatch& stopwatch);

  SystemHost host_;
  ScratchDisks disks_;
  const Assembly plan_;
  const Geometry& geometry_ = plan_.label.geometry;
  Contents contents_{geometry_};
  std::optional<RunningArray> engine_;
};

}  // namespace gfraid::bench
