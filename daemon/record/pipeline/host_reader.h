#pragma once

#include <cstdint>
#include <set>

#include "lib/base/clock.h"

namespace profd {

// Fills in what records cannot tell of a HostState. The Surveyor reads it from /proc.
class HostReader {
 public:
  virtual ~HostReader() = default;

  // Call after each drain.
  virtual void Advance(Nanos drained) = 0;

  // Whether tracking has been lost since the last complete survey began.
  virtual bool behind() const = 0;
  virtual bool surveying() const = 0;
  virtual uint64_t surveys() const = 0;
  // The living processes whose mappings may not be read.
  virtual const std::set<int32_t>& denied() const = 0;
};

}  // namespace profd
