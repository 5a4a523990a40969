#pragma once

#include "daemon/record/runtimes/hotspot_layout.h"
#include "lib/base/clock.h"

namespace profd {

// One visit to a JVM's memory, for the samples since the last. By then, HotSpot may have freed what
// a sample ran in, and have put something just like it at the same address.
struct HotSpotReading {
  Memory& memory;
  const HotSpotLayout& layout;
  Nanos time = 0;
  uint32_t unloads = 0;
  Nanos quiet_since = kNever;  // No class has been unloaded from then on.
  bool gone = false;           // The process has ended, so only what is known already counts.

  // Whether what was first read at `known_since`, and is still there, is what a sample saw.
  bool Vouches(Nanos known_since, Nanos sample_time) const {
    return std::min(known_since, quiet_since) < sample_time;
  }
};

}  // namespace profd
