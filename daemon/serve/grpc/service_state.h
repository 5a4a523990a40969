#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "lib/base/clock.h"

namespace profd {

// What the server and the control loop report in the status.
struct ServiceFacts {
  std::string listen;  // With the port that was bound.
  Nanos certificate_expires_wall = 0;
  std::map<std::pair<std::string, std::string>, uint64_t> calls;  // By method and code.
  uint64_t reloads_total = 0;
  uint64_t reload_failures_total = 0;

  // Each is a warning, unless it is empty.
  std::string group_problem;
  std::string certificate_problem;
  std::string reload_problem;
};

// Thread-safe.
class ServiceState {
 public:
  ServiceFacts Get() const {
    const std::lock_guard lock(mutex_);
    return facts_;
  }

  template <typename Change>
  void Update(Change&& change) {
    const std::lock_guard lock(mutex_);
    change(facts_);
  }

 private:
  mutable std::mutex mutex_;
  ServiceFacts facts_;
};

}  // namespace profd
