// All that is known of one running JVM.
#pragma once

#include "daemon/record/runtimes/hotspot_code.h"
#include "daemon/record/runtimes/java_stack.h"

namespace profd {

// For one thread at a time.
class Jvm {
 public:
  // As for ReadHotSpotLayout.
  Jvm(uint64_t structs, uint64_t types) : structs_(structs), types_(types) {}

  // A stack for each sample. Errors are those of ReadHotSpotLayout. If what it remembers of the JVM
  // has grown past `most_bytes`, it starts anew.
  Result<std::vector<JavaStack>> Read(Memory& memory, std::span<const JavaSample> samples,
                                      size_t most_bytes);

  // Its `thread_type` is 0 until a stack has led to a thread.
  MonitorLayout monitors() const { return layout_ ? layout_->monitors : MonitorLayout{}; }

  Nanos last_unload() const { return quiet_since_; }  // When one was noticed, or 0.

 private:
  // For the first samples, as far as the limits allow.
  std::vector<JavaStack> Walk(Memory& memory, std::span<const JavaSample> samples,
                              size_t most_bytes);
  std::optional<uint32_t> ReadUnloads(Memory& memory);
  void LearnThreads(Memory& memory, uint64_t thread, uint64_t sp);

  const uint64_t structs_;
  const uint64_t types_;
  std::optional<HotSpotLayout> layout_;
  HotSpotCode code_;
  uint32_t interpreter_size_ = 0;
  uint32_t unloads_ = 0;
  Nanos quiet_since_ = 0;
};

}  // namespace profd
