#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/result.h"
#include "lib/recording/dictionary.h"
#include "lib/recording/hole.h"
#include "lib/recording/segment.h"

namespace profd {

// Which part of a thread's time is read.
enum class Measure : uint8_t {
  kCpu,
  kWaits,
  kWall,        // Waits and the samples of one clock event, as one event.
  kEverything,  // Waits and all events, for what keeps or copies a recording.
};

// The one event of kWaits or kWall. Its unit is a millisecond of a thread's time.
EventInfo ThreadTimeEvent(Measure measure);
bool IsThreadTime(std::string_view event);

// Of a container that has a name. Fewer digits, such as "db", are more likely another's name.
inline constexpr size_t kShortestIdPrefix = 4;

// A sample passes if it matches one value of every list that has any.
struct Filter {
  std::vector<int32_t> pids;
  std::vector<std::string> comms;       // Patterns for the thread's name or its process's.
  std::vector<std::string> cgroups;     // With their descendants.
  std::vector<std::string> units;       // ".service" is implied.
  std::vector<std::string> containers;  // Patterns for names, or ID prefixes.
  std::vector<std::string> pods;        // Patterns for "NAMESPACE/NAME", or for the name alone.
  std::vector<int> cpus;
  std::vector<std::string> events;
  uint64_t command = 0;  // A watched command and its descendants.
  std::vector<int32_t> tids;
  std::vector<std::string> users;      // Names or numbers.
  std::vector<std::string> functions;  // Patterns for any frame. Only FunctionFilter applies them.
  // Takes the kernel's frames off each stack, and drops the samples that have no others.
  bool no_kernel = false;
  bool inlined = false;  // Native functions that were inlined count as frames.
  // With any, no CPU sample passes. Only FunctionFilter selects among them.
  std::vector<WaitReason> reasons;
  Measure measure = Measure::kCpu;  // It selects no thread, so it is no part of a description.
  // From NarrowFilter: lists about threads or functions that a sample must pass too.
  std::vector<Filter> within;
  // From NarrowFilter: the wider filter let no cgroup's vital signs pass.
  bool hides_cgroups = false;

  bool Matches(const StoredThread& thread, const Dictionary& dictionary) const;
  bool Matches(const EventInfo& event) const;
  bool MeasuresThreadTime() const {
    return measure == Measure::kWaits || measure == Measure::kWall;
  }
  bool ReadsRunning() const { return measure != Measure::kWaits && reasons.empty(); }
  bool ReadsWaits() const { return measure != Measure::kCpu && cpus.empty(); }
  // Whether such a hole takes anything from what is measured.
  bool IsAffectedBy(HoleCause cause) const;
  Filter Measuring(Measure other) const;
  // For when none is asked for.
  Measure DefaultMeasure() const { return reasons.empty() ? Measure::kCpu : Measure::kWaits; }
  // Execs pass as their parent does, and `comms` match their program too.
  bool Matches(const ExecCount& exec, const Dictionary& dictionary) const;
  // False if it selects by something that is not known of an exec: a thread, a CPU, a stack or a
  // wait.
  bool CanMatchExecs() const {
    return tids.empty() && cpus.empty() && functions.empty() && reasons.empty();
  }

  // For the vital signs of a whole cgroup.
  bool MatchesCgroup(std::string_view path, const Container& container) const;
  // False if it selects a part of the host, and names no cgroup, unit, container or pod.
  bool CanMatchCgroups() const;
};

// Kubernetes shows IDs as "containerd://ID", and Docker shows names as "/NAME".
std::string_view WithoutScheme(std::string_view wanted);

// As they would be typed: "--pid", "12", "--comm", "api". Printable.
std::vector<std::string> FilterArguments(const Filter& filter);

// The same in one line.
std::string DescribeFilter(const Filter& filter);

// Refuses a filter that can match nothing on this host: an event or CPU that it does not have.
Status CheckFilter(const Filter& filter, const HostInfo& host,
                   const std::vector<EventInfo>& events);

}  // namespace profd
