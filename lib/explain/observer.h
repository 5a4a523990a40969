// Reads a segment as what each thread did, and for how long.
#pragma once

#include <map>

#include "lib/explain/span.h"
#include "lib/recording/window.h"
#include "lib/symbols/symbolizer.h"

namespace profd::explain {

// The work of a short process counts for whoever started it, up to this age.
inline constexpr Nanos kNewbornAge = kSecond;

// A sample, or a part of a wait.
struct Deed {
  Span span;
  Nanos since = 0;  // When its wait was first seen.
  WaitReason reason = WaitReason::kRunning;
  bool idle = false;
  bool awaits_work = false;  // Idle threads wait in this way too.
  bool long_wait = false;
  bool newborn = false;

  // The signal of the summary that has it. A long wait is in kLongWait too.
  Signal signal() const;
};

// Kernel threads go by their kind, such as "kworker".
ProgramName ProgramOf(const StoredProcess& process);
bool IsKernelThread(const StoredProcess& process);

class Observer : private SampleVisitor {
 public:
  // Nothing that fails `universe` is seen.
  Status Observe(const Segment& segment, Span span, const Filter& universe, Symbolizer& symbolizer);

 protected:
  virtual void OnDictionary() = 0;
  virtual void OnDeed(const Deed& deed, const Sample& sample) = 0;
  virtual void OnWorkloads(const WorkloadVitals& vitals) = 0;
  virtual void OnSegmentEnd() {}
  void OnExecs(const ExecCount& execs) override = 0;

  const Dictionary& dictionary() const { return *dictionary_; }
  const StoredProcess& ProcessOf(uint32_t thread) const;
  // The thread itself, or if its process was newborn then, one of the nearest ancestor that was
  // not.
  uint32_t StarterOf(uint32_t thread, Nanos time) const;

 private:
  Status OnSegment(const SegmentHeader& header, const Dictionary& dictionary) override;
  Status OnSamples(std::span<const Sample> samples) override;
  bool IsNewborn(uint32_t thread, Nanos time) const;

  const Filter* universe_ = nullptr;
  const Dictionary* dictionary_ = nullptr;
  std::vector<EventInfo> events_;
  std::map<std::pair<int32_t, Nanos>, uint32_t> threads_;  // By their process's pid and start.
};

// Whether its samples tell CPU time.
bool TellsCpuTime(const EventInfo& event);

}  // namespace profd::explain
