// The name of an array's block device: a link such as /dev/gfraid/NAME.
//
// The daemon makes the link itself, but systemd sees only links that udev knows. So beside it lies
// a claim, a file named after the kernel's device, from which the udev rule learns the array's
// name and the daemon's process id. A claim whose process is gone is void.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "base/file_descriptor.h"

namespace gfraid {

class DeviceLink {
 public:
  // Reserves the name, and removes what a killed daemon left under it. Throws Error if a running
  // daemon has it. With the keep's device, it goes on with the link that that has.
  DeviceLink(std::filesystem::path directory, std::string name);
  DeviceLink(const DeviceLink&) = delete;
  ~DeviceLink();

  // The kernel's name for the device that an earlier worker has left. Else empty.
  const std::string& inherited_name() const { return inherited_name_; }
  // From now on, destruction leaves the link to the next worker, or no longer does.
  void leave_to_heir(bool leaves) { is_left_to_heir_ = leaves; }
  const FileDescriptor& lock() const { return lock_; }

  // The same for every daemon that has had this link, and for no other.
  uint64_t identity() const;

  // Writes the claim for a device such as "ublkb0". Call it before the device goes live, which is
  // when udev reads the claim.
  void claim(const std::string& kernel_name);
  // Makes the link to the claimed device.
  void publish();
  void withdraw();

  // Whether the claimed device, or a partition of it, is mounted or otherwise held exclusively.
  bool device_in_use() const;

  uint64_t device_bytes() const;

 private:
  std::filesystem::path link_path() const { return directory_ / name_; }
  FileDescriptor reserve_name() const;
  std::string claim_heading() const;

  std::filesystem::path directory_;
  std::string name_;
  std::string inherited_name_;
  bool is_left_to_heir_;
  FileDescriptor lock_;
  std::filesystem::path device_;
};

}  // namespace gfraid
