#include "metadata/host.h"

#include "base/log.h"

namespace gfraid {

Uuid Host::random_uuid() {
  const uint64_t high = random();
  return Uuid::from_random(high, random());
}

void Host::announce(const Event& event) {
  if (event.kind == Event::Kind::rebuild_done || event.kind == Event::Kind::scrub_done) {
    log::info("{}", event.message);
  } else {
    log::error("{}", event.message);
  }
  report(event);
}

}  // namespace gfraid
