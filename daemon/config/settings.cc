#include "daemon/config/settings.h"

#include <sys/un.h>

#include <span>

#include "daemon/config/loader.h"
#include "daemon/config/value_types.h"

namespace profd {
namespace {

// In the order of the enumerators.
constexpr std::string_view kStackModes[] = {"unwind", "fp", "none"};
constexpr std::string_view kTriggerKinds[] = {
    "cpu", "cpu_pressure", "memory_pressure", "io_pressure", "throttling", "oom_kill", "blocked"};

// Small enough for any use, and large enough to catch a size whose unit was forgotten.
constexpr uint64_t kLeastDisk = 16 * kKiB;

template <typename Field, typename T>
Setting Bind(std::string key, Field& field, const ValueType<T>& type) {
  return {std::move(key),
          [&field, parse = type.parse](const SettingValue& value) -> Status {
            PROFD_ASSIGN(const T parsed, parse(value));
            field = static_cast<Field>(parsed);
            return {};
          },
          [&field, print = type.print] { return print(static_cast<T>(field)); }};
}

Setting BindCpus(std::string key, SamplingConfig& sampling) {
  return {std::move(key),
          [&sampling](const SettingValue& value) -> Status {
            PROFD_ASSIGN(const CpuChoice choice, CpusType().parse(value));
            sampling.cpus = choice.cpus;
            sampling.isolated_cpus_too = choice.all;
            return {};
          },
          [&sampling] { return CpusType().print({sampling.cpus, sampling.isolated_cpus_too}); }};
}

ValueType<size_t> OneOf(std::span<const std::string_view> names) {
  return ChoiceType({names.begin(), names.end()});
}

}  // namespace

std::vector<Setting> SettingsOf(Config& config) {
  auto& [sampling, waits, tracking, buffer, history, captures, symbols, server, http, alerts,
         labels, triggers, state_dir] = config;
  return {
      Bind("state_dir", state_dir, RequiredTextType()),
      Bind("sampling.events", sampling.events, EventsType()),
      Bind("sampling.frequency", sampling.frequency, IntegerType(1, 100'000)),
      BindCpus("sampling.cpus", sampling),
      Bind("sampling.stacks", sampling.stacks, OneOf(kStackModes)),
      Bind("sampling.stack_bytes", sampling.stack_bytes, StackSizeType()),
      Bind("sampling.ring_memory", sampling.ring_memory, AutoSizeType(16 * kKiB)),
      Bind("sampling.include_idle", sampling.include_idle, BooleanType()),
      Bind("sampling.max_cpu_percent", sampling.max_cpu_percent, PercentType()),
      Bind("sampling.runtimes", sampling.runtimes, ChoicesType({"python", "java"})),
      Bind("waits.frequency", waits.frequency, IntegerType(0, 1000)),
      Bind("waits.max_cpu_percent", waits.max_cpu_percent, PercentType()),
      Bind("tracking.text_poke", tracking.text_poke, BooleanType()),
      Bind("buffer.memory", buffer.memory, SizeType(kMiB)),
      Bind("buffer.max_age", buffer.max_age, DurationType(kSecond)),
      Bind("history.disk", history.disk, SizeType(kLeastDisk, "off")),
      Bind("history.max_age", history.max_age, DurationType(kSecond, kNever, "off")),
      Bind("captures.disk", captures.disk, SizeType(kLeastDisk, "off")),
      Bind("captures.max_age", captures.max_age, DurationType(kSecond)),
      Bind("captures.command", captures.command, CommandType()),
      Bind("captures.command_user", captures.command_user, RequiredTextType()),
      Bind("captures.command_timeout", captures.command_timeout, DurationType(kMillisecond)),
      Bind("captures.command_retries", captures.command_retries, IntegerType(0, 100)),
      Bind("symbols.disk", symbols.disk, SizeType(kLeastDisk, "off")),
      Bind("symbols.debuginfod", symbols.debuginfod, UrlsType()),
      Bind("server.socket", server.socket, RequiredTextType(sizeof(sockaddr_un::sun_path) - 1)),
      Bind("server.group", server.group, TextType()),
      Bind("server.listen", server.listen, ListenAddressType()),
      Bind("server.max_exports", server.max_exports, IntegerType(1, 1024)),
      Bind("server.idle_timeout", server.idle_timeout, DurationType(100 * kMillisecond)),
      Bind("server.tls.cert", server.tls.cert, TextType()),
      Bind("server.tls.key", server.tls.key, TextType()),
      Bind("server.tls.client_ca", server.tls.client_ca, TextType()),
      Bind("server.tls.readers", server.tls.readers, NamesType()),
      Bind("server.tls.admins", server.tls.admins, NamesType()),
      Bind("http.listen", http.listen, ListenAddressType()),
      Bind("http.token_file", http.token_file, TextType()),
      Bind("http.read_token_file", http.read_token_file, TextType()),
      Bind("http.tls.cert", http.tls.cert, TextType()),
      Bind("http.tls.key", http.tls.key, TextType()),
      Bind("alerts.before", alerts.before, DurationType(0)),
      Bind("alerts.after", alerts.after, DurationType(0, kHour)),
      Bind("alerts.forward.label", alerts.forward.label, RequiredTextType()),
      Bind("alerts.forward.hosts", alerts.forward.hosts, HostsType()),
      Bind("alerts.forward.tls.cert", alerts.forward.cert, TextType()),
      Bind("alerts.forward.tls.key", alerts.forward.key, TextType()),
      Bind("alerts.forward.tls.ca", alerts.forward.ca, TextType()),
  };
}

std::vector<Setting> SettingsOf(TriggerConfig& trigger) {
  return {
      Bind("name", trigger.name, RequiredTextType(64)),
      Bind("when", trigger.when, OneOf(kTriggerKinds)),
      Bind("above", trigger.above, PercentType()),
      Bind("for", trigger.sustained, DurationType(0)),
      Bind("cgroup", trigger.cgroup, CgroupType()),
      Bind("before", trigger.before, DurationType(0)),
      Bind("after", trigger.after, DurationType(0, kHour)),
      Bind("cooldown", trigger.cooldown, DurationType(0)),
  };
}

std::string_view NameOf(StackMode mode) { return kStackModes[static_cast<size_t>(mode)]; }
std::string_view NameOf(TriggerKind kind) { return kTriggerKinds[static_cast<size_t>(kind)]; }

}  // namespace profd
