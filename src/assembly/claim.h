// The one gate through which a device passes before it is overwritten.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "assembly/access.h"
#include "assembly/examine.h"
#include "assembly/second_path.h"

namespace gfraid {

// What a device holds, if that is anything with a signature. Throws Error if it cannot be read
// within `limit`.
std::optional<std::string> contents_of(const DeviceMetadata& device,
                                       Duration limit = kDefaultIoDeadline);
// Why a spare or a former member seems to have been put to another use, if it does. A new partition
// table or file system may well leave its labels, and even its md superblock, intact.
std::optional<std::string> sign_of_reuse(const DeviceMetadata& member, Duration limit);

// Exclusive hold of devices that may be overwritten.
class Claim {
 public:
  // Writes nothing. Throws Error if a device is named twice, cannot be opened or is in use, under
  // any name; or, unless `force`, if it holds anything but a member of `own_array`.
  Claim(std::span<const std::string> paths, bool force, const LiveMemberLookup& live_members,
        std::optional<Uuid> own_array = {}, const OpenPatience& patience = {});

  const std::vector<DeviceMetadata>& devices() const { return devices_; }

  // Erases the signatures of what the devices held, and hands them over. Throws Error, with nothing
  // changed, if two of them turn out to be one disk.
  std::vector<DeviceMetadata> take();

 private:
  void find_occupied(bool force, std::optional<Uuid> own_array);

  Duration limit_;
  std::vector<DeviceMetadata> devices_;
  std::vector<size_t> occupied_;
};

// The path as a config will store it. Throws Error if a config could not hold it.
std::string member_path(const std::string& typed);
std::vector<std::string> member_paths(std::span<const std::string> typed);

}  // namespace gfraid
