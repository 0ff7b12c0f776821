#pragma once

#include <filesystem>
#include <memory>

#include "frontend/nbd/stream.h"

namespace gfraid::nbd {

// TLS, and with it the proof of who a client is. Any reactor may use it.
class Encryption {
 public:
  virtual ~Encryption() = default;

  // Shakes hands with the client by `deadline`, and then carries bytes both ways until the server
  // hangs up. The server is at the other end of `plain`, and hears nothing of a client that has no
  // valid key.
  virtual Task<> relay(Stream& client, Stream& plain, Instant deadline) const = 0;
};

// Either path may be empty. The folder has ca-cert.pem, server-cert.pem, server-key.pem, and
// perhaps ca-crl.pem; the file has a line NAME:HEX for each key. Null if both are empty. Throws
// Error.
//
// It is in a library of its own, gfraid_tls, so that only gfraidd has to load GnuTLS.
std::shared_ptr<const Encryption> load_tls(const std::filesystem::path& certificates,
                                           const std::filesystem::path& key_file);

}  // namespace gfraid::nbd
