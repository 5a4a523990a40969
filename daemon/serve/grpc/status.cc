#include "daemon/serve/grpc/status.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "daemon/config/loader.h"
#include "daemon/keep/history/history.h"
#include "daemon/keep/symbols/symbol_store.h"
#include "daemon/serve/grpc/host_limits.h"
#include "daemon/serve/grpc/liveness.h"
#include "daemon/serve/grpc/proc_tree.h"
#include "daemon/watch/host_monitor.h"
#include "lib/base/cpu_list.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "lib/query/convert.h"
#include "lib/query/recording.h"

namespace profd {
namespace {

using Response = v1::GetStatusResponse;

void Warn(Response& response, std::string_view warning) {
  if (!warning.empty()) response.add_warnings(Printable(warning));
}

void AddRecorder(const RecorderStatus& recorder, const Config& config, Nanos wall_offset,
                 Response& response) {
  *response.mutable_host() = ToProto(recorder.host);
  response.set_samples_total(recorder.samples_total);
  response.set_idle_samples_total(recorder.idle_samples_total);
  response.set_lost_samples_total(recorder.lost_samples_total);
  response.set_lost_tracking_total(recorder.lost_tracking_total);
  response.set_throttles_total(recorder.throttles_total);
  response.set_proc_scans_total(recorder.proc_scans_total);
  response.set_processes(recorder.processes);
  response.set_threads(recorder.threads);

  v1::SamplingStatus& sampling = *response.mutable_sampling();
  for (const EventInfo& event : recorder.events) sampling.add_events(Printable(event.name));
  sampling.set_frequency(recorder.frequency);
  sampling.set_configured_frequency(config.sampling.frequency);
  sampling.set_cpus(FormatCpuList(recorder.sampled_cpus));
  sampling.set_stacks(std::string(NameOf(recorder.stacks)));
  sampling.set_stack_bytes(recorder.stack_bytes);
  sampling.set_ring_bytes(recorder.ring_bytes);

  v1::StackStatus& stacks = *response.mutable_stacks();
  for (size_t end = 0; end < kStackEnds; ++end) {
    const uint64_t total = recorder.stack_ends_total[end];
    (*stacks.mutable_ends_total())[std::string(NameOf(static_cast<StackEnd>(end)))] = total;
    stacks.set_unwound_total(stacks.unwound_total() + total);
  }
  stacks.set_whole_total(recorder.stack_ends_total[static_cast<size_t>(StackEnd::kWhole)]);
  stacks.set_frame_pointer_total(recorder.frame_pointer_stacks_total);
  stacks.set_table_bytes(recorder.unwind_table_bytes);

  v1::BufferStatus& buffer = *response.mutable_buffer();
  buffer.set_samples(recorder.buffer.samples);
  buffer.set_bytes(recorder.buffer.bytes);
  buffer.set_index_bytes(recorder.buffer.index_bytes);
  buffer.set_segments(recorder.buffer.segments);
  buffer.set_limit_bytes(config.buffer.memory);
  *buffer.mutable_max_age() = ToDuration(config.buffer.max_age);
  *buffer.mutable_oldest() = ToTimestamp(recorder.buffer.oldest + wall_offset);
  *buffer.mutable_newest() = ToTimestamp(recorder.buffer.newest + wall_offset);

  for (const Hole& hole : recorder.recent_holes) {
    *response.add_recent_holes() = ToProto(hole, wall_offset);
  }
  for (const std::string& warning : recorder.warnings) Warn(response, warning);
}

void AddWaits(const WaitsStatus& waits, v1::WaitsStatus& message) {
  message.set_recording(waits.why_absent.empty());
  message.set_absent_reason(Printable(waits.why_absent));
  message.set_frequency(waits.rate);
  message.set_configured_frequency(waits.config.frequency);
  message.set_limit_percent(waits.config.max_cpu_percent);
  *message.mutable_cpu_time() = ToDuration(waits.cpu_time);
  message.set_passes_total(waits.passes_total);
  message.set_waits_total(waits.waits_total);
  message.set_waiting_threads(waits.waiting_threads);
  message.set_stuck_threads(waits.stuck_threads);
}

void AddRuntime(const RuntimeStatus& runtime, v1::RuntimeStatus& message) {
  message.set_name(runtime.name);
  message.set_processes(runtime.processes);
  message.set_stacks_total(runtime.stacks_total);
  message.set_absent_reason(Printable(runtime.why_absent));
  message.set_unread_processes(runtime.unread_processes);
  for (const auto& [pid, name, reason] : runtime.unread) {
    v1::RuntimeStatus::Unread& unread = *message.add_unread();
    unread.set_pid(pid);
    unread.set_name(Printable(name));
    unread.set_reason(Printable(reason));
  }
}

void AddHistory(const HistoryStatus& history, const HistoryConfig& config, Response& response) {
  v1::HistoryStatus& message = *response.mutable_history();
  message.set_enabled(history.state != HistoryState::kOff);
  message.set_bytes(history.bytes);
  message.set_limit_bytes(history.limit_bytes);
  *message.mutable_max_age() = ToDuration(config.max_age);
  message.set_segments(history.segments);
  if (history.newest_wall != 0) {
    *message.mutable_oldest() = ToTimestamp(history.oldest_wall);
    *message.mutable_newest() = ToTimestamp(history.newest_wall);
  }
  if (history.projected_retention != 0) {
    *message.mutable_projected_retention() = ToDuration(history.projected_retention);
  }
  if (history.state == HistoryState::kDegraded || history.state == HistoryState::kRefused) {
    message.set_degraded_reason(Printable(history.problem));
  }
  message.set_write_failures_total(history.write_errors_total);
  Warn(response, history.problem);
}

void AddBoots(const Timeline& timeline, Response& response) {
  const std::vector<BootSpan> boots = timeline.Boots();
  auto index = -static_cast<int>(std::ranges::count_if(
      boots, [&](const BootSpan& boot) { return boot.boot_id != timeline.boot_id(); }));
  for (const BootSpan& boot : boots) {
    v1::Boot& message = *response.add_boots();
    message.set_index(index++);
    message.set_boot_id(Printable(boot.boot_id));
    *message.mutable_oldest() = ToTimestamp(boot.wall_begin);
    *message.mutable_newest() = ToTimestamp(boot.wall_end);
  }
}

void AddSymbols(const SymbolUsage& usage, Response& response) {
  v1::SymbolsStatus& message = *response.mutable_symbols();
  message.set_files(usage.tables);
  message.set_bytes(usage.disk_bytes);
  message.set_limit_bytes(usage.disk_limit);
  message.set_pending(usage.pending);
  message.set_failures_total(usage.failed_total);
  for (const std::string& warning : usage.warnings) Warn(response, warning);
}

void AddCaptures(const CapturesStatus& captures, Response& response) {
  v1::CapturesStatus& message = *response.mutable_captures();
  message.set_ready(captures.captures - captures.pending);
  message.set_pending(captures.pending);
  message.set_bytes(captures.bytes);
  message.set_limit_bytes(captures.limit_bytes);
  message.set_created_total(captures.completed_total);
  message.set_failures_total(captures.failed_total);
  message.set_command_failures_total(captures.command_failures_total);
  for (const std::string& warning : captures.warnings) Warn(response, warning);
}

void AddTrigger(const TriggerStatus& trigger, Response& response) {
  v1::TriggerStatus& message = *response.add_triggers();
  message.set_name(Printable(trigger.config.name));
  message.set_when(std::string(NameOf(trigger.config.when)));
  message.set_cgroup(Printable(trigger.config.cgroup));
  message.set_unsupported_reason(Printable(trigger.problem));
  message.set_fired_total(trigger.fired_total);
  if (trigger.last_fired_wall != 0) {
    *message.mutable_last_fired() = ToTimestamp(trigger.last_fired_wall);
  }
  if (trigger.value && trigger.config.when != TriggerKind::kOomKill) {
    message.set_value(*trigger.value);
  }
  if (trigger.state == TriggerState::kUnsupported) {
    Warn(response, fmt::format("trigger {}: {}", trigger.config.name, trigger.problem));
  }
}

void AddCost(const RecorderStatus& recorder, const SamplingConfig& config, Nanos uptime,
             Response& response) {
  const OwnCost cost = MeasureOwnCost();
  v1::Cost& message = *response.mutable_cost();
  *message.mutable_cpu_time() = ToDuration(cost.cpu_time);
  *message.mutable_recording_cpu_time() = ToDuration(recorder.recording_cpu_time);
  // Start-up precedes the uptime, and would look like more than the whole host at first.
  const double seconds = ToSeconds(std::max(uptime, kSecond));
  message.set_cpu_percent(100 * ToSeconds(cost.cpu_time) / seconds /
                          std::max(recorder.host.cpus_online, 1U));
  message.set_rss_bytes(cost.rss_bytes + cost.descendants_rss_bytes);
  message.set_children_rss_bytes(cost.descendants_rss_bytes);
  message.set_open_files(cost.open_files);
  message.set_limit_percent(config.max_cpu_percent);
  for (size_t index = 0; index < kCostParts; ++index) {
    v1::CostPart& part = *message.add_parts();
    part.set_name(std::string(NameOf(static_cast<CostPart>(index))));
    *part.mutable_cpu_time() = ToDuration(recorder.cost.total[index]);
    part.set_percent(100 * recorder.cost.recent[index] / std::max(recorder.host.cpus_online, 1U));
    message.set_unasked_percent(message.unasked_percent() + part.percent());
  }
}

void AddServer(const Backend& backend, const ServerConfig& config, Response& response) {
  const ServiceFacts facts = backend.service.Get();
  v1::ServerStatus& message = *response.mutable_server();
  if (!facts.listen.empty()) {
    message.set_listen(Printable(facts.listen));
    *message.mutable_certificate_expires() = ToTimestamp(facts.certificate_expires_wall);
    if (facts.certificate_expires_wall < WallNow()) {
      Warn(response, fmt::format("{} expired at {}, so remote clients refuse it; replace it",
                                 config.tls.cert, FormatWallTime(facts.certificate_expires_wall)));
    }
    Warn(response, facts.certificate_problem);
  }
  message.set_exports(backend.exports.admitted());
  message.set_max_exports(config.max_exports);
  message.set_watched_commands(backend.commands.count());
  for (const auto& [key, total] : facts.calls) {
    v1::CallCount& count = *message.add_calls();
    count.set_method(key.first);
    count.set_code(key.second);
    count.set_total(total);
  }
  message.set_reloads_total(facts.reloads_total);
  message.set_reload_failures_total(facts.reload_failures_total);
  Warn(response, facts.group_problem);
  Warn(response, facts.reload_problem);
}

}  // namespace

Result<Response> GetStatus(Backend& backend, Call& /*call*/,
                           const v1::GetStatusRequest& /*request*/) {
  const auto config = backend.config.Get();
  const RecorderStatus recorder = backend.recorder.GetStatus();
  const Now now{MonotonicNow(), WallNow()};
  Response response;
  response.set_version(std::string(Version()));
  response.set_recording(IsRecording(backend.recorder));
  if (!response.recording()) {
    Warn(response, fmt::format("the recording thread has made no progress for {}; restart profd",
                               FormatDuration(now.monotonic - backend.recorder.last_progress())));
  }
  *response.mutable_uptime() = ToDuration(now.monotonic - recorder.started);
  response.set_pid(getpid());
  *response.mutable_labels() = ToProto(config->labels);
  AddRecorder(recorder, *config, now.wall - now.monotonic, response);
  AddWaits(recorder.waits, *response.mutable_waits());
  for (const RuntimeStatus& runtime : recorder.runtimes)
    AddRuntime(runtime, *response.add_runtimes());
  AddMissingFeatures(recorder, response);
  AddIsolatedCpus(recorder, response);
  AddHistory(backend.history.GetStatus(), config->history, response);
  AddBoots(backend.timeline, response);
  AddSymbols(backend.symbols.usage(), response);
  AddCaptures(backend.captures.GetStatus(), response);
  for (const TriggerStatus& trigger : backend.monitor.GetStatus()) AddTrigger(trigger, response);
  AddCost(recorder, config->sampling, now.monotonic - recorder.started, response);
  AddServer(backend, config->server, response);
  response.set_api_revision(kApiRevision);
  *response.mutable_now() = ToTimestamp(WallNow());
  return response;
}

}  // namespace profd
