// The body that Alertmanager posts to a webhook receiver.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/config/config.h"
#include "lib/base/clock.h"
#include "lib/base/result.h"

namespace profd {

inline constexpr size_t kMaxAlertsPerWebhook = 1000;

// Its text is printable and within a capture's limits.
struct Alert {
  bool firing = false;
  std::string name;
  Labels labels;
  std::string summary;
  Nanos wall_start = 0;
  std::string key;  // The same in every notice of one firing, and in no other.
};

// Any fault refuses the whole body, naming the field.
Result<std::vector<Alert>> ParseWebhook(std::string_view body);

}  // namespace profd
