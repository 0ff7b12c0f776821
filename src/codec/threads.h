#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <thread>

namespace gfraid::codec {

// A thread that takes none of the process's signals, and neither do those that CUDA starts from it.
std::thread start_thread(const char* name, std::function<void()> body);

// Runs `call` on a thread of its own, and passes on its exception. Past the deadline, throws
// std::runtime_error and leaves the thread behind: so `call` must own all that it uses.
void call_with_deadline(const std::string& what, std::chrono::milliseconds deadline,
                        std::function<void()> call);

}  // namespace gfraid::codec
