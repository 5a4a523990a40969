#include "daemon/serve/tls/credentials.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <ctime>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/sha256.h"

namespace profd {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

Error FileError(const std::string& key, const std::string& path, std::string_view expected) {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return {Code::kInvalidArgument, fmt::format("{}: {} is not {} ({})", key, path, expected,
                                              reason != nullptr ? reason : "no reason")};
}

Result<std::string> DigestOf(const TlsFiles& files) {
  Sha256 digest;
  for (const auto& [key, path] : {std::pair{".cert", &files.cert}, std::pair{".key", &files.key},
                                  std::pair{".client_ca", &files.client_ca}}) {
    if (path == &files.client_ca && !files.grpc) continue;
    const Result<std::string> content = ReadFile(*path, kMiB);
    if (!content.ok()) return content.error().Within(files.section + key);
    digest.Add(*content);
  }
  return digest.Finish();
}

int SelectHttp2(SSL* /*ssl*/, const unsigned char** chosen, unsigned char* chosen_size,
                const unsigned char* offered, unsigned offered_size, void* /*argument*/) {
  static constexpr unsigned char kHttp2[] = {2, 'h', '2'};
  return SSL_select_next_proto(const_cast<unsigned char**>(chosen), chosen_size, kHttp2,
                               sizeof kHttp2, offered, offered_size) == OPENSSL_NPN_NEGOTIATED
             ? SSL_TLSEXT_ERR_OK
             : SSL_TLSEXT_ERR_ALERT_FATAL;
}

Result<std::shared_ptr<SSL_CTX>> MakeContext(const TlsFiles& files) {
  ERR_clear_error();
  std::shared_ptr<SSL_CTX> owner(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX* context = owner.get();
  if (context == nullptr) return Error{Code::kInternal, "cannot set up TLS"};
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20");
  // A resumed session would skip the check of the client's certificate.
  SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  // The default would prompt on the terminal for an encrypted key's passphrase.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });

  if (SSL_CTX_use_certificate_chain_file(context, files.cert.c_str()) != 1) {
    return FileError(files.section + ".cert", files.cert, "a PEM certificate");
  }
  if (SSL_CTX_use_PrivateKey_file(context, files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return FileError(files.section + ".key", files.key, "the unencrypted PEM key of " + files.cert);
  }
  if (!files.grpc) return owner;

  SSL_CTX_set_alpn_select_cb(context, SelectHttp2, nullptr);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  // An intermediate CA in client_ca is trusted without its root, and so without its siblings.
  X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_PARTIAL_CHAIN);
  if (SSL_CTX_load_verify_locations(context, files.client_ca.c_str(), nullptr) != 1) {
    return FileError(files.section + ".client_ca", files.client_ca, "a file of PEM certificates");
  }
  return owner;
}

Nanos ExpiryOf(const X509* certificate) {
  std::tm parts{};
  ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &parts);
  // "Never" is written as the year 9999, which nanoseconds cannot hold.
  return std::min<Nanos>(timegm(&parts), kNever / kSecond) * kSecond;
}

void AddName(const ASN1_STRING* name, std::vector<std::string>& names) {
  unsigned char* text = nullptr;
  const int size = ASN1_STRING_to_UTF8(&text, name);
  if (size > 0) names.emplace_back(reinterpret_cast<const char*>(text), size);
  OPENSSL_free(text);
}

}  // namespace

struct ClientCertificate::Chain {
  Owned<X509> leaf;
  Owned<STACK_OF(X509)> intermediates;
};

ClientCertificate::ClientCertificate(SSL* established)
    : chain_(new Chain{{SSL_get1_peer_certificate(established), X509_free},
                       {X509_chain_up_ref(SSL_get_peer_cert_chain(established)),
                        [](STACK_OF(X509) * chain) { sk_X509_pop_free(chain, X509_free); }}}) {}

std::vector<std::string> ClientCertificate::names() const {
  std::vector<std::string> names;
  const X509_NAME* subject = X509_get_subject_name(chain_->leaf.get());
  for (int i = -1; (i = X509_NAME_get_index_by_NID(subject, NID_commonName, i)) >= 0;) {
    AddName(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, i)), names);
  }
  const Owned<GENERAL_NAMES> alternatives(
      static_cast<GENERAL_NAMES*>(
          X509_get_ext_d2i(chain_->leaf.get(), NID_subject_alt_name, nullptr, nullptr)),
      GENERAL_NAMES_free);
  for (int i = 0; i < sk_GENERAL_NAME_num(alternatives.get()); ++i) {
    const GENERAL_NAME* name = sk_GENERAL_NAME_value(alternatives.get(), i);
    if (name->type == GEN_DNS || name->type == GEN_URI || name->type == GEN_EMAIL) {
      AddName(name->d.ia5, names);
    }
  }
  return names;
}

Status ClientCertificate::Verify(SSL_CTX* context) const {
  if (context == nullptr) return Error{Code::kPermissionDenied, "remote access was turned off"};
  const Owned<X509_STORE_CTX> check(X509_STORE_CTX_new(), X509_STORE_CTX_free);
  if (!check || X509_STORE_CTX_init(check.get(), SSL_CTX_get_cert_store(context),
                                    chain_->leaf.get(), chain_->intermediates.get()) != 1) {
    return Error{Code::kInternal, "cannot check the client's certificate"};
  }
  X509_STORE_CTX_set_default(check.get(), "ssl_client");
  if (X509_verify_cert(check.get()) == 1) return {};
  ERR_clear_error();
  return Error{Code::kPermissionDenied,
               fmt::format("the client's certificate is no longer accepted ({}); connect again "
                           "with a current one",
                           X509_verify_cert_error_string(X509_STORE_CTX_get_error(check.get())))};
}

Status TlsCredentials::Check(const TlsFiles& files) {
  PROFD_TRY(DigestOf(files));
  PROFD_TRY(MakeContext(files));
  return {};
}

void TlsCredentials::Follow(const TlsFiles& files) {
  const std::lock_guard lock(mutex_);
  files_ = files;
  if (!files.cert.empty()) return;
  digest_.clear();
  current_ = {};
}

TlsCredentials::Current TlsCredentials::Get() {
  const std::lock_guard lock(mutex_);
  const Status status = files_.cert.empty() ? Status() : Refresh();
  const std::string problem =
      status.ok() ? "" : status.error().message + "; the earlier files are still in use";
  if (!problem.empty() && problem != current_.problem) LogLine(LogLevel::kWarning, problem);
  current_.problem = problem;
  return current_;
}

Status TlsCredentials::Refresh() {
  PROFD_ASSIGN(std::string digest, DigestOf(files_));
  if (digest == digest_) return {};
  PROFD_ASSIGN(current_.context, MakeContext(files_));
  current_.expires_wall = ExpiryOf(SSL_CTX_get0_certificate(current_.context.get()));
  digest_ = std::move(digest);
  Log(LogLevel::kInfo, "loaded {}, which expires at {}{}", files_.cert,
      FormatWallTime(current_.expires_wall), files_.grpc ? ", and " + files_.client_ca : "");
  return {};
}

}  // namespace profd
