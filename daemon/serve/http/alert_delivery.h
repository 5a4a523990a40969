// Takes each alert of one webhook to its host.
#pragma once

#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/config/config.h"
#include "daemon/serve/http/backend.h"
#include "daemon/serve/http/webhook.h"

namespace profd {

enum class AlertOutcome {
  kCaptured,
  kRepeated,
  kResolved,
  kRefused,  // Sending it again would not help.
  kFailed,   // It might.
};
inline constexpr std::string_view kAlertOutcomeNames[] = {"captured", "repeated", "resolved",
                                                          "refused", "failed"};

inline std::string_view NameOf(AlertOutcome outcome) {
  return kAlertOutcomeNames[static_cast<size_t>(outcome)];
}

struct Delivery {
  AlertOutcome outcome = AlertOutcome::kResolved;
  std::string host;    // Empty for this one.
  std::string detail;  // The capture's ID, or what went wrong.
};

// One result for each alert, in order. A dead host costs only its own alerts.
std::vector<Delivery> DeliverAlerts(const std::vector<Alert>& alerts, const AlertsConfig& config,
                                    const HttpBackend& local, const std::string& creator,
                                    const std::stop_token& stop);

}  // namespace profd
