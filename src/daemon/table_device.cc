#include "daemon/table_device.h"

#include <filesystem>

#include "base/files.h"
#include "base/log.h"

namespace gfraid {
namespace {

// A partition table or a file system may well leave the header intact.
bool holds_table_of(const DeviceMetadata& device, const Uuid& array_uuid, Duration limit) {
  return device.table_of == array_uuid && !sign_of_reuse(device, limit);
}

// Most files have no signature, whatever they hold. But one of just the table's size was made for
// it.
bool is_spare_file(const DeviceMetadata& device, uint64_t table_bytes) {
  const DiskInfo& info = device.disk->info();
  return info.grows && (device.begins_blank || info.size_bytes == table_bytes);
}

}  // namespace

void open_table_device(Assembly& assembly, const std::string& path, FileDisk::Access access,
                       const OpenPatience& patience) {
  std::vector<std::string> problems;
  std::vector<DeviceMetadata> found;
  if (!path.empty()) {
    found = open_available({&path, 1}, access, problems, patience, IfBusy::leave_out);
  }
  for (const DeviceMetadata& device : found) {
    const Label& label = assembly.label;
    if (holds_table_of(device, label.array_uuid, patience.limit) ||
        (is_spare_file(device, label.sums.share_bytes(label.size_bytes())) &&
         !contents_of(device, patience.limit))) {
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
  const bool is_own = holds_table_of(open_all({&path, 1}, FileDisk::Access::peek).front(),
                                     array_uuid, kDefaultIoDeadline);

  Claim claimed = claim(force || is_own);
  const DeviceMetadata& device = claimed.devices().front();
  const uint64_t size = device.disk->info().size_bytes;
  if (size < bytes) {
    throw Error(
        "{} is too small, at {} bytes; the checksums need {}. Name a new file, or a larger "
        "device",
        path, size, bytes);
  }
  if (!force && !is_own && device.disk->info().grows && !is_spare_file(device, bytes)) {
    throw Error(
        "{} holds data; nothing was written; name a new file, or to destroy that, add --force",
        path);
  }
  return claimed.take().front().disk;
}

}  // namespace gfraid
