// The part of a segment that passes a window and a filter, encoded afresh so that nothing else of
// the segment comes with it.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "lib/recording/window.h"
#include "lib/symbols/symbolizer.h"

namespace profd {

inline constexpr size_t kMostSamplesInExcerptBlock = size_t{1} << 18;

// The keys of the tables that name an excerpt's frames. Those of JIT code have its addresses.
using UsedTables = std::map<std::string, std::set<uint64_t>>;

// Of one of the window's segments. Empty if that is unreadable. Adds to `used`.
Result<std::optional<Segment>> MakeExcerpt(const Window& window, const SegmentRef& ref,
                                           const Filter& filter, Symbolizer& symbolizer,
                                           UsedTables& used);

// A table of JIT code, with only the code that was ever at these addresses.
Result<std::string> MakeJitExcerpt(const SymbolTable& table, const std::set<uint64_t>& addresses);

}  // namespace profd
