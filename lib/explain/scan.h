// The first half of explain: where anything changed, from the summaries alone.
#pragma once

#include "lib/explain/symptom.h"
#include "lib/recording/window.h"

namespace profd {
class Symbolizer;
}

namespace profd::explain {

struct Scan {
  std::vector<Symptom> symptoms;  // That touch the time that was asked about.
  std::vector<Hole> holes;        // Of that time.
  std::vector<std::string> remarks;
};

// `window` is one boot's, and may begin before `asked` to give a baseline. Nothing that fails
// `universe` is seen.
Result<Scan> ScanWindow(const Window& window, Span asked, const Filter& universe,
                        Symbolizer& symbolizer);

}  // namespace profd::explain
