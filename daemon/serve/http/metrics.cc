#include "daemon/serve/http/metrics.h"

#include <prometheus/text_serializer.h>

#include <algorithm>

#include "profd/v1/status.pb.h"

namespace profd {
namespace {

using MetricLabels = std::vector<prometheus::ClientMetric::Label>;

template <typename TimestampOrDuration>
double Seconds(const TimestampOrDuration& time) {
  return static_cast<double>(time.seconds()) + time.nanos() / 1e9;
}

class MetricList {
 public:
  // By Prometheus's convention, counters are the names that end in _total.
  void Add(const std::string& name, const std::string& help, double value,
           MetricLabels labels = {}) {
    const std::string full_name = "profd_" + name;
    auto family = std::ranges::find(families_, full_name, &prometheus::MetricFamily::name);
    if (family == families_.end()) {
      using enum prometheus::MetricType;
      family =
          families_.insert(family, {full_name, help, name.ends_with("_total") ? Counter : Gauge});
    }
    family->metric.push_back({.label = std::move(labels), .counter = {value}, .gauge = {value}});
  }

  std::string Text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  std::vector<prometheus::MetricFamily> families_;
};

void AddRecording(MetricList& list, const v1::GetStatusResponse& status) {
  list.Add("build_info", "Always 1.", 1, {{"version", status.version()}});
  list.Add("recording", "1 while the recording thread makes progress.", status.recording());
  list.Add("uptime_seconds", "Time since recording began.", Seconds(status.uptime()));
  list.Add("warnings", "Warnings in profctl status.", status.warnings_size());
  list.Add("samples_total", "Samples kept.", status.samples_total());
  list.Add("idle_samples_total", "Samples dropped as idle.", status.idle_samples_total());
  const char* lost = "Records lost to a full ring, by the cause that coverage reports give.";
  list.Add("lost_records_total", lost, status.lost_samples_total(), {{"cause", "lost_samples"}});
  list.Add("lost_records_total", lost, status.lost_tracking_total(), {{"cause", "lost_tracking"}});
  list.Add("throttles_total", "Times that the kernel paused sampling.", status.throttles_total());
  list.Add("proc_scans_total", "Scans of /proc; any after the first is a repair.",
           status.proc_scans_total());
  list.Add("tracked_processes", "Live processes known.", status.processes());
  list.Add("tracked_threads", "Live threads known.", status.threads());

  const v1::SamplingStatus& sampling = status.sampling();
  list.Add("sampling_frequency_hertz", "Sampling rate per CPU in effect.", sampling.frequency());
  list.Add("sampling_configured_frequency_hertz", "sampling.frequency.",
           sampling.configured_frequency());
  list.Add("sampling_stack_bytes", "User stack examined per sample.", sampling.stack_bytes());

  const v1::StackStatus& stacks = status.stacks();
  list.Add("stacks_unwound_total", "User stacks unwound.", stacks.unwound_total());
  list.Add("stacks_whole_total", "Unwound stacks that reach their thread's entry.",
           stacks.whole_total());
  if (stacks.unwound_total() > 0) {
    list.Add("stacks_whole_ratio", "The share of whole stacks since the start.",
             static_cast<double>(stacks.whole_total()) / stacks.unwound_total());
  }
  for (const auto& [end, total] : stacks.ends_total()) {
    list.Add("stack_ends_total", "Unwound stacks, by why they ended.", total, {{"end", end}});
  }
  list.Add("stacks_frame_pointer_total", "Stacks taken from frame pointers.",
           stacks.frame_pointer_total());
}

void AddWaits(MetricList& list, const v1::WaitsStatus& waits) {
  list.Add("waits_recording", "1 while waiting threads are sampled.", waits.recording());
  list.Add("waits_frequency_hertz", "Passes over all threads a second, in effect.",
           waits.frequency());
  list.Add("waits_configured_frequency_hertz", "waits.frequency.", waits.configured_frequency());
  list.Add("waits_passes_total", "Passes made.", waits.passes_total());
  list.Add("waits_total", "Waits seen.", waits.waits_total());
  list.Add("waits_cpu_seconds_total", "CPU time of the passes.", Seconds(waits.cpu_time()));
  list.Add("waits_cpu_limit_ratio", "waits.max_cpu_percent, as a share of all CPUs; 0 is no limit.",
           waits.limit_percent() / 100);
  list.Add("waiting_threads", "Threads off the CPUs.", waits.waiting_threads());
  list.Add("stuck_threads", "Threads that have waited for locks or the disk for a second or more.",
           waits.stuck_threads());
}

template <typename Tier>
double HeldSeconds(const Tier& tier) {
  return tier.has_oldest() ? Seconds(tier.newest()) - Seconds(tier.oldest()) : 0;
}

void AddStorage(MetricList& list, const v1::GetStatusResponse& status) {
  const v1::BufferStatus& buffer = status.buffer();
  list.Add("buffer_samples", "Samples in memory.", buffer.samples());
  list.Add("buffer_bytes", "Memory that those samples need.", buffer.bytes());
  list.Add("buffer_index_bytes", "The encoder's tables, which also count toward buffer.memory.",
           buffer.index_bytes());
  list.Add("buffer_limit_bytes", "buffer.memory.", buffer.limit_bytes());
  list.Add("buffer_held_seconds", "The span of time in memory.", HeldSeconds(buffer));

  const v1::HistoryStatus& history = status.history();
  list.Add("history_enabled", "1 if the recording is meant to go to disk.", history.enabled());
  list.Add("history_degraded", "1 while it cannot.", !history.degraded_reason().empty());
  list.Add("history_held_seconds", "The span of time on disk.", HeldSeconds(history));
  list.Add("history_max_age_seconds", "history.max_age.", Seconds(history.max_age()));
  if (history.has_projected_retention()) {
    list.Add("history_projected_retention_seconds", "How far back the history will reach.",
             Seconds(history.projected_retention()));
  }
  list.Add("history_write_failures_total", "Writes that failed.", history.write_failures_total());

  const auto add_disk = [&](const char* store, const auto& use) {
    list.Add("disk_bytes", "Disk in use.", use.bytes(), {{"store", store}});
    list.Add("disk_limit_bytes", "The configured limit.", use.limit_bytes(), {{"store", store}});
  };
  add_disk("history", history);
  add_disk("captures", status.captures());
  add_disk("symbols", status.symbols());

  const v1::SymbolsStatus& symbols = status.symbols();
  list.Add("symbol_files", "Symbol tables held.", symbols.files());
  list.Add("symbol_files_pending", "Binaries waiting to be read.", symbols.pending());
  list.Add("symbol_failures_total", "Binaries that could not be read or stored.",
           symbols.failures_total());
}

void AddCaptures(MetricList& list, const v1::GetStatusResponse& status) {
  const v1::CapturesStatus& captures = status.captures();
  list.Add("captures", "Captures held.", captures.ready(), {{"state", "ready"}});
  list.Add("captures", "Captures held.", captures.pending(), {{"state", "pending"}});
  list.Add("captures_created_total", "Captures made.", captures.created_total());
  list.Add("capture_failures_total", "Captures that could not be made.", captures.failures_total());
  list.Add("capture_command_failures_total", "Captures whose captures.command never succeeded.",
           captures.command_failures_total());
  for (const v1::TriggerStatus& trigger : status.triggers()) {
    const MetricLabels labels = {{"trigger", trigger.name()}};
    list.Add("trigger_fired_total", "Times that a trigger fired.", trigger.fired_total(), labels);
    list.Add("trigger_supported", "1 if a trigger can work on this host.",
             trigger.unsupported_reason().empty(), labels);
  }
}

void AddCost(MetricList& list, const v1::GetStatusResponse& status) {
  const v1::Cost& cost = status.cost();
  list.Add("cpu_seconds_total", "CPU time of the daemon and its workers.",
           Seconds(cost.cpu_time()));
  list.Add("recording_cpu_seconds_total", "The recording thread's part of it.",
           Seconds(cost.recording_cpu_time()));
  for (const v1::CostPart& part : cost.parts()) {
    list.Add("unasked_cpu_seconds_total", "The parts of it that sampling.max_cpu_percent covers.",
             Seconds(part.cpu_time()), {{"part", part.name()}});
  }
  list.Add("cpu_limit_ratio", "sampling.max_cpu_percent, as a share of all CPUs; 0 is no limit.",
           cost.limit_percent() / 100);
  list.Add("host_cpus", "CPUs online.", status.host().cpus_online());
  list.Add("resident_memory_bytes", "Memory of the daemon and its workers.", cost.rss_bytes());
  list.Add("ring_bytes", "Locked memory of the kernel's rings.", status.sampling().ring_bytes());
  list.Add("unwind_table_bytes", "Memory held by unwind rules.", status.stacks().table_bytes());
  list.Add("open_fds", "Open descriptors.", cost.open_files());
}

void AddServers(MetricList& list, const v1::ServerStatus& server, const HttpCounts& counts) {
  for (const v1::CallCount& call : server.calls()) {
    list.Add("rpcs_total", "Finished gRPC calls.", call.total(),
             {{"method", call.method()}, {"code", call.code()}});
  }
  list.Add("exports", "Exports in progress.", server.exports());
  list.Add("exports_limit", "server.max_exports.", server.max_exports());
  list.Add("reloads_total", "Reloads that were applied.", server.reloads_total());
  list.Add("reload_failures_total", "Reloads that were refused.", server.reload_failures_total());
  if (server.has_certificate_expires()) {
    list.Add("certificate_expiry_timestamp_seconds", "When server.tls.cert expires.",
             Seconds(server.certificate_expires()));
  }
  for (const auto& [outcome, total] : counts.alerts) {
    list.Add("alerts_total", "Alerts received from Alertmanager.", total, {{"outcome", outcome}});
  }
  for (const auto& [code, total] : counts.webhooks) {
    list.Add("webhook_requests_total", "Answers to POST /alertmanager.", total,
             {{"code", std::to_string(code)}});
  }
  for (const auto& [code, total] : counts.scrapes) {
    list.Add("profile_requests_total", "Answers to GET /debug/pprof/profile.", total,
             {{"code", std::to_string(code)}});
  }
  list.Add("incomplete_profiles_total", "Profiles served there that had a hole.",
           counts.incomplete_scrapes);
}

}  // namespace

std::string RenderMetrics(const v1::GetStatusResponse& status, const HttpCounts& counts) {
  MetricList list;
  AddRecording(list, status);
  AddWaits(list, status.waits());
  AddStorage(list, status);
  AddCaptures(list, status);
  AddCost(list, status);
  AddServers(list, status.server(), counts);
  return list.Text();
}

}  // namespace profd
