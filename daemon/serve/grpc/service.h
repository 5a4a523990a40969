// The gRPC server: profd.v1.Profiler, health and reflection. It listens on nothing itself.
#pragma once

#include <memory>

#include "daemon/serve/grpc/access.h"
#include "daemon/serve/grpc/backend.h"
#include "lib/base/unique_fd.h"

namespace profd {

// Thread-safe.
class GrpcService {
 public:
  static Result<std::unique_ptr<GrpcService>> Start(Backend& backend);
  virtual ~GrpcService() = default;

  // Serves the non-blocking socket, or closes it if too many are open.
  virtual Status Serve(UniqueFd socket, Peer peer) = 0;

  // Blocks until all calls have ended. DisconnectAll hurries it, for clients that do not read.
  virtual void Shutdown() = 0;
  virtual void DisconnectAll() = 0;
};

}  // namespace profd
