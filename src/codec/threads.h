#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <thread>

namespace gfraid::codec {

// Starts a thread with asynchronous signals blocked. Threads that CUDA starts from it inherit that.
std::thread start_thread(const char* name, std::function<void()> body);

// Runs `call` on a thread of its own, and passes on its exception. Past the deadline, throws
// std::runtime_error and detaches the thread, so `call` must own all that it uses.
void call_with_deadline(const std::string& what, std::chrono::milliseconds deadline,
                        std::function<void()> call);

}  // namespace gfraid::codec
