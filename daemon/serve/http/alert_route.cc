#include "daemon/serve/http/alert_route.h"

#include <fmt/core.h>
#include <strings.h>

#include <set>

#include "lib/base/host_port.h"

namespace profd {
namespace {

bool SameName(const std::string& a, const std::string& b) {
  return a.size() == b.size() && strcasecmp(a.c_str(), b.c_str()) == 0;
}

std::string WithoutPort(const std::string& address) {
  const Result<HostPort> parsed = ParseHostPort(address);
  return parsed.ok() ? parsed->host : address;
}

}  // namespace

Result<std::string> RouteAlert(const Labels& labels, const AlertsConfig::Forward& forward,
                               const std::string& own_hostname) {
  if (forward.hosts.empty()) return std::string();
  const auto label = labels.find(forward.label);
  if (label == labels.end()) {
    return Error{Code::kInvalidArgument,
                 fmt::format("it has no label \"{}\" to name its host; add one to the rule, or "
                             "change alerts.forward.label",
                             forward.label)};
  }
  // The port in a label is usually an exporter's, and not profd's.
  const std::string name = WithoutPort(label->second);
  std::set<std::string> candidates;
  for (const std::string& host : forward.hosts) {
    if (SameName(host, label->second)) return host;
    if (SameName(WithoutPort(host), name)) candidates.insert(host);
  }
  if (candidates.size() == 1) return *candidates.begin();
  if (candidates.empty() && SameName(name, own_hostname)) return std::string();
  return Error{Code::kInvalidArgument,
               fmt::format("{}=\"{}\" matches {} of alerts.forward.hosts", forward.label,
                           label->second, candidates.empty() ? "none" : "more than one")};
}

}  // namespace profd
