// The second half of explain: from symptoms to findings, through the samples around them.
#pragma once

#include "lib/explain/finding.h"

namespace profd::explain {

struct Examination {
  std::vector<Finding> findings;  // Those that the selection is involved in, the weightiest first.
  size_t unexamined = 0;          // Symptoms.
  std::vector<Hole> damage;       // Samples that could not be read, though their summary could.
};

// Takes the weightiest symptoms first, until it has findings at `wanted` different times.
Result<Examination> Examine(std::vector<Symptom> symptoms, const Window& window,
                            const Filter& universe, const Filter& selection, Symbolizer& symbolizer,
                            size_t wanted);

}  // namespace profd::explain
