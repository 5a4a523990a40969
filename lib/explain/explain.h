// From a window to its incidents and their causes. docs/explain.md has the method.
#pragma once

#include "lib/query/kept_recording.h"
#include "profd/v1/explain.pb.h"

namespace profd {

inline constexpr Nanos kDefaultExplained = 15 * kMinute;
// So much of the time before a window serves as its baseline.
inline constexpr Nanos kLeadIn = 10 * kMinute;
inline constexpr uint32_t kDefaultFindings = 10;
inline constexpr uint32_t kMostFindings = 100;

// `boots` has the window's part in each, oldest first. `with_lead_in` is null, or the first part
// with earlier time added.
Result<v1::ExplainResponse> Explain(std::span<const Recording> boots, const Window* with_lead_in,
                                    uint32_t limit);

Result<v1::ExplainResponse> Explain(const KeptRecording& kept, const v1::ExplainRequest& request);

// The findings of what a capture or a bundle keeps with that filter, as `explain` would give them.
Result<std::vector<v1::Finding>> FindingsOf(Window window, const Filter& kept_with,
                                            Symbolizer& symbolizer);

// "api used 1.1 cores, up from 0.1."
std::string FirstSentence(const v1::Finding& finding);

// Findings of one kind, program and function at about one time become one, which lists its hosts.
v1::ExplainResponse MergeHosts(std::span<const std::pair<std::string, v1::ExplainResponse>> answers,
                               uint32_t limit);

}  // namespace profd
