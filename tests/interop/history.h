// What a client asked and was told before a crash, and so what each sector may hold after it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "interop/traffic.h"

namespace gfraid::test {

// Noted before a request is sent, and again once it has succeeded.
struct Note {
  Request request;
  uint64_t number = 0;  // Of the request, in the order in which they began.
  uint64_t succeeded = 0;
};

using History = std::vector<Note>;

// Runs the traffic until a request fails, and throws that. `keep` gets one note at a time.
void record(const Traffic& traffic, const std::function<void(const Note&)>& keep);

struct Verdict {
  std::vector<uint64_t> wrong_offsets;  // Of sectors that break a promise.
  uint64_t durable_writes = 0;
  uint64_t excused_sectors = 0;  // Neither old nor new, in an unflushed whole stripe.
};

// A sector must hold its last flushed value, or one that was written since. The one exception, for
// a stripe of which every sector was written and not flushed, applies unless `excused_stripe_bytes`
// is zero.
Verdict judge(const std::string& before, const History& history, const std::string& after,
              uint64_t excused_stripe_bytes);

}  // namespace gfraid::test
