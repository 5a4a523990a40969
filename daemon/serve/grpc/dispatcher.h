// Runs a handler as a gRPC call: who is calling, whether they may, and the status code.
#pragma once

#include <grpcpp/server_context.h>

#include <atomic>
#include <functional>
#include <string_view>

#include "daemon/serve/grpc/backend.h"
#include "daemon/serve/grpc/connections.h"

namespace profd {

// Thread-safe.
class Dispatcher {
 public:
  using Writer = std::function<bool(const google::protobuf::Message&)>;

  Dispatcher(Backend& backend, const Connections& connections)
      : backend_(backend), connections_(connections) {}

  // `write` is empty for a method with one answer.
  grpc::Status Dispatch(std::string_view method, Role role, grpc::ServerContext& context,
                        const Writer& write, const std::function<Status(Call&)>& handler);

  // From now on every call counts as cancelled, and ends with UNAVAILABLE.
  void Stop() { stopping_ = true; }

 private:
  Status Run(std::string_view method, Role role, grpc::ServerContext& context, const Writer& write,
             const std::function<Status(Call&)>& handler);

  Backend& backend_;
  const Connections& connections_;
  std::atomic<bool> stopping_ = false;
};

}  // namespace profd
