#include "http/certificate.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/file.h"
#include "base/log.h"

namespace profd {
namespace {

Error TlsFileError(const std::string& problem) {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return {Code::kInvalidArgument, fmt::format("{} ({})", problem, reason ? reason : "no reason")};
}

Result<RotatingCertificate::Context> MakeContext(const HttpConfig::Tls& files) {
  RotatingCertificate::Context context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  if (!context) return TlsFileError("cannot set up TLS");
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  // The default would prompt on the terminal for an encrypted key's passphrase.
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return -1; });
  if (SSL_CTX_use_certificate_chain_file(context.get(), files.cert.c_str()) != 1) {
    return TlsFileError(fmt::format("http.tls.cert: {} is not a PEM certificate", files.cert));
  }
  if (SSL_CTX_use_PrivateKey_file(context.get(), files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    return TlsFileError(fmt::format("http.tls.key: {} is not the unencrypted PEM key of {}",
                                    files.key, files.cert));
  }
  return context;
}

}  // namespace

Result<std::unique_ptr<RotatingCertificate>> RotatingCertificate::Load(
    const HttpConfig::Tls& files) {
  std::unique_ptr<RotatingCertificate> certificate(new RotatingCertificate(files));
  PROFD_TRY(certificate->Refresh());
  return certificate;
}

RotatingCertificate::Context RotatingCertificate::Current() {
  const std::lock_guard lock(mutex_);
  const Status status = Refresh();
  const std::string error = status.ok() ? "" : status.error().message;
  if (!error.empty() && error != last_error_) {
    Log(LogLevel::kWarning, "{}; still serving the earlier certificate", error);
  }
  last_error_ = error;
  return context_;
}

Status RotatingCertificate::Refresh() {
  const Result<std::string> cert = ReadFile(files_.cert, kMiB);
  if (!cert.ok()) return cert.error().Within("http.tls.cert");
  const Result<std::string> key = ReadFile(files_.key, kMiB);
  if (!key.ok()) return key.error().Within("http.tls.key");
  if (context_ && *cert + *key == content_) return {};
  PROFD_ASSIGN(context_, MakeContext(files_));
  if (!content_.empty()) Log(LogLevel::kInfo, "serving a new certificate from {}", files_.cert);
  content_ = *cert + *key;
  return {};
}

}  // namespace profd
