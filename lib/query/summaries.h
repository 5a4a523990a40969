// The answers of Summarize, from windows that are already open.
#pragma once

#include <map>
#include <string>

#include "lib/recording/window.h"
#include "profd/v1/summary.pb.h"

namespace profd {

class Symbolizer;

struct NamedWindow {
  const Window& window;
  Symbolizer& symbolizer;
};

// Refuses options that are out of range. The functions below rely on it.
Status CheckSummaryOptions(const v1::SummarizeRequest& request);

// Each checks the filter, and fills in all of the response but `now`.
Result<v1::SummarizeResponse> SummarizeTop(const NamedWindow& source, const Filter& filter,
                                           const v1::TopOptions& options);
Result<v1::SummarizeResponse> SummarizeDiff(const NamedWindow& baseline, const NamedWindow& source,
                                            const Filter& filter, const v1::DiffOptions& options);
Result<v1::SummarizeResponse> SummarizeProfile(const NamedWindow& source, const Filter& filter,
                                               const v1::ProfileOptions& options,
                                               const std::map<std::string, std::string>& labels);

}  // namespace profd
