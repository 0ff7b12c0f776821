// Why a device cannot be used, and what would help.
#pragma once

#include <sys/stat.h>

#include <string>

#include "base/error.h"

namespace gfraid {

// Someone else holds the device.
class DiskBusy : public Error {
  using Error::Error;
};

// Throws DiskBusy for EBUSY, and else Error.
[[noreturn]] void refuse_to_open(const std::string& path, Errno error);

// Throws Error unless it is a file or a block device, and, with `writes`, one that takes any write.
void require_usable_kind(const std::string& path, const struct stat& status, bool writes);

}  // namespace gfraid
