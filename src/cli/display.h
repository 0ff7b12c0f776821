// Reports, as people read them.
#pragma once

#include <string>

#include "base/exit_code.h"
#include "daemon/report.h"

namespace gfraid::cli {

void show_status(const Report& report);
void show_scrub(const Report& report);
// Shows the lost ranges, and the report's advice.
void show_outlook(const Report& report);

// "on the members, in 2 copies; all used space is covered"
std::string describe_clients(const Report& report);
std::string describe_checksums(const Report& report);
// "rebuild 42.0%, 1.2 GiB of 3 GiB on each member, 180 MiB/s, 10 s left"
std::string describe(const TaskReport& task);
// "4 GiB, 8+3, 64 KiB chunks"
std::string describe(const Geometry& geometry);

ExitCode exit_code_of(const Report& report);

}  // namespace gfraid::cli
