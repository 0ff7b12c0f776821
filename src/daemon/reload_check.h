// Before a worker gives way, the gfraidd that is installed must run, and say that it can take over
// with the present config.
#pragma once

#include "base/exit_code.h"
#include "daemon/invocation.h"

namespace gfraid {

inline constexpr const char* kCheckReloadOption = "--check-reload";

// The worker's side. Throws Error with the reason if the answer is no.
void check_installed_program(const Invocation& invocation, const std::string& path);

// The other side, which prints its answer.
ExitCode answer_reload_check(const Invocation& invocation);

}  // namespace gfraid
