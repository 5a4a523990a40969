#include "lib/output/exporter.h"

#include <fmt/format.h>

#include <algorithm>

#include "lib/base/text.h"
#include "lib/explain/explain.h"
#include "lib/output/bundle.h"
#include "lib/output/folded.h"
#include "lib/output/html.h"
#include "lib/output/perf_data.h"
#include "lib/output/pprof.h"
#include "lib/query/profile_builder.h"

namespace profd {
namespace {

constexpr size_t kCpuSlices = 10'000;
// Fewer, since a wait has a row in every slice that it lasts for.
constexpr size_t kWaitSlices = 1000;

// What the file is of, beside its host, window and labels.
std::vector<std::string> DescribeRequest(const ExportRequest& request) {
  std::vector<std::string> facts;
  if (std::string words = DescribeFilter(request.filter); !words.empty())
    facts.push_back(std::move(words));
  if (!request.capture_id.empty()) facts.push_back("capture " + Printable(request.capture_id));
  if (!request.note.empty()) facts.push_back("note: " + Printable(request.note));
  return facts;
}

ProfileSpec PageSpec(const ExportRequest& request, Measure measure) {
  return {.tasks = TaskDetail::kProcess,
          .skip_idle = true,
          .most_slices = measure == Measure::kCpu ? kCpuSlices : kWaitSlices,
          .round_slices = true,
          .rows_by_slice = true,
          .labels = request.labels};
}

std::string DescribeSampling(const WindowProfile& built, const Filter& filter) {
  const auto& [profile, facts] = built;
  if (filter.MeasuresThreadTime()) return fmt::format("{} passes over the threads", facts.passes);
  const auto event = std::ranges::find_if(
      facts.events, [&](const EventInfo& recorded) { return filter.Matches(recorded); });
  return fmt::format("{} at {} Hz", profile.events.front().name, event->frequency);
}

Result<PageView> MakeView(const Window& window, const ExportRequest& request, Measure measure,
                          Symbolizer& symbolizer) {
  const Filter filter = request.filter.Measuring(measure);
  PROFD_ASSIGN(WindowProfile built,
               BuildProfile(PageSpec(request, measure), window, filter, symbolizer));
  const HostInfo& host = built.facts.host;
  PageView view{.facts = {DescribeSampling(built, filter), fmt::format("{} CPUs", host.cpus_online),
                          "Linux " + Printable(host.kernel_release)},
                .warnings = built.profile.remarks,
                .passes = built.facts.passes};
  std::ranges::move(DescribeRequest(request), std::back_inserter(view.facts));
  if (const auto warning = ResamplingWarning(built.profile)) view.warnings.push_back(*warning);
  view.profile = std::move(built.profile);
  return view;
}

// Whether the filter or the recording rules out a view, as against a failure of the whole export.
bool RulesOutView(const Error& error) {
  return error.code == Code::kInvalidArgument || error.code == Code::kFailedPrecondition ||
         error.code == Code::kDataLoss;
}

// The page has every measure. The result is of the one that was asked for.
Result<ExportResult> ExportPage(const Window& window, const ExportRequest& request,
                                Symbolizer& symbolizer, Sink& sink) {
  const Filter& filter = request.filter;
  const Measure asked = filter.MeasuresThreadTime() ? filter.measure : Measure::kCpu;
  ExportResult result;
  bool left_out_idle = false;
  const auto make_view = [&](Measure measure) -> Result<PageView> {
    if (measure != asked && measure == Measure::kCpu && !filter.reasons.empty()) {
      return PageView{.why_absent = "--reason selects waits, so no CPU sample passes"};
    }
    Result<PageView> view = MakeView(window, request, measure, symbolizer);
    if (!view.ok() && measure != asked && RulesOutView(view.error())) {
      return PageView{.why_absent = Printable(view.error().message)};
    }
    if (view.ok() && measure == asked) {
      result = {.samples = view->profile.samples,
                .warnings = ProfileWarnings(view->profile, PageSpec(request, measure), filter)};
      left_out_idle = view->profile.idle_threads > 0;
    }
    return view;
  };
  PROFD_TRY(WriteHtml(make_view, asked, sink));
  // Idle waits pass the filter too, and every other format counts them.
  if (left_out_idle) {
    PROFD_ASSIGN(const WindowProfile all,
                 BuildProfile({.tasks = TaskDetail::kCgroup}, window, filter, symbolizer));
    result.samples = all.profile.samples;
  }
  return result;
}

ProfileSpec SpecOf(ExportFormat format) {
  if (format == ExportFormat::kPprof) return {.addresses = true, .all_events = true};
  return {.tasks = TaskDetail::kThreadName};
}

Result<ExportResult> ExportProfile(const Window& window, const ExportRequest& request,
                                   Symbolizer& symbolizer, Sink& sink) {
  ProfileSpec spec = SpecOf(request.format);
  spec.labels = request.labels;
  PROFD_ASSIGN(WindowProfile built, BuildProfile(spec, window, request.filter, symbolizer));
  Profile& profile = built.profile;
  const ExportResult result{.samples = profile.samples,
                            .warnings = ProfileWarnings(profile, spec, request.filter)};
  if (request.format == ExportFormat::kPprof) {
    std::ranges::move(DescribeRequest(request), std::back_inserter(profile.remarks));
    PROFD_TRY(WritePprof(profile, sink));
  } else {
    PROFD_TRY(WriteFolded(profile, sink));
  }
  return result;
}

Result<ExportResult> ToExportResult(Result<PerfDataResult> written, const Symbolizer& symbolizer) {
  if (!written.ok()) return written.error();
  return ExportResult{written->samples, std::move(written->binaries),
                      AllWarnings(*written, symbolizer)};
}

Result<ExportResult> ExportBundle(const Window& window, const WindowFacts& facts,
                                  const ExportRequest& request, Symbolizer& symbolizer,
                                  Sink& sink) {
  const auto write_report = [&](Sink& report) -> Status {
    PROFD_TRY(ExportPage(window, request, symbolizer, report));
    return {};
  };
  // The evidence matters more than what is made of it.
  const Result<std::vector<v1::Finding>> explained = FindingsOf(window, request.filter, symbolizer);
  std::vector<v1::Finding> findings = explained.value_or({});
  PROFD_ASSIGN(ExportResult result, ToExportResult(WriteBundle(window, facts, request, findings,
                                                               symbolizer, write_report, sink),
                                                   symbolizer));
  result.findings = std::move(findings);
  if (!explained.ok())
    result.warnings.push_back("the bundle has no findings: " +
                              Printable(explained.error().message));
  return result;
}

}  // namespace

Result<ExportResult> Export(const Window& window, const WindowFacts& facts,
                            const ExportRequest& request, Symbolizer& symbolizer, Sink& sink) {
  PROFD_TRY(CheckFilter(request.filter, facts.host, facts.events));
  switch (request.format) {
    case ExportFormat::kPprof:
    case ExportFormat::kFolded:
      return ExportProfile(window, request, symbolizer, sink);
    case ExportFormat::kHtml:
      return ExportPage(window, request, symbolizer, sink);
    case ExportFormat::kBundle:
      return ExportBundle(window, facts, request, symbolizer, sink);
    case ExportFormat::kPerf:
    case ExportFormat::kPerfPipe:
      break;
  }
  const PerfDataOptions options{.pipe = request.format == ExportFormat::kPerfPipe,
                                .command_line = CommandLineOf(request),
                                .derive_build_ids = request.derive_build_ids};
  return ToExportResult(WritePerfData(window, facts, request.filter, options, symbolizer, sink),
                        symbolizer);
}

}  // namespace profd
