#pragma once

#include <functional>
#include <stop_token>
#include <string>

#include "lib/base/clock.h"
#include "lib/base/result.h"
#include "lib/base/sink.h"

namespace profd {

namespace v1 {
class CreateCaptureRequest;
class CreateCaptureResponse;
class Filter;
class GetStatusResponse;
class SnapshotSummary;
}  // namespace v1

// A window that is over, on the monotonic clock.
struct ProfileRequest {
  Nanos begin = 0;
  Nanos end = 0;
  const v1::Filter& filter;
  std::string caller;  // For the audit log.
  std::stop_token abandoned;
};

// The calls of the API that HTTP requests turn into, on this daemon or on another.
// They are made from several threads, never from the loop, and may block briefly.
struct HttpBackend {
  std::function<Result<v1::GetStatusResponse>()> get_status;
  // The request always has no_wait. `creator` names the caller for the audit log.
  std::function<Result<v1::CreateCaptureResponse>(const v1::CreateCaptureRequest& request,
                                                  const std::string& creator)>
      create_capture;
  // As pprof. Only on this daemon.
  std::function<Result<v1::SnapshotSummary>(const ProfileRequest& request, Sink& sink)>
      write_profile;
};

}  // namespace profd
