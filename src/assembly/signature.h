// File systems, partition tables and the like, as libblkid recognises them.
#pragma once

#include <optional>
#include <string>

namespace gfraid {

// What the open device holds: "ext4 \"backups\"", "a gpt partition table". Throws Error, which
// names `path`, if it cannot be read. `ignored_type` is one of libblkid's names.
std::optional<std::string> find_signature(int fd, const std::string& path,
                                          const std::string& ignored_type = "");

// Erases every signature, so that nothing takes the device for what it was. Throws Error.
void wipe_signatures(int fd, const std::string& path);
// Then has the kernel forget the partitions, if this is a disk that had any.
void forget_partitions(int claim_fd);

}  // namespace gfraid
