// grpc.health.v1.Health. The one that comes with gRPC runs up to 16 threads that wake every second,
// and sends its watchers the same status again whenever it is set.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>

#include "daemon/serve/grpc/quota.h"
#include "grpc/health/v1/health.grpc.pb.h"

namespace profd {

// Thread-safe.
class HealthService final : public grpc::health::v1::Health::Service {
 public:
  using Request = grpc::health::v1::HealthCheckRequest;
  using Response = grpc::health::v1::HealthCheckResponse;

  // Answers for the whole server and for the service of that name.
  HealthService(std::string name, std::function<bool()> is_healthy)
      : name_(std::move(name)), is_healthy_(std::move(is_healthy)) {}

  grpc::Status Check(grpc::ServerContext* context, const Request* request,
                     Response* response) override;
  grpc::Status Watch(grpc::ServerContext* context, const Request* request,
                     grpc::ServerWriter<Response>* writer) override;

  // Tells watchers that it serves no longer, and ends their calls.
  void Stop();

 private:
  Response::ServingStatus StatusOf(const std::string& service);

  const std::string name_;
  const std::function<bool()> is_healthy_;
  Quota watchers_;
  std::mutex mutex_;
  std::condition_variable stop_requested_;
  std::atomic<bool> stopping_ = false;
};

}  // namespace profd
