// A window as a .tar.zst from which profctl and stock perf, on any machine, name every frame.
#pragma once

#include <functional>

#include "lib/base/sink.h"
#include "lib/output/export_request.h"
#include "lib/output/perf_data.h"
#include "lib/recording/window.h"
#include "lib/symbols/symbolizer.h"
#include "profd/v1/explain.pb.h"

namespace profd {

// Streams recording/, perf.data, .debug/, report.html and manifest.json. What `write_report` writes
// is held in memory unless it calls ExpectSize first.
Result<PerfDataResult> WriteBundle(const Window& window, const WindowFacts& facts,
                                   const ExportRequest& request,
                                   std::span<const v1::Finding> findings, Symbolizer& symbolizer,
                                   const std::function<Status(Sink&)>& write_report, Sink& sink);

}  // namespace profd
