#include "lib/query/convert.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "lib/base/proto_time.h"
#include "lib/base/text.h"

namespace profd {
namespace {

constexpr int64_t kLatestSeconds = 7'258'118'400;  // The year 2200.
constexpr int kMaxFilterValues = 1024;
constexpr size_t kMaxFilterValueBytes = 4096;
constexpr size_t kMaxListedHoles = 1000;

template <typename... Args>
Error Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return {Code::kInvalidArgument, fmt::format(format, std::forward<Args>(args)...)};
}

template <typename Time>
Result<Nanos> Checked(const Time& time, std::string_view field) {
  if (time.seconds() < 0 || time.nanos() < 0) return Invalid("{} must not be negative", field);
  if (time.seconds() > kLatestSeconds || time.nanos() >= kSecond) {
    return Invalid("{} is too large", field);
  }
  return NanosOf(time);
}

// Undoes Printable. Text that Printable cannot have made stays as it is.
std::string RawName(const std::string& text) {
  std::string raw;
  for (std::string_view rest = text; !rest.empty();) {
    const auto byte =
        rest.starts_with("\\x") && rest.size() >= 4 ? FromHex(rest.substr(2, 2)) : std::nullopt;
    raw += byte ? (*byte)[0] : rest[0];
    rest.remove_prefix(byte ? 4 : 1);
  }
  return Printable(raw) == text ? raw : text;
}

template <typename Values, typename Value>
Status TakeList(const Values& values, std::string_view field, std::vector<Value>& list) {
  if (values.size() > kMaxFilterValues) {
    return Invalid("filter.{} has {} values; the limit is {}", field, values.size(),
                   kMaxFilterValues);
  }
  for (const Value& value : values) {
    if constexpr (std::is_integral_v<Value>) {
      if (value < 0) return Invalid("filter.{} has {}, which is negative", field, value);
    } else if (value.size() > kMaxFilterValueBytes) {
      return Invalid("filter.{} has a value of more than {} bytes", field, kMaxFilterValueBytes);
    } else if (value.empty() && field != "comms") {
      // Most likely an unset shell variable, which must not widen the filter.
      return Invalid("filter.{} has an empty value", field);
    }
    list.push_back(value);
  }
  return {};
}

Status TakeMeasure(const v1::Filter& filter, Filter& taken) {
  std::vector<std::string> names;
  PROFD_TRY(TakeList(filter.reasons(), "reasons", names));
  for (const std::string& name : names) {
    const std::optional<WaitReason> reason = FindWaitReason(name);
    if (!reason) {
      return Invalid("filter.reasons has \"{}\", which is not one of {}", Printable(name),
                     fmt::join(std::span(kWaitReasonNames).subspan(1), ", "));
    }
    taken.reasons.push_back(*reason);
  }
  if (!v1::Measure_IsValid(filter.measure()))
    return Invalid("filter.measure is unknown to this profd");
  if (filter.measure() == v1::MEASURE_WAITS || !names.empty()) taken.measure = Measure::kWaits;
  if (filter.measure() == v1::MEASURE_WALL) taken.measure = Measure::kWall;
  return {};
}

}  // namespace

Result<Nanos> FromProto(const google::protobuf::Duration& duration, std::string_view field) {
  return Checked(duration, field);
}

Result<Nanos> FromProto(const google::protobuf::Timestamp& wall_time, std::string_view field) {
  return Checked(wall_time, field);
}

Result<WindowSpec> FromProto(const v1::Window& window) {
  if (window.has_command()) return Invalid("this call cannot take a command's window");
  if (window.has_last() && window.has_since()) {
    return Invalid("a window has either \"last\" or \"since\", not both");
  }
  WindowSpec spec;
  if (window.has_last()) {
    PROFD_ASSIGN(spec.last, FromProto(window.last(), "window.last"));
  }
  if (window.has_since()) {
    PROFD_ASSIGN(spec.wall_since, FromProto(window.since(), "window.since"));
  }
  if (window.has_until()) {
    PROFD_ASSIGN(spec.wall_until, FromProto(window.until(), "window.until"));
  }
  PROFD_ASSIGN(spec.after, FromProto(window.after(), "window.after"));
  if (window.has_boot()) spec.boot = window.boot();
  return spec;
}

Result<Filter> FromProto(const v1::Filter& filter) {
  Filter taken;
  PROFD_TRY(TakeList(filter.pids(), "pids", taken.pids));
  PROFD_TRY(TakeList(filter.comms(), "comms", taken.comms));
  PROFD_TRY(TakeList(filter.cgroups(), "cgroups", taken.cgroups));
  PROFD_TRY(TakeList(filter.units(), "units", taken.units));
  PROFD_TRY(TakeList(filter.containers(), "containers", taken.containers));
  PROFD_TRY(TakeList(filter.pods(), "pods", taken.pods));
  PROFD_TRY(TakeList(filter.cpus(), "cpus", taken.cpus));
  PROFD_TRY(TakeList(filter.events(), "events", taken.events));
  PROFD_TRY(TakeList(filter.tids(), "tids", taken.tids));
  PROFD_TRY(TakeList(filter.users(), "users", taken.users));
  PROFD_TRY(TakeList(filter.functions(), "functions", taken.functions));
  taken.no_kernel = filter.no_kernel();
  taken.inlined = filter.inlined();
  PROFD_TRY(TakeMeasure(filter, taken));
  for (std::string& comm : taken.comms) comm = RawName(comm);
  return taken;
}

Result<Labels> FromProto(const ProtoLabels& labels) {
  if (labels.size() > kMaxCaptureLabels) {
    return Invalid("there are {} labels; the limit is {}", labels.size(), kMaxCaptureLabels);
  }
  Labels taken;
  for (const auto& [name, value] : labels) {
    if (name.empty() || name.size() > kMaxLabelNameBytes || Printable(name) != name) {
      return Invalid("a label's name must have 1 to {} printable bytes", kMaxLabelNameBytes);
    }
    if (value.size() > kMaxLabelValueBytes) {
      return Invalid("label {} is longer than {} bytes", name, kMaxLabelValueBytes);
    }
    taken[name] = value;
  }
  return taken;
}

Status CheckAtMost(std::string_view field, uint32_t value, uint32_t most) {
  if (value <= most) return {};
  return Invalid("{} is {}; the most is {}", field, value, most);
}

google::protobuf::Duration ToDuration(Nanos duration) {
  google::protobuf::Duration message;
  SetNanos(&message, duration);
  return message;
}

google::protobuf::Timestamp ToTimestamp(Nanos wall_time) {
  google::protobuf::Timestamp message;
  SetNanos(&message, wall_time);
  return message;
}

ProtoLabels ToProto(const Labels& labels) {
  ProtoLabels message;
  for (const auto& [name, value] : labels) message[Printable(name)] = Printable(value);
  return message;
}

v1::Filter ToProto(const Filter& filter) {
  v1::Filter message;
  for (const int32_t pid : filter.pids) message.add_pids(pid);
  for (const std::string& comm : filter.comms) message.add_comms(Printable(comm));
  for (const std::string& cgroup : filter.cgroups) message.add_cgroups(Printable(cgroup));
  for (const std::string& unit : filter.units) message.add_units(Printable(unit));
  for (const std::string& id : filter.containers) message.add_containers(Printable(id));
  for (const std::string& pod : filter.pods) message.add_pods(Printable(pod));
  for (const int cpu : filter.cpus) message.add_cpus(cpu);
  for (const std::string& event : filter.events) message.add_events(Printable(event));
  for (const int32_t tid : filter.tids) message.add_tids(tid);
  for (const std::string& user : filter.users) message.add_users(Printable(user));
  for (const std::string& function : filter.functions) message.add_functions(Printable(function));
  message.set_no_kernel(filter.no_kernel);
  message.set_inlined(filter.inlined);
  for (const WaitReason reason : filter.reasons) message.add_reasons(std::string(NameOf(reason)));
  return message;
}

v1::Host ToProto(const HostInfo& host) {
  v1::Host message;
  message.set_hostname(Printable(host.hostname));
  message.set_boot_id(Printable(host.boot_id));
  message.set_kernel_release(Printable(host.kernel_release));
  message.set_architecture(Printable(host.architecture));
  message.set_cpu_model(Printable(host.cpu_model));
  message.set_memory_bytes(host.memory_bytes);
  message.set_cpus_available(host.cpus_available);
  message.set_cpus_online(host.cpus_online);
  return message;
}

v1::Hole ToProto(const Hole& hole, Nanos wall_offset) {
  static_assert(v1::HoleCause_MAX == kHoleCauses, "the API lists the causes in the same order");
  v1::Hole message;
  message.set_cause(static_cast<v1::HoleCause>(static_cast<int>(hole.cause) + 1));
  *message.mutable_start() = ToTimestamp(hole.begin + wall_offset);
  *message.mutable_end() = ToTimestamp(hole.end + wall_offset);
  if (hole.cpu >= 0) message.set_cpu(hole.cpu);
  message.set_count(hole.count);
  return message;
}

v1::Coverage ToCoverage(const Window& window, const WindowFacts& facts) {
  v1::Coverage message;
  *message.mutable_start() = ToTimestamp(window.begin + window.wall_offset);
  *message.mutable_end() = ToTimestamp(window.end + window.wall_offset);
  *message.mutable_held_start() = ToTimestamp(facts.held_begin + window.wall_offset);
  *message.mutable_held_end() = ToTimestamp(facts.held_end + window.wall_offset);
  message.set_complete(facts.holes.empty());
  message.set_wait_passes(facts.passes);
  const size_t listed = std::min(facts.holes.size(), kMaxListedHoles);
  for (const Hole& hole : std::span(facts.holes).first(listed)) {
    *message.add_holes() = ToProto(hole, window.wall_offset);
  }
  message.set_holes_omitted(facts.holes.size() - listed);
  message.set_boot_id(Printable(window.boot_id));
  return message;
}

}  // namespace profd
