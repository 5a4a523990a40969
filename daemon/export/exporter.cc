#include "export/exporter.h"

#include "export/perf_data.h"

namespace profd {

Result<ExportResult> Export(const Window& window, const WindowFacts& facts,
                            const ExportRequest& request, Symbolizer& /*symbolizer*/, Sink& sink) {
  PROFD_TRY(CheckFilter(request.filter, facts.host, facts.events));
  if (request.format != ExportFormat::kPerf && request.format != ExportFormat::kPerfPipe) {
    return Error{Code::kUnimplemented, "only perf.data can be exported"};
  }
  PerfDataOptions options{.pipe = request.format == ExportFormat::kPerfPipe,
                          .command_line = {"profctl", "snapshot"}};
  for (const auto& [key, value] : request.labels) {
    options.command_line.insert(options.command_line.end(), {"--label", key + "=" + value});
  }
  PROFD_ASSIGN(auto written, WritePerfData(window, facts, request.filter, options, sink));
  return ExportResult{written.samples, std::move(written.binaries)};
}

}  // namespace profd
