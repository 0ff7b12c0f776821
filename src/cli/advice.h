#pragma once

#include <vector>

#include "daemon/report.h"

namespace gfraid::cli {

// What is wrong and what to type next, most urgent first. Doing as it says leads from every state
// back to healthy. It peeks at the devices of members that were away, to see if they are back.
std::vector<Advice> advise(const Report& report);

}  // namespace gfraid::cli
