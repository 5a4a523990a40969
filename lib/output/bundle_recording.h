#pragma once

#include <string>
#include <vector>

#include "lib/output/bundle_archive.h"
#include "lib/output/export_request.h"
#include "lib/recording/window.h"
#include "lib/symbols/symbolizer.h"

namespace profd {

// Adds recording/: what passes the window and the filter, and the tables of its names and lines.
// Returns warnings.
Result<std::vector<std::string>> AddRecording(const Window& window, const ExportRequest& request,
                                              Symbolizer& symbolizer, BundleArchive& archive);

}  // namespace profd
