// Turns an alert into a capture, on this host or another.
#pragma once

#include <string>

#include "daemon/config/config.h"
#include "daemon/serve/http/backend.h"
#include "daemon/serve/http/webhook.h"

namespace profd {

struct AlertCapture {
  std::string id;
  bool existed = false;
};

// Keeps alerts.before and alerts.after around the alert's start, clipped to what `status` says the
// host holds. If it holds none of that, the alert is still firing, so the present is kept instead.
Result<AlertCapture> CaptureAlert(const Alert& alert, const AlertsConfig& config,
                                  const v1::GetStatusResponse& status, const HttpBackend& host,
                                  const std::string& creator);

}  // namespace profd
