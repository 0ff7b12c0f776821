#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "array/options.h"
#include "gfraid/codec.h"

namespace gfraid {

inline constexpr size_t kMaxShards = 64;

// How an array is run. None of it is stored on the members.
struct EngineSettings {
  ArrayOptions array;
  Backend backend = Backend::automatic;
  std::string gpu = "0";
  uint64_t cache_bytes = 0;  // Zero for a size that suits the geometry.
  size_t shards = 0;         // Zero for a number that suits the cores.
};

}  // namespace gfraid
