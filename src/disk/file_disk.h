#pragma once

#include <memory>
#include <string>

#include "base/error.h"
#include "base/file_descriptor.h"
#include "base/stand_in.h"
#include "disk/disk.h"

namespace gfraid {

// Someone else holds the device.
class DiskBusy : public Error {
  using Error::Error;
};

// A block device or regular file, driven by the calling Reactor's io_uring. It bypasses the page
// cache where the file system allows. Of its methods, only open() waits for a device that hangs.
class FileDisk final : public Disk {
 public:
  enum class Access {
    peek,        // Reads, whoever else is using it.
    read_only,   // Reads, and keeps writers out.
    read_write,  // Keeps everyone else out.
  };

  // Writes nothing. Throws Error if the path is of another kind, in use or cannot be opened.
  static std::shared_ptr<FileDisk> open(const std::string& path, Access access);

  FileDisk(FileDescriptor fd, DiskInfo info);
  ~FileDisk() override;

  const DiskInfo& info() const override { return info_; }
  void submit(DiskRequest& request) override;
  Presence presence() const override;

  int fd() const { return fd_->get(); }

 private:
  std::shared_ptr<FileDescriptor> fd_;  // A discard that hangs may outlive this object.
  DiskInfo info_;
  bool may_block_submitter_;
  ExitHazard hazard_;
};

}  // namespace gfraid
