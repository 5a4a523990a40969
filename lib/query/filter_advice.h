#pragma once

#include <string>
#include <vector>

#include "lib/recording/window.h"

namespace profd {

class Symbolizer;

// For a filter that let no sample of the window pass: which of its options is to blame, and what
// the window has instead. Printable, and empty if the filter selects everything.
Result<std::vector<std::string>> ExplainEmptyFilter(const Window& window, const Filter& filter,
                                                    Symbolizer& symbolizer);

}  // namespace profd
