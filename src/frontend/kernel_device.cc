#include "frontend/kernel_device.h"

#include <fcntl.h>

#include <fstream>

#include "base/process.h"

namespace gfraid {

// It gets no stream of ours, since whoever reads our output would wait for it.
Channel start_keeper(std::vector<std::string> arguments, std::vector<int> files) {
  auto [own_end, its_end] = Channel::make_pair();
  files.insert(files.begin(), its_end.end().get());
  const FileDescriptor nothing(open("/dev/null", O_WRONLY | O_CLOEXEC));
  const ChildProcess keeper({.arguments = std::move(arguments),
                             .output_fd = nothing.get(),
                             .error_fd = nothing.get(),
                             .own_session = true,
                             .program = "/proc/self/exe",
                             .passed_fds = std::move(files)});
  return std::move(own_end);
}

void tune_queue(std::string_view kernel_name, std::string_view attribute, std::string_view value) {
  std::ofstream(fmt::format("/sys/block/{}/queue/{}", kernel_name, attribute)) << value;
}

}  // namespace gfraid
