#include "client/unreachable.h"

#include <fmt/core.h>
#include <grp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "lib/base/typed_text.h"
#include "lib/base/unique_fd.h"

namespace profd::client {
namespace {

// 0 if something listens there.
int ConnectError(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  const UniqueFd probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  return connect(probe.get(), generic, sizeof(address)) == 0 ? 0 : errno;
}

std::string WhoMayConnect(const std::string& path) {
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) {
    return "only root and members of server.group (by default profd) may connect; use sudo, or "
           "join that group and log in again";
  }
  if (file.st_gid == 0 || (file.st_mode & S_IWGRP) == 0) {
    return "only root may connect, since server.group names no other group; use sudo";
  }
  group entry{};
  group* found = nullptr;
  std::string storage(size_t{1} << 16, '\0');
  getgrgid_r(file.st_gid, &entry, storage.data(), storage.size(), &found);
  return fmt::format(
      "only root and members of the group {0} may connect; use sudo, or run `sudo usermod -aG {0} "
      "$USER` and log in again",
      found != nullptr ? found->gr_name : std::to_string(file.st_gid));
}

Error ExplainSocket(const std::string& path, std::string_view detail) {
  const int error = ConnectError(path);
  if (error == EACCES || error == EPERM) {
    return {Code::kPermissionDenied,
            fmt::format("permission denied on {}: {}", path, WhoMayConnect(path))};
  }
  if (error == 0 || error == EAGAIN) {
    return {Code::kUnavailable,
            fmt::format("{} is open, but profd does not answer there ({}); see `systemctl status "
                        "profd`",
                        path, detail)};
  }
  const std::string option = path == kDefaultSocket ? "" : " --socket " + path;
  return {Code::kUnavailable,
          fmt::format("profd is not running: {}\nStart it with `sudo systemctl start profd` or "
                      "`sudo profd{}`, or name its socket with --socket.",
                      SystemError("cannot connect to " + path, error).message, option)};
}

std::string RemedyForHost(const TlsIdentity& tls, std::string_view detail) {
  const auto says = [&](std::string_view part) { return detail.find(part) != detail.npos; };
  if (says("DNS resolution failed")) return "check the host's name";
  if (says("Connection refused")) return "start profd there, with server.listen set to this port";
  if (says("Peer name")) return "use a name that the host's certificate has";
  if (says("timed out") || says("Timeout") || says("unreachable") || says("No route")) {
    return "check that the host is up and that no firewall is in the way";
  }
  if (says("certificate verify failed")) {
    return "the host's certificate has expired, or --ca is not the authority that signed it";
  }
  if (!tls.likely_fault.empty()) return tls.likely_fault;
  return "if profd runs there, it refused the certificate in --cert, which its "
         "server.tls.client_ca must have signed; see its log";
}

}  // namespace

Error ExplainUnreachable(const Target& target, std::string_view detail) {
  for (const char* preamble :
       {"failed to connect to all addresses; last error: ", "UNKNOWN: ", "UNAVAILABLE: "}) {
    TakePrefix(detail, preamble);
  }
  if (!target.remote()) return ExplainSocket(target.name, detail);
  return {Code::kUnavailable, fmt::format("cannot connect to {} ({}); {}", target.name, detail,
                                          RemedyForHost(*target.tls, detail))};
}

}  // namespace profd::client
