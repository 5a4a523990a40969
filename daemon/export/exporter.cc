#include "export/exporter.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "export/bundle.h"
#include "export/perf_data.h"
#include "export/profile_builder.h"
#include "report/folded.h"
#include "report/html.h"
#include "report/pprof.h"

namespace profd {
namespace {

// As it would be typed, for a file's reader to see what it leaves out.
std::string DescribeFilter(const Filter& filter) {
  std::string text;
  const auto add = [&](std::string_view option, const auto& values) {
    for (const auto& value : values) text += fmt::format(" {} {}", option, value);
  };
  add("--pid", filter.pids);
  add("--comm", filter.comms);
  add("--cgroup", filter.cgroups);
  add("--unit", filter.units);
  add("--container", filter.containers);
  add("--cpu", filter.cpus);
  if (filter.command != 0) text += " --only-command";
  return Printable(Trim(text));
}

PageHeading HeadingOf(const Profile& profile, const WindowFacts& facts, const Filter& filter) {
  const auto event = std::ranges::find_if(
      facts.events, [&](const EventInfo& recorded) { return filter.Matches(recorded); });
  PageHeading heading;
  heading.facts = {fmt::format("{} at {} Hz", profile.events.front().name, event->frequency),
                   fmt::format("{} CPUs", facts.host.cpus_online),
                   "Linux " + Printable(facts.host.kernel_release)};
  if (const std::string text = DescribeFilter(filter); !text.empty()) heading.facts.push_back(text);
  if (const auto warning = ResamplingWarning(profile)) heading.warnings.push_back(*warning);
  return heading;
}

ProfileSpec SpecOf(ExportFormat format) {
  if (format == ExportFormat::kPprof) return {.addresses = true, .all_events = true};
  if (format == ExportFormat::kFolded) return {.tasks = TaskDetail::kThreadName};
  return {.tasks = TaskDetail::kProcess,
          .most_slices = kPageSlices,
          .round_slices = true,
          .rows_by_slice = true};
}

Result<ExportResult> ExportProfile(const Window& window, const WindowFacts& facts,
                                   const ExportRequest& request, Symbolizer& symbolizer,
                                   Sink& sink) {
  ProfileSpec spec = SpecOf(request.format);
  spec.labels = request.labels;
  PROFD_ASSIGN(const Profile profile,
               BuildProfile(spec, window, facts, request.filter, symbolizer));
  if (request.format == ExportFormat::kPprof) {
    PROFD_TRY(WritePprof(profile, sink));
  } else if (request.format == ExportFormat::kFolded) {
    PROFD_TRY(WriteFolded(profile, sink));
  } else {
    PROFD_TRY(WriteHtml(profile, HeadingOf(profile, facts, request.filter), sink));
  }
  return ExportResult{.samples = profile.samples,
                      .warnings = ProfileWarnings(profile, spec, request.filter)};
}

std::vector<std::string> CommandLineOf(const ExportRequest& request) {
  std::vector<std::string> words = {"profctl", "snapshot"};
  for (const auto& [key, value] : request.labels) {
    words.insert(words.end(), {"--label", key + "=" + value});
  }
  return words;
}

Result<PerfDataResult> ExportBundle(const Window& window, const WindowFacts& facts,
                                    const ExportRequest& request, Symbolizer& symbolizer,
                                    Sink& sink) {
  const auto write_report = [&](Sink& report) -> Status {
    const ExportRequest page{ExportFormat::kHtml, request.filter, request.labels};
    PROFD_TRY(ExportProfile(window, facts, page, symbolizer, report));
    return {};
  };
  const BundleOptions options{.command_line = CommandLineOf(request),
                              .labels = request.labels,
                              .write_report = write_report};
  return WriteBundle(window, facts, request.filter, symbolizer, options, sink);
}

Result<ExportResult> ToExportResult(Result<PerfDataResult> written) {
  if (!written.ok()) return written.error();
  return ExportResult{written->samples, std::move(written->binaries)};
}

}  // namespace

Result<ExportResult> Export(const Window& window, const WindowFacts& facts,
                            const ExportRequest& request, Symbolizer& symbolizer, Sink& sink) {
  PROFD_TRY(CheckFilter(request.filter, facts.host, facts.events));
  switch (request.format) {
    case ExportFormat::kPprof:
    case ExportFormat::kFolded:
    case ExportFormat::kHtml:
      return ExportProfile(window, facts, request, symbolizer, sink);
    case ExportFormat::kBundle:
      return ToExportResult(ExportBundle(window, facts, request, symbolizer, sink));
    case ExportFormat::kPerf:
    case ExportFormat::kPerfPipe:
      break;
  }
  const PerfDataOptions options{.pipe = request.format == ExportFormat::kPerfPipe,
                                .command_line = CommandLineOf(request)};
  return ToExportResult(WritePerfData(window, facts, request.filter, options, sink));
}

}  // namespace profd
