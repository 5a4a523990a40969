// From a window to the sheet that the page draws.
#pragma once

#include "lib/query/recording.h"
#include "profd/v1/browse.pb.h"

namespace profd {

inline constexpr uint32_t kDefaultSheetSlices = 1000;
inline constexpr uint32_t kMostSheetSlices = 10'000;

// `boots` has the request's window and filter: a part for each boot, oldest first.
Result<v1::Sheet> Browse(std::span<const Recording> boots, const v1::BrowseRequest& request);

struct SampleSheet {
  v1::Sheet sheet;
  uint64_t samples = 0;  // That were taken.
};

// From every sample, however long the window is. For `lines`, the symbolizers must have loaded
// them.
Result<SampleSheet> SheetOfSamples(std::span<const NamedWindow> boots, size_t most_slices,
                                   bool lines, const Labels& labels);

}  // namespace profd
