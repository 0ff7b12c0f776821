// What the GPU can do apart from the codec. `gpu` is as in CodecOptions, and a codec has pinned
// `memory`. Only in builds with CUDA.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "gfraid/codec.h"
#include "stopwatch.h"

namespace gfraid::bench {

// Large copies from the host to the GPU: one at a time or four at once, whichever is faster.
Rate measure_link(const std::string& gpu, std::span<std::byte> memory, double seconds);

// The codec's kernel on every multiprocessor, on a copy of `memory` in the GPU's own, which is
// copied back afterwards.
Rate measure_resident(const std::string& gpu, std::span<std::byte> memory,
                      std::span<const Job> jobs, double seconds);

}  // namespace gfraid::bench
