#include "metadata/host.h"

#include "base/log.h"

namespace gfraid {

Uuid Host::random_uuid() {
  const uint64_t high = random();
  return Uuid::from_random(high, random());
}

void Host::announce(const Event& event) {
  using enum Event::Kind;
  if (event.kind == rebuild_done || event.kind == scrub_done || event.kind == grow_done) {
    log::info("{}", event.message);
  } else {
    log::error("{}", event.message);
  }
  report(event);
}

}  // namespace gfraid
