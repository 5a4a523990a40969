#pragma once

#include <string>
#include <vector>

#include "lib/recording/window.h"

namespace profd {

class Symbolizer;

// For a filter that let no sample of the window pass: which of its options is to blame, and what
// the window has instead, among what passes the filter `kept` of its capture or bundle. Printable,
// and empty if the filter selects everything. It names what did not pass, so it goes into no file.
Result<std::vector<std::string>> ExplainEmptyFilter(const Window& window, const Filter& filter,
                                                    const Filter& kept, Symbolizer& symbolizer);

}  // namespace profd
