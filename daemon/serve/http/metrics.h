#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "daemon/serve/http/backend.h"

namespace profd {

// What only the HTTP endpoints can count.
struct HttpCounts {
  std::map<std::string, uint64_t> alerts;  // By outcome.
  std::map<unsigned, uint64_t> webhooks;   // By HTTP status.
  std::map<unsigned, uint64_t> scrapes;    // By HTTP status.
  uint64_t incomplete_scrapes = 0;
};

// Prometheus's text format. docs/monitoring.md lists the metrics.
std::string RenderMetrics(const v1::GetStatusResponse& status, const HttpCounts& counts);

}  // namespace profd
