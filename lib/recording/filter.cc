#include "lib/recording/filter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "lib/base/text.h"
#include "lib/recording/event_names.h"
#include "lib/recording/name_pattern.h"

namespace profd {
namespace {

template <typename Values, typename Test>
bool EmptyOrAny(const Values& values, Test&& test) {
  return values.empty() || std::ranges::any_of(values, test);
}

bool InCgroup(std::string_view path, std::string_view wanted) {
  constexpr std::string_view kMount = "/sys/fs/cgroup";
  if (wanted.starts_with(kMount)) wanted.remove_prefix(kMount.size());
  const auto parts = Split(path, '/');
  const auto wanted_parts = Split(wanted, '/');
  return !path.empty() && wanted_parts.size() <= parts.size() &&
         std::equal(wanted_parts.begin(), wanted_parts.end(), parts.begin());
}

bool InUnit(std::string_view path, const std::string& unit) {
  return std::ranges::any_of(Split(path, '/'), [&](std::string_view part) {
    // systemd prefixes a name that could clash with a controller's files.
    if (part.starts_with('_')) part.remove_prefix(1);
    return part == unit + ".service" || (part == unit && unit.find('.') != std::string::npos);
  });
}

// A name such as "OWNER/NAME" also answers to its last part.
bool MatchesQualified(std::string_view pattern, std::string_view name) {
  return !name.empty() && MatchesPattern(pattern, Contains(pattern, "/") ? name : BaseName(name));
}

bool InContainer(std::string_view path, const Container& container, std::string_view wanted) {
  wanted = WithoutScheme(wanted);
  if (MatchesQualified(wanted, container.name)) return true;
  if (container.named() && wanted.size() < kShortestIdPrefix) return false;
  return std::ranges::any_of(Split(path, '/'), [&](std::string_view part) {
    const std::string_view id = ContainerIdIn(part);
    return !id.empty() && id.starts_with(wanted);
  });
}

bool IsEvent(const EventInfo& event, std::string_view wanted) {
  const EventName* known = FindEvent(wanted);
  const auto parts = Split(event.name, '/');
  return event.name == wanted ||
         (known != nullptr && !parts.empty() && parts.back() == known->name);
}

bool IsUser(const ProcessDetails& details, std::string_view user) {
  const auto id = ParseInteger<uint32_t>(user);
  return id ? details.uid == id : Printable(details.user) == user;
}

bool CgroupPasses(const Filter& filter, std::string_view path, const Container& container) {
  return EmptyOrAny(filter.cgroups, [&](const auto& cgroup) { return InCgroup(path, cgroup); }) &&
         EmptyOrAny(filter.units, [&](const auto& unit) { return InUnit(path, unit); }) &&
         EmptyOrAny(filter.containers,
                    [&](const auto& wanted) { return InContainer(path, container, wanted); }) &&
         EmptyOrAny(filter.pods,
                    [&](const auto& pod) { return MatchesQualified(pod, container.Pod()); });
}

// `own_name` is the thread's, or that of the program of an exec.
bool TaskPasses(const Filter& filter, const StoredThread& thread, std::string_view own_name,
                const Dictionary& dictionary) {
  const StoredProcess& process = dictionary.processes[thread.process];
  const StoredCgroup& cgroup = dictionary.cgroups[thread.cgroup];
  const auto is_comm = [&](std::string_view comm) {
    return MatchesComm(comm, own_name) || MatchesComm(comm, process.name) ||
           MatchesPattern(comm, Printable(own_name));
  };
  const auto passes = [&](const Filter& wider) {
    return TaskPasses(wider, thread, own_name, dictionary);
  };
  return EmptyOrAny(filter.pids, [&](int32_t pid) { return pid == process.key.pid; }) &&
         EmptyOrAny(filter.tids, [&](int32_t tid) { return tid == thread.tid; }) &&
         EmptyOrAny(filter.comms, is_comm) &&
         EmptyOrAny(filter.users,
                    [&](const auto& user) { return IsUser(process.details, user); }) &&
         CgroupPasses(filter, cgroup.path, cgroup.container) &&
         (filter.command == 0 || std::ranges::count(process.commands, filter.command) > 0) &&
         std::ranges::all_of(filter.within, passes);
}

}  // namespace

std::string_view WithoutScheme(std::string_view wanted) {
  return Contains(wanted, "://") || wanted.starts_with('/') ? BaseName(wanted) : wanted;
}

bool Filter::Matches(const StoredThread& thread, const Dictionary& dictionary) const {
  return TaskPasses(*this, thread, thread.name, dictionary);
}

EventInfo ThreadTimeEvent(Measure measure) {
  return {measure == Measure::kWall ? "wall-clock" : "off-cpu", PERF_TYPE_SOFTWARE,
          PERF_COUNT_SW_CPU_CLOCK, kSecond / kMillisecond};
}

bool IsThreadTime(std::string_view event) {
  return event == ThreadTimeEvent(Measure::kWaits).name ||
         event == ThreadTimeEvent(Measure::kWall).name;
}

bool Filter::IsAffectedBy(HoleCause cause) const {
  if (measure == Measure::kWaits) return !IsAboutCpuSamples(cause);
  return measure != Measure::kCpu ||
         (cause != HoleCause::kNoWaits && cause != HoleCause::kFewerPasses);
}

Filter Filter::Measuring(Measure other) const {
  Filter changed = *this;
  changed.measure = other;
  return changed;
}

bool Filter::Matches(const EventInfo& event) const {
  return IsThreadTime(event.name) ||
         EmptyOrAny(events, [&](const std::string& name) { return IsEvent(event, name); });
}

bool Filter::Matches(const ExecCount& exec, const Dictionary& dictionary) const {
  return CanMatchExecs() &&
         TaskPasses(*this, dictionary.threads[exec.parent], exec.program, dictionary);
}

bool Filter::MatchesCgroup(std::string_view path, const Container& container) const {
  const auto passes = [&](const Filter& one) { return CgroupPasses(one, path, container); };
  return CanMatchCgroups() && passes(*this) && std::ranges::all_of(within, passes);
}

bool Filter::CanMatchCgroups() const {
  const bool names_cgroups =
      !cgroups.empty() || !units.empty() || !containers.empty() || !pods.empty();
  const bool all_tasks =
      pids.empty() && comms.empty() && users.empty() && command == 0 && CanMatchExecs();
  return !hides_cgroups && (names_cgroups || all_tasks);
}

std::vector<std::string> FilterArguments(const Filter& filter) {
  std::vector<std::string> words;
  const auto add = [&](const char* option, const auto& values) {
    for (const auto& value : values) {
      words.insert(words.end(), {option, Printable(fmt::format("{}", value))});
    }
  };
  add("--pid", filter.pids);
  add("--tid", filter.tids);
  add("--comm", filter.comms);
  add("--user", filter.users);
  add("--cgroup", filter.cgroups);
  add("--unit", filter.units);
  add("--container", filter.containers);
  add("--pod", filter.pods);
  add("--cpu", filter.cpus);
  add("--event", filter.events);
  add("--function", filter.functions);
  for (const WaitReason reason : filter.reasons) add("--reason", std::array{NameOf(reason)});
  if (filter.no_kernel) words.emplace_back("--no-kernel");
  if (filter.inlined) words.emplace_back("--inline");
  if (filter.command != 0) words.emplace_back("--only-command");
  for (const Filter& wider : filter.within) {
    words.emplace_back("within");
    std::ranges::move(FilterArguments(wider), std::back_inserter(words));
  }
  return words;
}

std::string DescribeFilter(const Filter& filter) {
  return fmt::format("{}", fmt::join(FilterArguments(filter), " "));
}

Status CheckFilter(const Filter& filter, const HostInfo& host,
                   const std::vector<EventInfo>& events) {
  if (filter.MeasuresThreadTime() && !filter.cpus.empty()) {
    return Error{Code::kInvalidArgument,
                 "a waiting thread is on no CPU, so what passes --cpu has no waits"};
  }
  for (const std::string& name : filter.events) {
    if (filter.MeasuresThreadTime() ||
        std::ranges::any_of(events, [&](const auto& event) { return IsEvent(event, name); })) {
      continue;
    }
    std::string recorded;
    for (const EventInfo& event : events) recorded += (recorded.empty() ? "" : ", ") + event.name;
    return Error{Code::kInvalidArgument,
                 fmt::format("event \"{}\" was not recorded; this window has {}. To record it, add "
                             "it to sampling.events",
                             Printable(name), recorded)};
  }
  for (const int cpu : filter.cpus) {
    if (cpu < 0 || static_cast<uint32_t>(cpu) >= host.cpus_available) {
      return Error{Code::kInvalidArgument, fmt::format("there is no CPU {}; this host has 0-{}",
                                                       cpu, host.cpus_available - 1)};
    }
  }
  for (const std::string& container : filter.containers) {
    if (!WithoutScheme(container).empty()) continue;
    return Error{
        Code::kInvalidArgument,
        fmt::format("\"{}\" is neither a container's name nor its ID", Printable(container))};
  }
  for (const std::string& pod : filter.pods) {
    const size_t parts = Split(pod, '/').size();
    if (parts <= 2 && std::cmp_equal(std::ranges::count(pod, '/') + 1, parts)) continue;
    return Error{Code::kInvalidArgument,
                 fmt::format("\"{}\" is not a pod; give NAMESPACE/NAME, or NAMESPACE/* for all of "
                             "a namespace",
                             Printable(pod))};
  }
  return {};
}

}  // namespace profd
