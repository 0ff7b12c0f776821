#include <gnutls/gnutls.h>
#include <gnutls/x509.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <sstream>

#include "base/files.h"
#include "base/log.h"
#include "base/signal.h"
#include "frontend/nbd/encryption.h"

namespace gfraid::nbd {
namespace {

constexpr size_t kMaxKeyFileBytes = kMiB;
constexpr size_t kLeastKeyBytes = 16;
constexpr const char* kPriorities = "+ECDHE-PSK:+DHE-PSK:-VERS-TLS1.0:-VERS-TLS1.1";

using Keys = std::map<std::string, std::vector<unsigned char>, std::less<>>;

template <class Pointer>
using Owned = std::unique_ptr<std::remove_pointer_t<Pointer>, void (*)(Pointer)>;

void require_success(int result, const std::string& what) {
  if (result < 0) throw Error("cannot use {} for TLS: {}", what, gnutls_strerror(result));
}

Keys read_keys(const std::filesystem::path& path) {
  Keys keys;
  std::string text = read_file(path, kMaxKeyFileBytes);
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  std::istringstream lines(text);
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    line.erase(line.find_last_not_of(" \t\r") + 1);
    if (line.empty()) continue;
    const size_t colon = line.rfind(':');
    std::string hex = line.substr(colon + 1);
    const gnutls_datum_t digits{reinterpret_cast<unsigned char*>(hex.data()),
                                static_cast<unsigned>(hex.size())};
    std::vector<unsigned char> key(hex.size() / 2);
    size_t size = key.size();
    if (colon == std::string::npos || size < kLeastKeyBytes ||
        gnutls_hex_decode(&digits, key.data(), &size) < 0) {
      throw Error("{}:{}: write each key as NAME:HEX, with at least {} digits, as psktool does",
                  path.string(), number, 2 * kLeastKeyBytes);
    }
    keys[line.substr(0, colon)] = key;
  }
  if (keys.empty())
    throw Error("{0} has no key; make one with: psktool -u NAME -p {0}", path.string());
  return keys;
}

// One client's TLS. GnuTLS takes what has arrived from the stream's buffer, and leaves what is to
// be sent in `outgoing_`, so it never waits.
class Tunnel {
 public:
  Tunnel(gnutls_session_t session, Stream& client, Stream& plain)
      : session_(session), client_(client), plain_(plain) {
    gnutls_transport_set_ptr(session, this);
    gnutls_transport_set_pull_function(session, pull);
    gnutls_transport_set_push_function(session, push);
    gnutls_handshake_set_timeout(session, 0);
  }

  Task<> run(Instant deadline) {
    const bool is_accepted = co_await shake_hands(deadline);
    if (!is_accepted) co_return;
    TaskGroup receiving;
    receiving.spawn(decrypt());
    co_await encrypt();
    plain_.hang_up();
    client_.hang_up();
    co_await receiving.join();
  }

 private:
  static ssize_t pull(void* tunnel, void* into, size_t size) {
    Tunnel& self = *static_cast<Tunnel*>(tunnel);
    const auto bytes = self.client_.take(std::min(size, self.client_.buffered_bytes()));
    std::memcpy(into, bytes.data(), bytes.size());
    if (bytes.empty()) gnutls_transport_set_errno(self.session_, EAGAIN);
    return bytes.empty() ? -1 : std::ssize(bytes);
  }

  static ssize_t push(void* tunnel, const void* from, size_t size) {
    std::vector<std::byte>& outgoing = static_cast<Tunnel*>(tunnel)->outgoing_;
    const auto* bytes = static_cast<const std::byte*>(from);
    outgoing.insert(outgoing.end(), bytes, bytes + size);
    return static_cast<ssize_t>(size);
  }

  Task<bool> send_outgoing(Instant deadline = Instant::max()) {
    sending_.swap(outgoing_);
    outgoing_.clear();
    return client_.send_all(sending_, deadline);
  }

  Task<bool> shake_hands(Instant deadline) {
    while (true) {
      const int result = gnutls_handshake(session_);
      const bool is_refused = result < 0 && result != GNUTLS_E_AGAIN;
      if (is_refused) {
        log::info("an NBD client is refused: {}", gnutls_strerror(result));
        gnutls_alert_send_appropriate(session_, result);
      }
      bool is_there = co_await send_outgoing(deadline);
      if (is_there && result == GNUTLS_E_AGAIN) is_there = co_await client_.fill(1, deadline);
      if (!is_there || result != GNUTLS_E_AGAIN) co_return is_there && !is_refused;
    }
  }

  Task<> decrypt() {
    std::vector<std::byte> record(gnutls_record_get_max_size(session_));
    for (bool is_open = true; is_open;) {
      const ssize_t size = gnutls_record_recv(session_, record.data(), record.size());
      if (size <= 0 && size != GNUTLS_E_AGAIN) break;
      Task<bool> step = size > 0 ? plain_.send_all(std::span(record).first(size)) : client_.fill(1);
      is_open = co_await step;
    }
    plain_.stop_sending();
  }

  Task<> encrypt() {
    for (bool is_open = co_await plain_.fill(1); is_open;) {
      for (auto bytes = plain_.take(plain_.buffered_bytes()); !bytes.empty();) {
        const ssize_t size = gnutls_record_send(session_, bytes.data(), bytes.size());
        if (size <= 0) co_return;
        bytes = bytes.subspan(size);
      }
      const bool is_sent = co_await send_outgoing();
      if (!is_sent) co_return;
      is_open = co_await plain_.fill(1);
    }
    gnutls_bye(session_, GNUTLS_SHUT_WR);
    co_await send_outgoing(Executor::current().now() + kPatience);
  }

  gnutls_session_t session_;
  Stream& client_;
  Stream& plain_;
  std::vector<std::byte> outgoing_;
  std::vector<std::byte> sending_;
};

class GnuTls final : public Encryption {
 public:
  void load_certificates(const std::filesystem::path& folder) {
    gnutls_certificate_credentials_t made = nullptr;
    require_success(gnutls_certificate_allocate_credentials(&made), "certificates");
    certificates_.reset(made);
    const auto load = [&folder](const char* name, auto use) {
      std::string text = read_file(folder / name, kMaxKeyFileBytes);
      const gnutls_datum_t pem{reinterpret_cast<unsigned char*>(text.data()),
                               static_cast<unsigned>(text.size())};
      require_success(use(&pem), folder / name);
    };
    load("ca-cert.pem", [made](const gnutls_datum_t* pem) {
      const int count = gnutls_certificate_set_x509_trust_mem(made, pem, GNUTLS_X509_FMT_PEM);
      return count == 0 ? GNUTLS_E_NO_CERTIFICATE_FOUND : count;
    });
    load("server-cert.pem", [&](const gnutls_datum_t* certificate) {
      load("server-key.pem", [&](const gnutls_datum_t* key) {
        return gnutls_certificate_set_x509_key_mem(made, certificate, key, GNUTLS_X509_FMT_PEM);
      });
      return 0;
    });
    if (!std::filesystem::exists(folder / "ca-crl.pem")) return;
    load("ca-crl.pem", [made](const gnutls_datum_t* pem) {
      return gnutls_certificate_set_x509_crl_mem(made, pem, GNUTLS_X509_FMT_PEM);
    });
  }

  void load_keys(const std::filesystem::path& file) {
    keys_ = read_keys(file);
    gnutls_psk_server_credentials_t made = nullptr;
    require_success(gnutls_psk_allocate_server_credentials(&made), file);
    shared_keys_.reset(made);
    gnutls_psk_set_server_credentials_function(made, find_key);
  }

  Task<> relay(Stream& client, Stream& plain, Instant deadline) const override {
    gnutls_session_t session = nullptr;
    if (gnutls_init(&session, GNUTLS_SERVER | GNUTLS_NONBLOCK | GNUTLS_NO_TICKETS) < 0) co_return;
    const Owned<gnutls_session_t> owned(session, gnutls_deinit);
    std::string purpose = GNUTLS_KP_TLS_WWW_CLIENT;
    gnutls_typed_vdata_st demand{GNUTLS_DT_KEY_PURPOSE_OID,
                                 reinterpret_cast<unsigned char*>(purpose.data())};
    if (certificates_) {
      gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, certificates_.get());
      gnutls_certificate_server_set_request(session, GNUTLS_CERT_REQUIRE);
      gnutls_session_set_verify_cert2(session, &demand, 1, 0);
    }
    if (shared_keys_) gnutls_credentials_set(session, GNUTLS_CRD_PSK, shared_keys_.get());
    gnutls_session_set_ptr(session, const_cast<Keys*>(&keys_));
    if (gnutls_set_default_priority_append(session, kPriorities, nullptr, 0) < 0) co_return;
    Tunnel tunnel(session, client, plain);
    co_await tunnel.run(deadline);
  }

 private:
  static int find_key(gnutls_session_t session, const char* name, gnutls_datum_t* key) {
    const Keys& keys = *static_cast<const Keys*>(gnutls_session_get_ptr(session));
    const auto found = keys.find(name);
    if (found == keys.end()) return -1;
    key->size = static_cast<unsigned>(found->second.size());
    key->data = static_cast<unsigned char*>(gnutls_malloc(key->size));
    if (key->data == nullptr) return -1;
    std::ranges::copy(found->second, key->data);
    return 0;
  }

  Owned<gnutls_certificate_credentials_t> certificates_{nullptr,
                                                        gnutls_certificate_free_credentials};
  Owned<gnutls_psk_server_credentials_t> shared_keys_{nullptr, gnutls_psk_free_server_credentials};
  Keys keys_;
};

}  // namespace

std::shared_ptr<const Encryption> load_tls(const std::filesystem::path& certificates,
                                           const std::filesystem::path& key_file) {
  if (certificates.empty() && key_file.empty()) return nullptr;
  const auto tls = std::make_shared<GnuTls>();
  if (!certificates.empty()) tls->load_certificates(certificates);
  if (!key_file.empty()) tls->load_keys(key_file);
  return tls;
}

}  // namespace gfraid::nbd
