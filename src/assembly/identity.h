// Which bytes a path leads to, whatever it is called.
#pragma once

#include <span>
#include <string>

namespace gfraid {

// Sees through links of both kinds, device nodes, partitions and loop devices. False if either
// path leads nowhere, or to a file system that hangs.
bool share_storage(const std::string& a, const std::string& b);
// Whether they begin at the same byte, and so are two names for one member.
bool is_same_device(const std::string& a, const std::string& b);

// Throws Error if any two share storage.
void require_distinct(std::span<const std::string> paths);

// Without "." and "..". Links are kept unless that would change where it leads.
std::string absolute_path(const std::string& path);
// The absolute name that is likeliest to lead to the same device after a reboot.
std::string stable_path(const std::string& path);

}  // namespace gfraid
