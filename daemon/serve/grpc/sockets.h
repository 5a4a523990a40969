// The listening sockets. All are non-blocking.
#pragma once

#include <string>

#include "lib/base/result.h"
#include "lib/base/unique_fd.h"

namespace profd {

// Replaces a socket that a dead daemon left, and nothing else. At first only its owner may connect.
Result<UniqueFd> ListenOnPath(const std::string& path);

// Lets the group, a name or a number, connect too. After an error, or with "", only the owner may.
Status ShareWithGroup(const std::string& path, const std::string& group);

// `address` is HOST:PORT. It may overlap that of `replaced`, a listener about to be closed, or -1.
Result<UniqueFd> ListenOnTcp(const std::string& address, int replaced);

// As HOST:PORT, in numbers.
std::string LocalAddress(int socket);
std::string PeerAddress(int socket);

// Makes the kernel notice a peer that has vanished, and send small messages at once.
void TuneTcpConnection(int socket);

}  // namespace profd
