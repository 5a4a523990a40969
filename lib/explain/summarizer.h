#pragma once

#include "lib/recording/window.h"

namespace profd {

class Symbolizer;

// Of what passes the filter in the segment's first hour.
Result<SegmentSummary> SummarizeSegment(const Segment& segment, const Filter& filter,
                                        Symbolizer& symbolizer);

}  // namespace profd
