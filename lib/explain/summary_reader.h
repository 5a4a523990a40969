#pragma once

#include <functional>

#include "lib/explain/span.h"
#include "lib/recording/window.h"

namespace profd {

class Symbolizer;

// Visits the summaries of one boot's window in order, and makes those that were not stored of what
// passes `universe`. The result has only the holes and remarks of the time that was `asked` about.
Result<WindowFacts> ReadSummaries(
    const Window& window, explain::Span asked, const Filter& universe, Symbolizer& symbolizer,
    const std::function<void(const SegmentRef&, const SegmentSummary&)>& visit);

}  // namespace profd
