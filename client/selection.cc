#include "client/selection.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "client/console.h"
#include "client/fitting.h"
#include "lib/base/cpu_list.h"
#include "lib/base/proto_time.h"
#include "lib/base/text.h"
#include "lib/base/typed_text.h"
#include "lib/base/units.h"
#include "lib/recording/event_names.h"
#include "lib/recording/filter.h"
#include "lib/recording/wait.h"

namespace profd::client {
namespace {

constexpr Nanos kDefaultLast = 30 * kSecond;
constexpr Nanos kDefaultSpan = kMinute;

struct WallSpan {
  Nanos since = 0;
  std::optional<Nanos> until;
};

Result<Nanos> Length(const Arguments& arguments, std::string_view name, Nanos fallback) {
  PROFD_ASSIGN(const Nanos length, arguments.Duration(name, fallback));
  if (length == 0) return UsageError(fmt::format("{} must be longer than 0", name));
  return length;
}

Result<Nanos> UntilAfter(const Arguments& arguments, Nanos since, Nanos wall_now) {
  PROFD_ASSIGN(const Nanos until, arguments.WallTime("--until", wall_now));
  if (until > since) return until;
  // At 14:33, "--since 14:30 --until 14:35" does not mean yesterday's 14:35.
  if (IsTimeOfDay(arguments.Text("--until"))) {
    const Nanos soon = arguments.WallTime("--until", wall_now + kHour).value_or(until);
    if (soon > since) return soon;
  }
  return UsageError(fmt::format("--until ({}) is not after --since ({})", FormatWallTime(until),
                                FormatWallTime(since)));
}

// Nothing if the window is only a length.
Result<std::optional<WallSpan>> ParseSpan(const Arguments& arguments, Nanos wall_now) {
  if (arguments.Has("--around")) {
    PROFD_TRY(arguments.Refuse({"--last", "--since", "--until"},
                               "cannot go with --around, whose length is --span"));
    PROFD_ASSIGN(const Nanos middle, arguments.WallTime("--around", wall_now));
    PROFD_ASSIGN(const Nanos span, Length(arguments, "--span", kDefaultSpan));
    return WallSpan{middle - span / 2, middle - span / 2 + span};
  }
  PROFD_TRY(arguments.Refuse({"--span"}, "goes with --around"));
  if (arguments.Has("--since")) {
    PROFD_TRY(arguments.Refuse({"--last"}, "cannot go with --since; end the window with --until"));
    PROFD_ASSIGN(const Nanos since, arguments.WallTime("--since", wall_now));
    if (!arguments.Has("--until")) return WallSpan{since};
    PROFD_ASSIGN(const Nanos until, UntilAfter(arguments, since, wall_now));
    return WallSpan{since, until};
  }
  if (!arguments.Has("--until")) return std::nullopt;
  if (!arguments.Has("--last")) return UsageError("--until needs --since or --last");
  PROFD_ASSIGN(const Nanos until, arguments.WallTime("--until", wall_now));
  PROFD_ASSIGN(const Nanos last, Length(arguments, "--last", kDefaultLast));
  return WallSpan{until - last, until};
}

// An empty value, as from an unset shell variable, must not quietly select everything.
Result<std::vector<std::string>> Items(const Arguments& arguments, std::string_view name,
                                       std::string_view separators) {
  std::vector<std::string> items;
  for (std::string value : arguments.All(name)) {
    for (char& c : value) c = separators.find(c) == separators.npos ? c : '\0';
    const size_t earlier = items.size();
    for (const std::string_view item : Split(value, '\0')) {
      if (!Trim(item).empty()) items.push_back(Printable(Trim(item)));
    }
    if (items.size() == earlier) return UsageError(fmt::format("{} is empty", name));
  }
  return items;
}

Status AddIds(const Arguments& arguments, std::string_view name, std::string_view kind,
              google::protobuf::RepeatedField<int32_t>& ids) {
  // As pidof and pgrep print them, too.
  PROFD_ASSIGN(const auto items, Items(arguments, name, ", \n"));
  for (const std::string& item : items) {
    const auto id = ParseInteger<int32_t>(item);
    if (!id || *id < 0) {
      return UsageError(
          fmt::format("{}: \"{}\" is not a {} ID; names go with --comm", name, item, kind));
    }
    ids.Add(*id);
  }
  return {};
}

Status AddCpus(const Arguments& arguments, v1::Filter& filter) {
  PROFD_ASSIGN(const auto items, Items(arguments, "--cpu", ","));
  for (const std::string& item : items) {
    const auto cpus = ParseCpuList(item);
    if (!cpus.ok()) return UsageError("--cpu: " + cpus.error().message);
    for (const int cpu : *cpus) filter.add_cpus(cpu);
  }
  return {};
}

Status AddEvents(const Arguments& arguments, v1::Filter& filter) {
  PROFD_ASSIGN(const auto items, Items(arguments, "--event", ","));
  for (const std::string& item : items) {
    const EventName* event = FindEvent(NormalizeTyped(item));
    if (event == nullptr) {
      std::vector<std::string> names;
      for (const EventName& known : kEventNames) names.emplace_back(known.name);
      return UsageError(fmt::format("--event: \"{}\" is not an event; the nearest is {}", item,
                                    NearestName(item, names)));
    }
    filter.add_events(std::string(event->name));
  }
  return {};
}

Status AddMeasure(const Arguments& arguments, v1::Filter& filter) {
  PROFD_ASSIGN(const auto items, Items(arguments, "--reason", ", "));
  for (const std::string& item : items) {
    const std::optional<WaitReason> reason = FindWaitReason(NormalizeTyped(item));
    if (!reason) {
      return UsageError(fmt::format("--reason: \"{}\" is not one of {}", item,
                                    fmt::join(std::span(kWaitReasonNames).subspan(1), ", ")));
    }
    filter.add_reasons(std::string(NameOf(*reason)));
  }
  if (arguments.Has("--wall")) {
    PROFD_TRY(arguments.Refuse({"--waits"}, "cannot go with --wall, which includes the waits"));
    filter.set_measure(v1::MEASURE_WALL);
  } else if (arguments.Has("--waits") || !items.empty()) {
    filter.set_measure(v1::MEASURE_WAITS);
  } else {
    return {};
  }
  return arguments.Refuse({"--cpu", "--event"}, "is for CPU samples, and cannot go with waits");
}

Status AddGroups(const Arguments& arguments, v1::Filter& filter) {
  PROFD_ASSIGN(const auto cgroups, Items(arguments, "--cgroup", ""));
  for (const std::string& cgroup : cgroups) {
    const std::string closed = cgroup + "/";
    std::string_view rest = closed;
    TakePrefix(rest, "/sys/fs/cgroup/");
    std::string path;
    for (const std::string_view part : Split(rest, '/')) path += "/" + std::string(part);
    filter.add_cgroups(path.empty() ? "/" : path);
  }
  PROFD_ASSIGN(const auto units, Items(arguments, "--unit", ","));
  for (const std::string& unit : units) filter.add_units(unit);
  PROFD_ASSIGN(const auto containers, Items(arguments, "--container", ", \n"));
  for (const std::string& container : containers) {
    filter.add_containers(std::string(WithoutScheme(container)));
  }
  PROFD_ASSIGN(const auto pods, Items(arguments, "--pod", ", \n"));
  for (const std::string& pod : pods) filter.add_pods(pod);
  return {};
}

}  // namespace

OptionGroup WindowOptions() {
  return {"Window",
          {{"--last", "D", "This long, up to now: 30s, 1.5m, 1h30m [30s]"},
           {"--since", "T", "From 14:32, \"10m ago\", RFC 3339 or @EPOCH"},
           {"--until", "T", "Up to this time [now]"},
           {"--around", "T", "Centred on this time"},
           {"--span", "D", "The whole length, for --around [1m]"},
           {"--after", "D", "Wait, and end the window this much later"},
           {"--boot", "N", "0 is this boot, -1 the one before"}}};
}

OptionGroup FilterOptions() {
  return {"Filter",
          {{"--pid", "PID,...", "These processes", true},
           {"--tid", "TID,...", "These threads", true},
           {"--comm", "NAME", "Processes or threads of this name; * is any text", true},
           {"--user", "USER,...", "Processes of these users, by name or ID", true},
           {"--cgroup", "PATH", "This cgroup and its descendants", true},
           {"--unit", "UNIT,...", "These systemd units", true},
           {"--container", "NAME,...", "These containers, by name or ID; * is any text", true},
           {"--pod", "NAMESPACE/NAME,...", "These Kubernetes pods; * is any text", true},
           {"--cpu", "LIST", "These CPUs, such as 0-3,8", true},
           {"--event", "NAME,...", "These of the sampled events", true},
           {"--function", "PATTERN", "Stacks with this function; * is any text", true},
           {"--reason", "R,...",
            "Waits for cpu, throttled, lock, condition, disk, memory, network, pipe, child, sleep, "
            "poll, stopped or other",
            true},
           {"--no-kernel", "", "Count kernel time for the user function that called"},
           {"--inline", "", "Show inlined native functions as frames; needs debug information"}}};
}

OptionGroup FilterOptionsWithout(std::initializer_list<std::string_view> names) {
  OptionGroup group = FilterOptions();
  for (const std::string_view name : names)
    std::erase_if(group.options, [&](const Option& option) { return option.name == name; });
  return group;
}

OptionGroup MeasureOptions() {
  return {"Measure (default: time on the CPUs)",
          {{"--waits", "", "Time off the CPUs, in threads"},
           {"--wall", "", "Running and waiting together"}}};
}

bool IsTimeOfDay(std::string_view text) { return Trim(text).find(':') <= 2; }

Result<v1::Window> ParseWindow(const Arguments& arguments, Nanos wall_now, bool absolute) {
  v1::Window window;
  if (arguments.Has("--boot")) {
    PROFD_ASSIGN(const int boot, arguments.Integer("--boot", 0, -9999, 0));
    window.set_boot(boot);
  }
  PROFD_ASSIGN(std::optional<WallSpan> span, ParseSpan(arguments, wall_now));
  PROFD_ASSIGN(const Nanos last, Length(arguments, "--last", kDefaultLast));
  PROFD_ASSIGN(const Nanos after, arguments.Duration("--after", 0));
  // An earlier boot ends at a time of its own on each host.
  if (absolute && window.boot() == 0) {
    if (!span) span = WallSpan{wall_now - last};
    span->until = span->until.value_or(wall_now);
  }
  if (!span) {
    SetNanos(window.mutable_last(), last);
    if (after > 0) SetNanos(window.mutable_after(), after);
  } else if (span->since >= span->until.value_or(wall_now) + after) {
    return UsageError(fmt::format("--since ({}) is in the future; add --until to wait for it",
                                  FormatWallTime(span->since)));
  } else {
    SetNanos(window.mutable_since(), std::max<Nanos>(span->since, 0));
    if (span->until) {
      SetNanos(window.mutable_until(), *span->until + after);
    } else if (after > 0) {
      SetNanos(window.mutable_after(), after);
    }
  }
  return window;
}

Result<v1::Filter> ParseFilter(const Arguments& arguments) {
  v1::Filter filter;
  PROFD_TRY(AddIds(arguments, "--pid", "process", *filter.mutable_pids()));
  PROFD_TRY(AddIds(arguments, "--tid", "thread", *filter.mutable_tids()));
  // A thread's name may be empty, or have spaces and commas anywhere.
  for (const std::string& comm : arguments.All("--comm")) filter.add_comms(Printable(comm));
  PROFD_TRY(AddGroups(arguments, filter));
  PROFD_TRY(AddCpus(arguments, filter));
  PROFD_TRY(AddEvents(arguments, filter));
  PROFD_TRY(AddMeasure(arguments, filter));
  PROFD_ASSIGN(const auto users, Items(arguments, "--user", ","));
  for (const std::string& user : users) filter.add_users(user);
  // A template's name has commas.
  PROFD_ASSIGN(const auto functions, Items(arguments, "--function", ""));
  for (const std::string& function : functions) filter.add_functions(PatternOfShortened(function));
  filter.set_no_kernel(arguments.Has("--no-kernel"));
  filter.set_inlined(arguments.Has("--inline"));
  return filter;
}

Status ParseLabels(const Arguments& arguments, LabelMap& labels) {
  for (const std::string& label : arguments.All("--label")) {
    const size_t equals = label.find('=');
    const std::string key = Printable(Trim(std::string_view(label).substr(0, equals)));
    if (equals == label.npos || key.empty()) {
      return UsageError(
          fmt::format("--label: \"{}\" is not KEY=VALUE, such as ticket=OPS-12", label));
    }
    labels[key] = Printable(Trim(std::string_view(label).substr(equals + 1)));
  }
  return {};
}

std::string FormatLabels(const LabelMap& labels) {
  std::string text;
  for (const auto& [key, value] :
       std::map<std::string, std::string>(labels.begin(), labels.end())) {
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", key, value);
  }
  return text;
}

Nanos TimeUntilEnd(const v1::Window& window, Nanos wall_now) {
  const Nanos end = window.has_until() ? NanosOf(window.until()) : wall_now;
  return std::max<Nanos>(end + NanosOf(window.after()) - wall_now, 0);
}

void AnnounceWait(Console& console, const v1::Window& window) {
  if (const Nanos wait = TimeUntilEnd(window, WallNow()); wait > kSecond / 2) {
    console.Note(fmt::format("Waiting {} for the window to end.", FormatDuration(wait)));
  }
}

}  // namespace profd::client
