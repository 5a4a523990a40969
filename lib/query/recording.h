// What a query reads. The daemon, a capture and a bundle each give one.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "lib/recording/labels.h"
#include "lib/recording/window.h"
#include "profd/v1/common.pb.h"

namespace profd {

class Symbolizer;

// GetStatus reports this. It rises when requests gain fields, which an older daemon would ignore.
inline constexpr uint32_t kApiRevision = 1;

struct Recording {
  Window window;
  Filter filter;
  // Each answer needs its own, which counts the names that it lacks.
  std::function<std::unique_ptr<Symbolizer>()> new_symbolizer;
  Labels labels;
  std::string capture_id;  // Empty unless it is of a capture.
  std::string note;
  Filter kept_with;  // The filter of its capture or bundle.
  // How far the window that was asked for reaches beyond a capture or a bundle.
  Nanos not_kept_before = 0;
  Nanos not_kept_after = 0;
  std::shared_ptr<const void> pin;  // Keeps its files readable.
};

// A recording with the symbolizer of one answer.
struct NamedWindow {
  const Window& window;
  Symbolizer& symbolizer;
  Filter filter;
  Filter kept_with;
};

// Widens the coverage of the recording's window to what was asked for.
void DeclareNotKept(const Recording& recording, v1::Coverage& coverage);

// As long as the window, and starting at `wall_begin`.
v1::Window WindowAsLongAs(const Window& window, Nanos wall_begin);

// Refuses a baseline of the same recording that would overlap the window.
Status CheckBaselineStart(const Window& window, Nanos wall_begin);

}  // namespace profd
