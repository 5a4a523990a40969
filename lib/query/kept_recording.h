// Windows and filters inside a capture or a bundle.
#pragma once

#include <string_view>

#include "lib/query/recording.h"
#include "profd/v1/summary.pb.h"

namespace profd {

struct KeptRecording {
  std::string_view kind;  // "capture" or "bundle", for messages.
  Recording whole;        // With the filter that it was kept with.

  // An empty window is all of it, and `last` counts back from its end.
  Result<Recording> Select(const v1::Window& window, const v1::Filter& filter) const;

  // A top, a profile, or a diff of two of its parts.
  Result<v1::SummarizeResponse> Summarize(const v1::SummarizeRequest& request) const;

  // A diff of another recording against this one, or against the part that the request names.
  Result<v1::SummarizeResponse> DiffOf(Recording other, const v1::SummarizeRequest& request) const;
};

}  // namespace profd
