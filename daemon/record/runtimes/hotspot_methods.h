// The names and lines of a JVM's methods. Only metadata is read, and never the Java heap.
#pragma once

#include <unordered_map>
#include <vector>

#include "daemon/record/runtimes/hotspot_reading.h"
#include "daemon/record/runtimes/runtime_frame.h"

namespace profd {

struct JavaMethod {
  RuntimeFunction function;
  uint64_t constant_part = 0;
  uint64_t code = 0;  // The address of its bytecodes.
  uint32_t code_size = 0;
  std::vector<std::pair<uint16_t, uint16_t>> lines;  // By the first bytecode of each.

  RuntimeFrame FrameAt(uint64_t bytecode) const;  // Without a line if that is out of range.
};

class HotSpotMethods {
 public:
  // Null unless a method is at the address, and was at the sample's time. Valid until the next
  // call. With `recheck`, it also notices one that took the place of a method that was redefined.
  const JavaMethod* Find(const HotSpotReading& reading, uint64_t address, Nanos sample_time,
                         bool recheck);

  size_t bytes() const { return bytes_; }

 private:
  struct Entry {
    JavaMethod method;
    Nanos known_since = 0;
    Nanos read_at = 0;
    std::optional<uint32_t> alive_at;  // The count of unloads at which its class was surely loaded.
  };

  std::unordered_map<uint64_t, Entry> methods_;
  size_t bytes_ = 0;
};

}  // namespace profd
