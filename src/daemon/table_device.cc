#include "daemon/table_device.h"

#include <filesystem>

#include "base/files.h"
#include "base/log.h"

namespace gfraid {

void open_table_device(Assembly& assembly, const std::string& path, FileDisk::Access access,
                       const OpenPatience& patience) {
  std::vector<std::string> problems;
  std::vector<DeviceMetadata> found;
  if (!path.empty()) {
    found = open_available({&path, 1}, access, problems, patience, IfBusy::leave_out);
  }
  for (const DeviceMetadata& device : found) {
    const bool is_blank_file = device.disk->info().grows && !contents_of(device, patience.limit);
    if (device.table_of == assembly.label.array_uuid || is_blank_file) {
      assembly.table_device = device.disk;
    } else {
      problems.push_back(path + " holds something else");
    }
  }
  for (const std::string& problem : problems) {
    log::warning("{}: going on without its checksums: {}", assembly.label.name, problem);
  }
}

std::shared_ptr<Disk> claim_table_device(const std::string& path, const Uuid& array_uuid,
                                         uint64_t bytes, bool force,
                                         const std::function<Claim(bool force)>& claim) {
  namespace fs = std::filesystem;
  // A misspelt device must not become a file in memory.
  if (!fs::exists(path) && (!path.starts_with("/dev/") || path.starts_with("/dev/shm/"))) {
    write_file_durably(path, "", 0600, IfExists::refuse);
  }
  if (fs::is_regular_file(path) && fs::is_empty(path)) fs::resize_file(path, bytes);
  force |= open_all({&path, 1}, FileDisk::Access::peek).front().table_of == array_uuid;

  Claim claimed = claim(force);
  const uint64_t size = claimed.devices().front().disk->info().size_bytes;
  if (size < bytes) {
    throw Error(
        "{} is too small, at {} bytes; the checksums need {}. Name a new file, or a larger "
        "device",
        path, size, bytes);
  }
  return claimed.take().front().disk;
}

}  // namespace gfraid
