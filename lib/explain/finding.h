// What the evidence says of one symptom, and later of one incident.
#pragma once

#include <set>

#include "lib/explain/comparison.h"
#include "profd/v1/explain.pb.h"

namespace profd::explain {

enum class Kind : uint8_t {
  kCpu,
  kNoisyNeighbour,
  kProcessStorm,
  kGc,
  kLock,
  kDeadlock,
  kDisk,
  kPeer,
  kPipe,
  kQuota,
  kSteal,
  kMemory,
  kOom,
  kExit,
  kRestart,
  kStopped,
  kStall,
  kCpuWait,
  kDip,
};

std::string_view NameOf(Kind kind);

struct Finding {
  Kind kind = Kind::kCpu;
  Span span;
  ProgramName program;
  Container container;
  bool newcomer = false;  // As in Symptom.
  bool kernel = false;
  int32_t parent_pid = 0;
  bool selected = false;  // A thread that it involves passes the filter.
  // Others whose trouble or work it tells of, such as holders and a storm's children.
  std::set<ProgramName> holders;
  // More work in the program brings it along, as it does waits for Python's global lock.
  bool side_effect = false;
  bool grew = false;  // It is about the program's memory growing.
  Nanos born = 0;     // Of a process that ended.

  std::string headline;  // These are sentences.
  std::string cause;
  std::vector<std::string> effects;
  std::set<std::pair<ProgramName, Kind>> mentioned;  // In those.
  double harm = 0;                                   // Its weight with that of its effects.

  // Without what follows from the fields above.
  v1::Finding message;
};

// With the symptom's time, program and weight, about the processes of the activities that grew.
Finding FindingAbout(const Comparison& comparison, Kind kind, const Selector& selects);
void SetProcess(Finding& finding, const Life& life);
void SetAmounts(Finding& finding, std::string_view unit, double level, double baseline);

// profd does most of its own work at the lowest priority, so its waits harm no one.
inline bool YieldsByDesign(const ProgramName& program) {
  return program.name == "profd" || program.name == "profd-worker";
}

// These give nothing if the samples do not bear the symptom out.
std::optional<Finding> DiagnoseWork(const Comparison& comparison);
std::optional<Finding> DiagnoseDip(const Comparison& comparison);
std::optional<Finding> DiagnoseStorm(const Comparison& comparison);
std::optional<Finding> DiagnoseWaits(const Comparison& comparison);
std::optional<Finding> DiagnoseGrowth(const Comparison& comparison);
std::optional<Finding> DiagnoseMemoryStall(const Comparison& comparison);
std::optional<Finding> DiagnoseKill(const Comparison& comparison);
std::optional<Finding> DiagnoseEnd(const Comparison& comparison);
Finding DiagnoseSteal(const Comparison& comparison);

}  // namespace profd::explain
