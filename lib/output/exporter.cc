#include "lib/output/exporter.h"

#include <fmt/format.h>

#include <algorithm>

#include "lib/base/text.h"
#include "lib/output/bundle.h"
#include "lib/output/folded.h"
#include "lib/output/html.h"
#include "lib/output/perf_data.h"
#include "lib/output/pprof.h"
#include "lib/query/profile_builder.h"

namespace profd {
namespace {

// What the file is of, beside its host, window and labels.
std::vector<std::string> DescribeRequest(const ExportRequest& request) {
  std::vector<std::string> facts;
  if (std::string words = DescribeFilter(request.filter); !words.empty())
    facts.push_back(std::move(words));
  if (!request.capture_id.empty()) facts.push_back("capture " + Printable(request.capture_id));
  if (!request.note.empty()) facts.push_back("note: " + Printable(request.note));
  return facts;
}

PageHeading HeadingOf(const Profile& profile, const WindowFacts& facts,
                      const ExportRequest& request) {
  const auto event = std::ranges::find_if(
      facts.events, [&](const EventInfo& recorded) { return request.filter.Matches(recorded); });
  PageHeading heading{.warnings = profile.remarks};
  heading.facts = {fmt::format("{} at {} Hz", profile.events.front().name, event->frequency),
                   fmt::format("{} CPUs", facts.host.cpus_online),
                   "Linux " + Printable(facts.host.kernel_release)};
  std::ranges::move(DescribeRequest(request), std::back_inserter(heading.facts));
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
  PROFD_ASSIGN(WindowProfile built, BuildProfile(spec, window, request.filter, symbolizer));
  Profile& profile = built.profile;
  const ExportResult result{.samples = profile.samples,
                            .warnings = ProfileWarnings(profile, spec, request.filter)};
  if (request.format == ExportFormat::kPprof) {
    std::ranges::move(DescribeRequest(request), std::back_inserter(profile.remarks));
    PROFD_TRY(WritePprof(profile, sink));
  } else if (request.format == ExportFormat::kFolded) {
    PROFD_TRY(WriteFolded(profile, sink));
  } else {
    PROFD_TRY(WriteHtml(profile, HeadingOf(profile, facts, request), sink));
  }
  return result;
}

Result<PerfDataResult> ExportBundle(const Window& window, const WindowFacts& facts,
                                    const ExportRequest& request, Symbolizer& symbolizer,
                                    Sink& sink) {
  const auto write_report = [&](Sink& report) -> Status {
    ExportRequest page = request;
    page.format = ExportFormat::kHtml;
    PROFD_TRY(ExportProfile(window, facts, page, symbolizer, report));
    return {};
  };
  return WriteBundle(window, facts, request, symbolizer, write_report, sink);
}

Result<ExportResult> ToExportResult(Result<PerfDataResult> written, const Symbolizer& symbolizer) {
  if (!written.ok()) return written.error();
  return ExportResult{written->samples, std::move(written->binaries),
                      AllWarnings(*written, symbolizer)};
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
      return ToExportResult(ExportBundle(window, facts, request, symbolizer, sink), symbolizer);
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
