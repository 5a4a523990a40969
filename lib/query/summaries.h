// The answers of Summarize, from windows that are already open.
#pragma once

#include <map>
#include <string>

#include "lib/query/recording.h"
#include "profd/v1/summary.pb.h"

namespace profd {

// Refuses options that are out of range. The functions below rely on it.
Status CheckSummaryOptions(const v1::SummarizeRequest& request);

// What the request asks for. Its window and filter have gone into `recording`, and for a diff into
// `baseline`.
Result<v1::SummarizeResponse> Summarize(const v1::SummarizeRequest& request,
                                        const Recording& recording,
                                        const Recording* baseline = nullptr);

// A top of a live window, from its part in each boot, oldest first.
Result<v1::SummarizeResponse> SummarizeBoots(const v1::SummarizeRequest& request,
                                             std::span<const Recording> boots);

// The three kinds. Each checks the filter.
Result<v1::SummarizeResponse> SummarizeTop(const NamedWindow& source,
                                           const v1::TopOptions& options);
Result<v1::SummarizeResponse> SummarizeDiff(const NamedWindow& baseline, const NamedWindow& source,
                                            const v1::DiffOptions& options);
Result<v1::SummarizeResponse> SummarizeProfile(const NamedWindow& source,
                                               const v1::ProfileOptions& options,
                                               const std::map<std::string, std::string>& labels);

}  // namespace profd
