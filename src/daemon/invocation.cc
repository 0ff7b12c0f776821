#include "daemon/invocation.h"

namespace gfraid {

std::vector<std::string> Invocation::words(const std::string& program,
                                           const std::string& role) const {
  std::vector<std::string> words = {program, name};
  if (!backend.empty()) words.push_back("--backend=" + backend);
  if (!frontend.empty()) words.push_back("--frontend=" + frontend);
  if (read_only) words.emplace_back("--read-only");
  if (force) words.emplace_back("--force");
  words.push_back(role);
  return words;
}

Config Invocation::override(Config config) const {
  if (!backend.empty()) config.engine.backend = parse_backend(backend);
  if (!frontend.empty()) config.frontend = parse_frontend(frontend);
  if (!backend.empty()) config.values["backend"] = backend;
  if (!frontend.empty()) config.values["frontend"] = frontend;
  config.engine.array.read_only = read_only;
  return config;
}

}  // namespace gfraid
