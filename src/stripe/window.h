// The write path of streams. A *window* is a run of slices that clients have newly written in full.
// It reads nothing, is coded in one batch, and gives each member long requests. In unused space it
// skips the log.
#pragma once

#include <span>

#include "stripe/update.h"

namespace gfraid {

// At least 1.
size_t most_slices_in_a_window(const ShardContext& context, const Geometry& geometry);

// Whether a window may write that slice, which the caller has locked. It may not where doubts or
// losses have to be taken off the record.
bool can_write_window(const ShardContext& context, const Geometry& geometry, uint64_t slice);

// As update_slice(), for consecutive slices. It fails only if the array has halted.
Task<Errno> update_window(ShardContext& context, std::span<SliceUpdate* const> updates,
                          Priority priority);

}  // namespace gfraid
