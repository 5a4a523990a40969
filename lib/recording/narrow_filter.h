#pragma once

#include <string_view>

#include <functional>
#include "lib/recording/filter.h"

namespace profd {

// What passes both the filter that a recording was kept with and one that a reader asks for.
// Refuses values that the first left out. `subject` is "capture" or "bundle", for the message.
// A kept process may have threads of any name, so `has_thread` is asked before a name is refused.
Result<Filter> NarrowFilter(const Filter& kept, const Filter& asked, std::string_view subject,
                            const std::function<bool(const Filter&)>& has_thread = nullptr);

}  // namespace profd
