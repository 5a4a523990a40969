// The page. A saved one holds its data, and that of `profctl ui` asks its server.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lib/base/sink.h"
#include "lib/output/exporter.h"

namespace profd {

// One file that needs no network, with a sheet for each measure that the filter allows. The result
// is of the measure that was asked for, on which the page opens.
Result<ExportResult> WriteSavedPage(
    const Window& window, const ExportRequest& request,
    const std::function<Result<std::vector<v1::Finding>>()>& explain, Symbolizer& symbolizer,
    Sink& sink);

std::string LivePage();

}  // namespace profd
