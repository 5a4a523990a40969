#include "daemon/serve/grpc/access.h"

#include <fmt/core.h>
#include <pwd.h>

#include <algorithm>
#include <array>

#include "lib/base/text.h"

namespace profd {
namespace {

std::string UserName(uint32_t uid) {
  if (uid == 0) return "root";
  std::array<char, 4096> strings{};
  passwd entry{};
  passwd* found = nullptr;
  getpwuid_r(uid, &entry, strings.data(), strings.size(), &found);
  return found != nullptr ? entry.pw_name : "unknown user";
}

// The peer's first name that is in the list, or null.
const std::string* Listed(const Peer& peer, const std::vector<std::string>& list) {
  const auto name = std::ranges::find_first_of(peer.names, list);
  return name == peer.names.end() ? nullptr : &*name;
}

std::string RemoteName(const Peer& peer, const ServerConfig::Tls& lists) {
  const std::string* name = Listed(peer, lists.admins);
  if (name == nullptr) name = Listed(peer, lists.readers);
  if (name != nullptr) return Printable(*name);
  return peer.names.empty() ? "a nameless certificate" : Printable(peer.names.front());
}

}  // namespace

Caller Identify(const Peer& peer, const ServerConfig::Tls& lists) {
  if (peer.kind == Peer::Kind::kRemote) {
    return {.name = fmt::format("{} ({})", RemoteName(peer, lists), peer.address),
            .admin = Listed(peer, lists.admins) != nullptr};
  }
  return {
      .name = fmt::format("{} (uid {}, pid {})", Printable(UserName(peer.uid)), peer.uid, peer.pid),
      .admin = peer.kind == Peer::Kind::kRoot,
      .local = true,
      .uid = peer.uid,
      .pid = peer.pid};
}

bool IsListed(const Peer& peer, const ServerConfig::Tls& lists) {
  return lists.readers.empty() || Listed(peer, lists.readers) != nullptr ||
         Listed(peer, lists.admins) != nullptr;
}

Status Authorize(const Peer& peer, const ServerConfig::Tls& lists, Role role) {
  if (peer.kind != Peer::Kind::kRemote) {
    if (role == Role::kReader || peer.kind == Peer::Kind::kRoot) return {};
    return Error{Code::kPermissionDenied, "only root may delete; run it with sudo"};
  }
  PROFD_TRY(peer.check_certificate());
  if (Listed(peer, lists.admins) != nullptr) return {};
  if (role == Role::kAdmin) {
    return Error{Code::kPermissionDenied,
                 fmt::format("only admins may delete, and {} is not in this host's "
                             "server.tls.admins",
                             RemoteName(peer, lists))};
  }
  if (IsListed(peer, lists)) return {};
  return Error{Code::kPermissionDenied,
               fmt::format("{} is not in this host's server.tls.readers; add it there and reload "
                           "profd, or use another certificate",
                           RemoteName(peer, lists))};
}

}  // namespace profd
