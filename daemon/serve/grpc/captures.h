// The calls about captures.
#pragma once

#include "daemon/serve/grpc/backend.h"
#include "profd/v1/capture.pb.h"

namespace profd {

Result<v1::CreateCaptureResponse> CreateCapture(Backend& backend, Call& call,
                                                const v1::CreateCaptureRequest& request);

Result<v1::ListCapturesResponse> ListCaptures(Backend& backend, Call& call,
                                              const v1::ListCapturesRequest& request);

Status DownloadCapture(Backend& backend, Call& call, const v1::DownloadCaptureRequest& request);

// The caller must already be known to be an admin.
Result<v1::DeleteCaptureResponse> DeleteCapture(Backend& backend, Call& call,
                                                const v1::DeleteCaptureRequest& request);

}  // namespace profd
