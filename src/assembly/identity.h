// Tells which storage a path leads to, whatever its name.
#pragma once

#include <span>
#include <string>

namespace gfraid {

// Sees through hard and symbolic links, device nodes, partitions and loop devices. False if either
// path leads nowhere, or to a file system that hangs.
bool share_storage(const std::string& a, const std::string& b);
// Whether both paths begin at the same byte of storage, and so are two names for one member.
bool is_same_device(const std::string& a, const std::string& b);
// Whether a file at `path` would lie in a file system on that block device, or on a part of it.
bool would_lie_on(const std::string& path, const std::string& device);

// Throws Error if any two share storage.
void require_distinct(std::span<const std::string> paths);

// Removes "." and "..". Keeps symbolic links, unless that would change where the path leads.
std::string absolute_path(const std::string& path);
// The absolute name that is likeliest to lead to the same device after a reboot.
std::string stable_path(const std::string& path);

}  // namespace gfraid
