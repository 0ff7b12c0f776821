#pragma once

#include <functional>
#include <span>

#include "metadata/metadata.h"

namespace gfraid {

// Gets a write that was found in the intent log. The bytes stay valid until it has ended.
using IntentSink = std::function<Task<Errno>(uint64_t volume_offset, std::span<const std::byte>)>;

// Passes on the intent log's writes that are not done, oldest first. Runs on the home executor, and
// fails if `sink` does. Unless `force`, throws Error if flushed writes may be missing.
Task<Errno> replay_intents(Metadata& metadata, bool force, IntentSink sink);

}  // namespace gfraid
