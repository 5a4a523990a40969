#include "client/target.h"

#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <openssl/pem.h>
#include <sys/un.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "lib/base/file.h"
#include "lib/base/host_port.h"
#include "lib/base/text.h"
#include "lib/base/text_file.h"
#include "lib/base/typed_text.h"
#include "lib/base/units.h"

namespace profd::client {
namespace {

constexpr size_t kMaxInputFileBytes = 4 * kMiB;

std::string OptionOrVariable(const Arguments& arguments, std::string_view option,
                             const char* variable, std::string_view fallback = "") {
  const char* value = std::getenv(variable);
  return arguments.Text(option, value != nullptr && *value != '\0' ? value : fallback);
}

Result<std::string> ReadInputFile(std::string_view option, const std::string& path) {
  const auto bytes =
      path == "-" ? ReadAll(STDIN_FILENO, kMaxInputFileBytes) : ReadFile(path, kMaxInputFileBytes);
  const auto text = bytes.ok() ? DecodeTextFile(*bytes, BadBytes::kReplace) : bytes;
  if (text.ok()) return text;
  return UsageError(fmt::format("{}: {}", option, text.error().message));
}

// Null unless the text holds such an object, with no passphrase.
template <typename T>
std::shared_ptr<T> ReadPem(const std::string& text, T* (*read)(BIO*, T**, pem_password_cb*, void*),
                           void (*release)(T*)) {
  const std::unique_ptr<BIO, int (*)(BIO*)> input(
      BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  return {read(input.get(), nullptr, [](char*, int, int, void*) { return -1; }, nullptr), release};
}

// gRPC would report each of these only as a failed handshake.
Status Examine(TlsIdentity& identity) {
  const auto cert = ReadPem(identity.cert, PEM_read_bio_X509, X509_free);
  const auto key = ReadPem(identity.key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (!cert) return UsageError("--cert: the file holds no PEM certificate");
  if (!key) return UsageError("--key: the file holds no PEM private key without a passphrase");
  if (X509_check_private_key(cert.get(), key.get()) != 1) {
    return UsageError("--key is not the key of the certificate in --cert");
  }
  if (X509_cmp_current_time(X509_get0_notAfter(cert.get())) < 0) {
    identity.likely_fault = "the certificate in --cert has expired; renew it";
  } else if (X509_cmp_current_time(X509_get0_notBefore(cert.get())) > 0) {
    identity.likely_fault = "the certificate in --cert is not valid yet; check the clocks";
  }
  return {};
}

Result<TlsIdentity> LoadIdentity(const Arguments& arguments) {
  const std::string cert = OptionOrVariable(arguments, "--cert", "PROFD_CERT");
  const std::string key = OptionOrVariable(arguments, "--key", "PROFD_KEY");
  const std::string ca = OptionOrVariable(arguments, "--ca", "PROFD_CA");
  if (cert.empty() != key.empty()) return UsageError("--cert and --key go together; give both");
  TlsIdentity identity;
  if (cert.empty()) {
    identity.likely_fault = "TCP needs a client certificate; give --cert, --key and --ca";
  } else {
    PROFD_ASSIGN(identity.cert, ReadInputFile("--cert", cert));
    PROFD_ASSIGN(identity.key, ReadInputFile("--key", key));
    PROFD_TRY(Examine(identity));
  }
  if (!ca.empty()) {
    PROFD_ASSIGN(identity.ca, ReadInputFile("--ca", ca));
    if (!ReadPem(identity.ca, PEM_read_bio_X509, X509_free)) {
      return UsageError("--ca: the file holds no PEM certificate");
    }
  }
  return identity;
}

// Hosts are separated by commas or spaces.
Status AddHosts(std::string list, std::string_view origin, std::vector<std::string>& hosts) {
  std::ranges::replace(list, ',', ' ');
  const std::string normal = NormalizeTyped(list);
  for (const std::string_view word : Split(normal, ' ')) {
    const auto host = ParseHostPort(word);
    if (!host.ok()) return host.error().Within(origin);
    hosts.push_back(host->ToString());
  }
  return {};
}

Status AddHostsFile(const std::string& path, std::vector<std::string>& hosts) {
  PROFD_ASSIGN(const std::string text, ReadInputFile("--hosts-file", path));
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    PROFD_TRY(AddHosts(std::string(line.substr(0, line.find('#'))),
                       fmt::format("{}:{}", path, ++number), hosts));
  }
  return {};
}

Result<std::vector<Target>> LocalTarget(const Arguments& arguments) {
  PROFD_TRY(arguments.Refuse({"--cert", "--key", "--ca"}, "goes with --host or --hosts-file"));
  const std::string path = OptionOrVariable(arguments, "--socket", "PROFD_SOCKET", kDefaultSocket);
  if (path.empty() || path.size() >= sizeof(sockaddr_un::sun_path)) {
    return UsageError(fmt::format("--socket: a socket's path has 1 to {} bytes",
                                  sizeof(sockaddr_un::sun_path) - 1));
  }
  return std::vector<Target>{{path}};
}

}  // namespace

Result<std::vector<Target>> ChooseTargets(const Arguments& arguments) {
  if (!arguments.Has("--host") && !arguments.Has("--hosts-file")) return LocalTarget(arguments);
  PROFD_TRY(arguments.Refuse({"--socket"}, "cannot go with --host or --hosts-file"));
  std::vector<std::string> hosts;
  for (const std::string& list : arguments.All("--host"))
    PROFD_TRY(AddHosts(list, "--host", hosts));
  for (const std::string& path : arguments.All("--hosts-file"))
    PROFD_TRY(AddHostsFile(path, hosts));
  if (hosts.empty()) return UsageError("no host is named; write one HOST:PORT on each line");

  PROFD_ASSIGN(TlsIdentity identity, LoadIdentity(arguments));
  const auto tls = std::make_shared<const TlsIdentity>(std::move(identity));
  std::vector<Target> targets;
  std::set<std::string> seen;
  for (const std::string& host : hosts) {
    if (seen.insert(host).second) targets.push_back({host, tls});
  }
  return targets;
}

}  // namespace profd::client
