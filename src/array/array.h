// A running array: the volume that frontends serve, and what an admin can do to it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "array/options.h"
#include "array/status.h"
#include "assembly/assembly.h"
#include "assembly/create.h"
#include "assembly/examine.h"
#include "frontend/volume.h"
#include "stripe/repair.h"

namespace gfraid {

// volume() may be used from any executor, and every other method only on the home executor, which
// is the first shard's. The admin's commands throw Error if they are refused or fail, and are
// durable when they return.
class Array {
 public:
  // Recovers the array after a cut, takes back members that have returned, and resumes any task.
  // Throws Error if too few members work, and WritesLost if it cannot take over from a worker.
  static Task<std::unique_ptr<Array>> open(Assembly assembly, Platform platform,
                                           ArrayOptions options);

  // stop() must have returned.
  virtual ~Array() = default;

  virtual Volume& volume() = 0;
  virtual ArrayStatus status() const = 0;
  // The last one that was committed, with all the damage that is known now.
  virtual Label label() const = 0;

  // Writes back the cache and leaves the array clean. No request may be in flight, or follow.
  // Returns an error if the array has failed.
  virtual Task<Errno> stop() = 0;

  // Needs `force` if the array cannot do without the member. It waits neither for the member nor
  // for another command, and may be called until stop() returns.
  virtual Task<> fail(Uuid member, bool force) = 0;
  // Forgets a spare, or retires a member that has failed.
  virtual Task<> remove(Uuid member) = 0;
  // Forgets the errors of one member or of all, and any verdict of failing or slow.
  virtual Task<> clear(std::optional<Uuid> member) = 0;
  // These throw the Error with which add(), replace() or add_parity() would refuse, so that the
  // caller can check before it erases a device.
  virtual void require_fit(const DiskInfo& disk) const = 0;
  virtual void require_room_for(size_t newcomers) const = 0;
  virtual void require_replaceable(const Uuid& member) const = 0;
  virtual void require_room_for_parity() const = 0;
  // A former member goes back to its slot, and only catches up if it is unchanged. One that would
  // be done sooner than a spare that has taken its slot makes that a spare again. Any other device
  // is overwritten and becomes a spare, which at once takes any vacant slot. All are rebuilt in one
  // pass. add(), replace() and add_parity() return the members' UUIDs, and their caller must have
  // made sure that the devices may be overwritten.
  virtual Task<std::vector<Uuid>> add(std::vector<DeviceMetadata> devices) = 0;
  // For a device that nobody has asked for. Takes it only if it is a spare that was missing, or a
  // member that is unchanged since it left, and that no admin has failed. Returns whether it did.
  virtual Task<bool> take_back(DeviceMetadata device) = 0;

  // Changes the name on the members. Messages have the old one until the next start.
  virtual Task<> rename(std::string name) = 0;

  // Rebuilds the member's slot onto `device`. The member serves until that is done.
  virtual Task<Uuid> replace(Uuid member, DeviceMetadata device) = 0;
  virtual Task<Uuid> add_parity(DeviceMetadata device) = 0;

  // Starts the task `grow`, or with a layout `reshape`. The devices become data members; with no
  // device and no layout, the members' full size is used. forecast() is refused just as reshape()
  // would be, and changes nothing. The volume takes its new size when the task ends.
  virtual ReshapeForecast forecast(const std::vector<DiskInfo>& devices,
                                   std::optional<Layout> layout) const = 0;
  virtual Task<std::vector<Uuid>> reshape(std::vector<DeviceMetadata> devices,
                                          std::optional<Layout> layout) = 0;

  // Gives the array a new table of checksums on `device`; or, without one, on the members, unless
  // it has a table that works. The task `checksum` then fills it. The caller must have made sure
  // that `device` is large enough, and may be overwritten.
  virtual Task<> turn_on_checksums(std::shared_ptr<Disk> device) = 0;
  virtual Task<> turn_off_checksums() = 0;

  // Starts a scrub from the beginning, after any rebuild or resync. Refused while a scrub runs.
  // After a restart, a trust_data or trust_parity scrub continues as an ordinary healing scrub.
  virtual Task<> scrub(RepairMode mode) = 0;
  // A pause and a rate limit last until the array is stopped. A pause also ends with cancel_task().
  // A pause made during a reshape, a scrub, checksumming or initialization holds up only that.
  virtual void pause_tasks(bool paused) = 0;
  virtual void limit_tasks(uint64_t bytes_per_second) = 0;
  // Ends a scrub, or drops the members that are being rebuilt. No other task can be cancelled.
  virtual Task<> cancel_task() = 0;
};

}  // namespace gfraid
