#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "client/commands.h"
#include "client/coverage.h"
#include "client/fleet.h"
#include "client/selection.h"
#include "lib/base/cpu_list.h"
#include "lib/base/proto_time.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

namespace profd::client {
namespace {

using Row = std::vector<std::string>;

std::string Usage(uint64_t bytes, uint64_t limit) {
  return fmt::format("{} of {}", FormatSize(bytes), FormatSize(limit));
}

std::string DescribeSampling(const v1::SamplingStatus& sampling) {
  const bool lowered = sampling.frequency() < sampling.configured_frequency();
  return fmt::format(
      "{} at {} Hz{} on CPUs {}, stacks: {}", fmt::join(sampling.events(), ", "),
      sampling.frequency(),
      lowered ? fmt::format(" (lowered from {})", sampling.configured_frequency()) : "",
      sampling.cpus(), sampling.stacks());
}

std::string DescribeWaits(const v1::WaitsStatus& waits) {
  if (!waits.recording()) return "not recorded: " + waits.absent_reason();
  const long rate = std::lround(waits.frequency());
  const bool lowered = rate < waits.configured_frequency();
  return fmt::format("{} {} a second{}; {} waiting, {} stuck", rate, rate == 1 ? "pass" : "passes",
                     lowered ? fmt::format(" (lowered from {})", waits.configured_frequency()) : "",
                     Counted(waits.waiting_threads(), "thread"),
                     FormatCount(waits.stuck_threads()));
}

std::string DescribeHistory(const v1::HistoryStatus& history) {
  if (!history.enabled()) {
    return history.bytes() == 0 ? "off"
                                : "off; " + FormatSize(history.bytes()) + " is left from before";
  }
  std::string text = fmt::format("{}, at most {}", Usage(history.bytes(), history.limit_bytes()),
                                 FormatDuration(NanosOf(history.max_age())));
  if (history.has_projected_retention()) {
    text += ", projected retention " + FormatDuration(NanosOf(history.projected_retention()));
  }
  if (!history.degraded_reason().empty()) text += "; NOT WRITING: " + history.degraded_reason();
  return text;
}

std::string DescribeUnaskedCost(const v1::Cost& cost) {
  std::vector<std::string> parts;
  for (const v1::CostPart& part : cost.parts()) {
    parts.push_back(fmt::format("{} {:.2f}%", part.name(), part.percent()));
  }
  return fmt::format(
      "{:.2f}% in the last minute, {}: {}", cost.unasked_percent(),
      cost.limit_percent() > 0 ? fmt::format("limit {}%", cost.limit_percent()) : "no limit",
      fmt::join(parts, ", "));
}

std::string DescribeTrigger(const v1::TriggerStatus& trigger) {
  std::string text = fmt::format("{} ({}{}{}): ", trigger.name(), trigger.when(),
                                 trigger.cgroup().empty() ? "" : " in ", trigger.cgroup());
  if (!trigger.unsupported_reason().empty()) {
    return text + "cannot work: " + trigger.unsupported_reason();
  }
  if (trigger.has_value())
    text +=
        fmt::format("at {:.0f}{}, ", trigger.value(), trigger.when() == "blocked" ? " stuck" : "%");
  if (trigger.fired_total() == 0) return text + "not fired";
  return text + fmt::format("fired {}, last at {}", Counted(trigger.fired_total(), "time"),
                            FormatWallTime(NanosOf(trigger.last_fired())));
}

void AddIsolatedRows(const v1::SamplingStatus& sampling, std::vector<Row>& rows) {
  const std::vector<int> all_sampled = ParseCpuList(sampling.cpus()).value_or({});
  std::vector<int> sampled;
  std::vector<int> spared;
  for (const int cpu : ParseCpuList(sampling.isolated_cpus()).value_or({})) {
    (std::ranges::binary_search(all_sampled, cpu) ? sampled : spared).push_back(cpu);
  }
  if (!spared.empty()) {
    rows.push_back({"Isolated", fmt::format("CPUs {} are not sampled; sampling.cpus can add them",
                                            FormatCpuList(spared))});
  }
  if (!sampled.empty()) {
    rows.push_back({"Isolated", fmt::format("CPUs {} are interrupted for samples; sampling.cpus "
                                            "can leave them out",
                                            FormatCpuList(sampled))});
  }
}

void AddMissingRows(const v1::GetStatusResponse& status, std::vector<Row>& rows) {
  if (status.missing_features().empty()) return;
  rows.push_back(
      {"Missing", fmt::format("on this host, with Linux {} on {}:", status.host().kernel_release(),
                              status.host().architecture())});
  for (const v1::MissingFeature& feature : status.missing_features()) {
    rows.push_back({"", fmt::format("{}: {}", feature.name(), feature.effect())});
    rows.push_back({"", "  " + feature.reason()});
  }
}

void AddRuntimeRows(const v1::GetStatusResponse& status, std::vector<Row>& rows) {
  for (const v1::RuntimeStatus& runtime : status.runtimes()) {
    if (runtime.processes() + runtime.unread_processes() == 0) continue;
    rows.push_back({"Runtime", fmt::format("{}: frames are read in {} of {} processes",
                                           runtime.name(), runtime.processes(),
                                           runtime.processes() + runtime.unread_processes())});
    for (const v1::RuntimeStatus::Unread& process : runtime.unread()) {
      rows.push_back({"", fmt::format("{} ({}) has only native frames: {}", process.name(),
                                      process.pid(), process.reason())});
    }
  }
}

void AddRecordingRows(const v1::GetStatusResponse& status, std::vector<Row>& rows) {
  for (const v1::Boot& boot : status.boots()) {
    rows.push_back({boot.index() == 0 ? "Available" : fmt::format("Boot {}", boot.index()),
                    DescribeSpan(boot.oldest(), boot.newest())});
  }
  rows.push_back({"Sampling", DescribeSampling(status.sampling())});
  AddIsolatedRows(status.sampling(), rows);
  if (status.has_waits()) rows.push_back({"Waits", DescribeWaits(status.waits())});
  AddRuntimeRows(status, rows);
  rows.push_back(
      {"Samples", fmt::format("{} kept, {} lost; {} lost", FormatCount(status.samples_total()),
                              FormatCount(status.lost_samples_total()),
                              Counted(status.lost_tracking_total(), "tracking record"))});
  if (const v1::StackStatus& stacks = status.stacks(); stacks.unwound_total() > 0) {
    rows.push_back(
        {"Stacks", fmt::format("{:.1f}% whole", 100.0 * static_cast<double>(stacks.whole_total()) /
                                                    static_cast<double>(stacks.unwound_total()))});
  }
  for (const std::string& line : DescribeHoles(status.recent_holes()))
    rows.push_back({"Hole", line});
}

void AddStorageRows(const v1::GetStatusResponse& status, std::vector<Row>& rows) {
  const v1::BufferStatus& buffer = status.buffer();
  const v1::CapturesStatus& captures = status.captures();
  const v1::SymbolsStatus& symbols = status.symbols();
  rows.push_back({"Buffer", fmt::format("{} in {}, at most {}", Counted(buffer.samples(), "sample"),
                                        Usage(buffer.bytes(), buffer.limit_bytes()),
                                        FormatDuration(NanosOf(buffer.max_age())))});
  rows.push_back({"History", DescribeHistory(status.history())});
  rows.push_back({"Symbols", fmt::format("{} in {}", Counted(symbols.files(), "file"),
                                         Usage(symbols.bytes(), symbols.limit_bytes()))});
  rows.push_back({"Captures", fmt::format("{} ready and {} pending, in {}", captures.ready(),
                                          captures.pending(),
                                          Usage(captures.bytes(), captures.limit_bytes()))});
}

std::string DescribeStatus(const v1::GetStatusResponse& status) {
  std::vector<Row> rows;
  AddRecordingRows(status, rows);
  AddStorageRows(status, rows);
  for (const v1::TriggerStatus& trigger : status.triggers()) {
    rows.push_back({"Trigger", DescribeTrigger(trigger)});
  }
  rows.push_back(
      {"Cost", fmt::format("{:.2f}% of all CPUs since the start, {} resident, {} locked in rings",
                           status.cost().cpu_percent(), FormatSize(status.cost().rss_bytes()),
                           FormatSize(status.sampling().ring_bytes()))});
  if (!status.cost().parts().empty()) {
    rows.push_back({"Unasked", DescribeUnaskedCost(status.cost())});
  }
  if (const v1::ServerStatus& server = status.server(); !server.listen().empty()) {
    rows.push_back({"TCP", fmt::format("{}, certificate valid until {}", server.listen(),
                                       FormatWallTime(NanosOf(server.certificate_expires())))});
  }
  if (!status.labels().empty()) rows.push_back({"Labels", FormatLabels(status.labels())});
  AddMissingRows(status, rows);
  for (const std::string& warning : status.warnings()) rows.push_back({"Warning", warning});
  return Printable(fmt::format("profd {} on {} is {} (pid {}, up {})", status.version(),
                               status.host().hostname(),
                               status.recording() ? "recording" : "NOT RECORDING", status.pid(),
                               FormatDuration(NanosOf(status.uptime())))) +
         "\n" + FormatTable(rows);
}

Row BriefStatus(const v1::GetStatusResponse& status, const HostOutcome& outcome) {
  const auto& boots = status.boots();
  return {outcome.host,
          status.recording() ? "recording" : "NOT RECORDING",
          status.version(),
          boots.empty() ? "-" : FormatWallTime(NanosOf(boots.begin()->oldest())),
          FormatCount(status.lost_samples_total()),
          fmt::format("{:.2f}%", status.cost().cpu_percent()),
          FormatDuration(outcome.clock_skew.value_or(0) / kMillisecond * kMillisecond),
          fmt::format("{}", fmt::join(status.warnings(), "; "))};
}

Result<int> RunStatus(Session& session, const Arguments& /*arguments*/) {
  std::vector<Row> rows = {
      {"HOST", "STATE", "VERSION", "OLDEST", "LOST", "CPU", "SKEW", "WARNINGS"}};
  for (const Target& target : session.targets) rows.push_back({target.name, "no answer"});
  const auto outcomes =
      ForEachHost(session, [&](Connection& connection, HostOutcome& outcome) -> Status {
        PROFD_ASSIGN(const v1::GetStatusResponse status, connection.GetStatus());
        outcome.json.AddFieldsOf(status);
        if (!session.many_hosts) outcome.text = DescribeStatus(status);
        rows[outcome.index + 1] = BriefStatus(status, outcome);
        if (status.recording()) return {};
        return Error{Code::kFailedPrecondition,
                     "profd is running but not recording; see `journalctl -u profd`"};
      });
  if (session.many_hosts && !session.json) PROFD_TRY(session.console.Print(FormatTable(rows)));
  return Conclude(session, outcomes);
}

}  // namespace

Command StatusCommand() {
  return {.name = "status",
          .summary = "Show health, the time range available, loss and profd's own cost",
          .examples = R"(  profctl status
  profctl status --json | jq .buffer.oldest
  profctl --hosts-file web.txt status)",
          .run = RunStatus};
}

}  // namespace profd::client
