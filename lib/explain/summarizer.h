#pragma once

#include "lib/recording/window.h"

namespace profd {

class Symbolizer;

// Of what passes the filter in [begin, end), and of at most an hour.
Result<SegmentSummary> SummarizeSegment(const Segment& segment, const Filter& filter,
                                        Symbolizer& symbolizer, Nanos begin = 0,
                                        Nanos end = kNever);

}  // namespace profd
