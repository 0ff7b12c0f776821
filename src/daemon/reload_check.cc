#include "daemon/reload_check.h"

#include "base/process.h"
#include "daemon/config_file.h"
#include "daemon/socket.h"
#include "daemon/supervision.h"
#include "frontend/nbd/encryption.h"

namespace gfraid {
namespace {

constexpr std::chrono::seconds kPatience{60};

// What this cannot foresee makes the new worker fail, and the supervisor then goes back.
void require_fit(const Config& config, const Report& running) {
  if (config.array_uuid.to_string() != running.uuid) {
    throw Error("its config now names another array");
  }
  const Geometry geometry{.data_members = running.data_members,
                          .parity_members = running.parity_members,
                          .chunk_bytes = running.chunk_bytes};
  MemoryPlan::make(geometry, config.engine.cache_bytes, 1);
  if (config.engine.backend == Backend::gpu && running.backend != "gpu") {
    const BufferPool pool(kMaxSliceWidthBytes, 1);
    open_codec({.backend = Backend::gpu, .gpu = config.engine.gpu, .memory = pool.memory()});
  }
}

}  // namespace

void check_installed_program(const Invocation& invocation, const std::string& path) {
  const Answer answer = ask_program(invocation.words(path, kCheckReloadOption), kPatience);
  if (!answer.succeeded && !answer.text.empty()) throw Error("{}", answer.text);
  if (!answer.succeeded || answer.text != kept::kKeepVersion) {
    throw Error(
        "{} cannot take over from the gfraidd that runs. Reinstall it; or, for a version that "
        "differs too much, unmount, and stop and start the array",
        path);
  }
}

ExitCode answer_reload_check(const Invocation& invocation) try {
  log::set_level(log::Level::off);
  const Directories directories = Directories::from_environment();
  const Config config = invocation.override(ConfigFile(directories, invocation.name).load());
  const std::optional<Reply> reply =
      ask(directories.control_socket(invocation.name), {.command = "status"}, kPatience);
  if (!reply || !reply->report) throw Error("its daemon does not answer");
  require_fit(config, *reply->report);
  nbd::load_tls(config.nbd_tls_certificates, config.nbd_tls_psk_file);
  fmt::print("{}\n", kept::kKeepVersion);
  return kExitDone;
} catch (const std::runtime_error& error) {
  fmt::print("{}\n", error.what());
  return kExitFailed;
}

}  // namespace gfraid
