#pragma once

#include <functional>
#include <string>

#include "lib/base/result.h"

namespace profd {

namespace v1 {
class CreateCaptureRequest;
class CreateCaptureResponse;
class GetStatusResponse;
}  // namespace v1

// The calls of the API that HTTP requests turn into, on this daemon or on another.
// They are made from several threads, never from the loop, and may block briefly.
struct HttpBackend {
  std::function<Result<v1::GetStatusResponse>()> get_status;
  // The request always has no_wait. `creator` names the caller for the audit log.
  std::function<Result<v1::CreateCaptureResponse>(const v1::CreateCaptureRequest& request,
                                                  const std::string& creator)>
      create_capture;
};

}  // namespace profd
