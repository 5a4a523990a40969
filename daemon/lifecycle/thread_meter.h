#pragma once

#include <ctime>
#include <optional>
#include <string>

#include "base/clock.h"

namespace profd {

// The CPU time of another of this process's threads, which is known by its name.
class ThreadMeter {
 public:
  explicit ThreadMeter(std::string name) : name_(std::move(name)) {}

  // Since the last call. 0 while there is no such thread.
  Nanos Take();

 private:
  std::string name_;
  std::optional<clockid_t> clock_;
  Nanos taken_ = 0;
};

}  // namespace profd
