#include "daemon/serve/grpc/health.h"

#include <chrono>

namespace profd {
namespace {

constexpr uint32_t kMaxWatchers = 64;  // Each has a thread.
constexpr std::chrono::seconds kWatchInterval{1};

}  // namespace

HealthService::Response::ServingStatus HealthService::StatusOf(const std::string& service) {
  if (!service.empty() && service != name_) return Response::SERVICE_UNKNOWN;
  return !stopping_ && is_healthy_() ? Response::SERVING : Response::NOT_SERVING;
}

grpc::Status HealthService::Check(grpc::ServerContext* /*context*/, const Request* request,
                                  Response* response) {
  response->set_status(StatusOf(request->service()));
  if (response->status() != Response::SERVICE_UNKNOWN) return grpc::Status::OK;
  return {grpc::NOT_FOUND, "the only service is " + name_};
}

grpc::Status HealthService::Watch(grpc::ServerContext* context, const Request* request,
                                  grpc::ServerWriter<Response>* writer) {
  const Quota::Ticket ticket = watchers_.Take(kMaxWatchers);
  if (!ticket) return {grpc::RESOURCE_EXHAUSTED, "too many calls watch the health; use Check"};
  for (Response sent; !context->IsCancelled();) {
    const bool last = stopping_;
    if (const auto status = StatusOf(request->service()); status != sent.status()) {
      sent.set_status(status);
      if (!writer->Write(sent)) break;
    }
    if (last) return {grpc::UNAVAILABLE, "profd is stopping; try again once it is back"};
    std::unique_lock lock(mutex_);
    stop_requested_.wait_for(lock, kWatchInterval, [this] { return stopping_.load(); });
  }
  return grpc::Status::CANCELLED;
}

void HealthService::Stop() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  stop_requested_.notify_all();
}

}  // namespace profd
