// modelled-disks: files that answer as late as disks would. See docs/modelled-disks.md.
#include <CLI/CLI.hpp>
#include <cstdio>

#include "base/error.h"
#include "base/exit_code.h"
#include "base/text.h"
#include "file_system.h"

namespace gfraid::modelled {
namespace {

DiskSpec parse_disk(const std::string& text) {
  const size_t colon = text.find(':');
  const std::string profile = text.substr(0, colon);
  if (colon != std::string::npos && (profile == "hdd" || profile == "ssd")) {
    const auto size_bytes = static_cast<int64_t>(parse_size(text.substr(colon + 1)));
    if (size_bytes > 0) return {profile == "hdd" ? Profile::hdd : Profile::ssd, size_bytes};
  }
  throw CLI::ValidationError(text + " is not hdd:SIZE or ssd:SIZE");
}

int run(int argc, char** argv) {
  CLI::App app("Mounts files that answer as late as disks would", "modelled-disks");
  RigOptions options;
  std::string folder;
  const auto set_disks = [&options](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) options.disks.push_back(parse_disk(text));
  };
  app.add_option("folder", folder, "Gets the files 0, 1, ... and control")
      ->required()
      ->check(CLI::ExistingDirectory);
  app.add_option_function<std::vector<std::string>>("disks", set_disks, "hdd:SIZE or ssd:SIZE")
      ->required();
  app.add_option("--clock", options.clock_file, "A new file, to share the clock with a guest");
  app.add_option("--trace", options.trace_file, "A file that gets a line for each request");
  app.add_flag("--no-fua", options.lacks_fua, "Take a FUA write as a write and then a flush");
  app.add_flag("--no-discard", options.lacks_discard, "Refuse to punch holes or to zero a range");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kExitDone : kExitUsage;
  }

  Rig rig(options);
  serve_file_system(rig, folder);
  return kExitDone;
}

}  // namespace
}  // namespace gfraid::modelled

int main(int argc, char** argv) {
  try {
    return gfraid::modelled::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "modelled-disks: %s\n", gfraid::printable(error.what()).c_str());
    return gfraid::kExitFailed;
  }
}
