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
  // The evidence matters more than what is made of it.
  const Result<std::vector<v1::Finding>> explained = FindingsOf(window, request.filter, symbolizer);
  std::vector<v1::Finding> findings = explained.value_or({});
  const auto write_report = [&](Sink& report) -> Status {
    PROFD_TRY(WriteSavedPage(window, request, [&] { return explained; }, symbolizer, report));
    return {};
  };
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
      return WriteSavedPage(
          window, request, [&] { return FindingsOf(window, request.filter, symbolizer); },
          symbolizer, sink);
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
