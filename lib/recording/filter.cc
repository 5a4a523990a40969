#include "lib/recording/filter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "lib/base/text.h"
#include "lib/recording/event_names.h"
#include "lib/recording/name_pattern.h"

namespace profd {
namespace {

constexpr size_t kShortestContainerId = 32;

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

// Kubernetes shows IDs as "containerd://ID".
std::string_view WithoutScheme(std::string_view id) { return BaseName(id); }

bool InContainer(std::string_view path, std::string_view prefix) {
  return std::ranges::any_of(Split(path, '/'), [&](std::string_view part) {
    const std::string_view id = ContainerIdIn(part);
    return !id.empty() && id.starts_with(WithoutScheme(prefix));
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

bool PathPasses(const Filter& filter, std::string_view path) {
  return EmptyOrAny(filter.cgroups, [&](const auto& cgroup) { return InCgroup(path, cgroup); }) &&
         EmptyOrAny(filter.units, [&](const auto& unit) { return InUnit(path, unit); }) &&
         EmptyOrAny(filter.containers, [&](const auto& id) { return InContainer(path, id); });
}

// `own_name` is the thread's, or that of the program of an exec.
bool TaskPasses(const Filter& filter, const StoredThread& thread, std::string_view own_name,
                const Dictionary& dictionary) {
  const StoredProcess& process = dictionary.processes[thread.process];
  const std::string& path = dictionary.cgroups[thread.cgroup].path;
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
         PathPasses(filter, path) &&
         (filter.command == 0 || std::ranges::count(process.commands, filter.command) > 0) &&
         std::ranges::all_of(filter.within, passes);
}

}  // namespace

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

bool Filter::MatchesCgroup(std::string_view path) const {
  return CanMatchCgroups() && PathPasses(*this, path) &&
         std::ranges::all_of(within, [&](const Filter& wider) { return PathPasses(wider, path); });
}

bool Filter::CanMatchCgroups() const {
  const bool names_cgroups = !cgroups.empty() || !units.empty() || !containers.empty();
  const bool all_tasks =
      pids.empty() && comms.empty() && users.empty() && command == 0 && CanMatchExecs();
  return !hides_cgroups && (names_cgroups || all_tasks);
}

// The ID in "ID", "docker-ID.scope", "cri-containerd-ID.scope", "crio-ID", "libpod-ID.scope" or
// "kubepods-podUID.slice:cri-containerd:ID". A container's monitor is not the container.
std::string_view ContainerIdIn(std::string_view part) {
  if (part.find("-conmon-") != std::string_view::npos) return {};
  if (part.ends_with(".scope")) part.remove_suffix(std::string_view(".scope").size());
  part.remove_prefix(part.find_last_of("-:") + 1);
  const bool hex = part.find_first_not_of("0123456789abcdef") == std::string_view::npos;
  return hex && part.size() >= kShortestContainerId ? part : std::string_view();
}

std::string_view ContainerOf(std::string_view path) {
  std::string_view innermost;
  for (const std::string_view part : Split(path, '/')) {
    if (const std::string_view id = ContainerIdIn(part); !id.empty()) innermost = id;
  }
  return innermost;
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
    const std::string_view id = WithoutScheme(container);
    if (id.empty() || id.find_first_not_of("0123456789abcdef") != std::string_view::npos) {
      return Error{Code::kInvalidArgument,
                   fmt::format("\"{}\" is not a container ID; give the first hex digits that "
                               "`docker ps` or `crictl ps` shows, not the name",
                               Printable(container))};
    }
  }
  return {};
}

}  // namespace profd
