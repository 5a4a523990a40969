#pragma once

#include "lib/recording/filter.h"

namespace profd {

// What passes both the filter that a capture was kept with and one that a reader asks for.
// Refuses to widen the first.
Result<Filter> NarrowFilter(const Filter& kept, const Filter& asked);

}  // namespace profd
