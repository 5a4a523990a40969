#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include "daemon/config/config.h"

namespace profd {

// The settings in effect, which a reload replaces. Thread-safe.
class LiveConfig {
 public:
  explicit LiveConfig(Config config) { Set(std::move(config)); }

  std::shared_ptr<const Config> Get() const {
    const std::lock_guard lock(mutex_);
    return config_;
  }

  void Set(Config config) {
    const std::lock_guard lock(mutex_);
    config_ = std::make_shared<const Config>(std::move(config));
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const Config> config_;
};

}  // namespace profd
