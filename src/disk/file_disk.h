#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "base/error.h"
#include "base/stand_in.h"
#include "disk/disk.h"
#include "disk/open_device.h"
#include "disk/refusal.h"

namespace gfraid {

// A block device or regular file, driven by the calling Reactor's io_uring. It bypasses the page
// cache where the file system allows. Of its methods, only open() waits for a device that hangs.
class FileDisk final : public Disk {
 public:
  using Access = OpenDevice::Access;

  static constexpr std::chrono::milliseconds kUsualPatience{1000};

  // Writes nothing. Throws Error if the path is of another kind, in use or cannot be opened. A
  // killed process has a device in use until its last I/O there has ended, so that is given
  // `patience`.
  static std::shared_ptr<FileDisk> open(const std::string& path, Access access,
                                        std::chrono::milliseconds patience = kUsualPatience);

  FileDisk(std::shared_ptr<OpenDevice> device, DiskInfo info);
  FileDisk(FileDescriptor fd, DiskInfo info)
      : FileDisk(std::make_shared<OpenDevice>(std::move(fd)), std::move(info)) {}
  ~FileDisk() override;

  const DiskInfo& info() const override { return info_; }
  void submit(DiskRequest& request) override;
  Presence presence() const override;
  uint64_t measure() const override;

  int fd() const { return device_->fd(); }
  int claim_fd() const { return device_->claim_fd(); }

 private:
  std::optional<uint64_t> size_unless_gone() const;

  std::shared_ptr<OpenDevice> device_;  // A discard that hangs may outlive this object.
  DiskInfo info_;
  bool may_block_submitter_;
  ExitHazard hazard_;
};

}  // namespace gfraid
