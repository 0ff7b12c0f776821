// What every frontend turns its requests into, and the checks that the volume relies on.
#pragma once

#include <cstdint>
#include <optional>

#include "base/error.h"
#include "base/task.h"
#include "frontend/discard_joiner.h"
#include "frontend/volume.h"

namespace gfraid {

enum class Operation { read, write, flush, discard, write_zeroes, extents, unsupported };

struct BlockRequest {
  Operation operation = Operation::unsupported;
  uint64_t offset = 0;
  uint64_t length = 0;
  bool fua = false;
  bool may_deallocate = false;

  bool has_payload() const { return operation == Operation::read || operation == Operation::write; }
  bool only_looks() const {
    return operation == Operation::read || operation == Operation::extents;
  }
};

// The answer to a request that must not reach the volume: an error, or 0 for an empty range.
std::optional<Errno> answer_without_volume(const VolumeInfo& volume, const BlockRequest& request);

// Carries out a flush, a discard or a write of zeroes.
Task<Errno> execute_without_payload(Volume& volume, DiscardJoiner& discards,
                                    const BlockRequest& request);

}  // namespace gfraid
