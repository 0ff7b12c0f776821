// All that the engine needs from the world beside disks, executors and the codec.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/task.h"
#include "format/label.h"

namespace gfraid {

// Something an admin should hear of. The engine has logged it already.
struct Event {
  enum class Kind {
    member_failed,
    degraded,
    array_failed,
    rebuild_done,
    scrub_done,
    corruption_found,  // At most one a second.
    data_lost,
    member_failing,
    member_slow,
    spare_missing,
    array_stalled,
    checksums_lost,
    grow_done,
  };

  Kind kind;
  std::string message;
  int slot = kNoSlot;  // With `path`, the member concerned, if there is one.
  std::string path;
};

// Any executor may call it.
class Host {
 public:
  virtual ~Host() = default;

  virtual uint64_t random() = 0;
  virtual int64_t unix_time() = 0;

  // Must not block.
  virtual void report(const Event& event) = 0;

  // Durably keeps the bytes of a corrupt data block that is about to be healed, and says where.
  // Throws Error if it cannot.
  virtual Task<std::string> save_block(int slot, uint64_t volume_offset,
                                       std::span<const std::byte> bytes) = 0;

  // The last mark that store_last_mark() stored on this host for that array, if any.
  virtual std::optional<Mark> load_last_mark(const Uuid& array_uuid) = 0;
  // Durably stores the label's newest mark on this host. Returns "", or why it could not.
  virtual Task<std::string> store_last_mark(const Label& label) = 0;

  Uuid random_uuid();
  // Logs the event, then reports it.
  void announce(const Event& event);
};

}  // namespace gfraid
