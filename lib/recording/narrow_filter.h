#pragma once

#include <string_view>

#include "lib/recording/filter.h"

namespace profd {

// What passes both the filter that a recording was kept with and one that a reader asks for.
// Refuses values that the first left out. `subject` is "capture" or "bundle", for the message.
Result<Filter> NarrowFilter(const Filter& kept, const Filter& asked, std::string_view subject);

}  // namespace profd
