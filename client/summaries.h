// What top and diff share: asking every host, and wording the answers.
#pragma once

#include <string>
#include <vector>

#include "client/command.h"
#include "client/fleet.h"
#include "profd/v1/summary.pb.h"

namespace profd::client {

struct Summaries {
  std::vector<HostOutcome> outcomes;
  // Of the hosts that did not fail, in order, each with its host's name. All are of one event.
  std::vector<std::pair<std::string, v1::SummarizeResponse>> answers;
};

Option StrictOption();

// Adds the source, the window and the filter to the request, and reports each host's holes and
// warnings.
Result<Summaries> Summarize(Session& session, const Arguments& arguments,
                            v1::SummarizeRequest request);

// Prints the text, or the JSON with "hosts" added among many. Gives the exit status.
Result<int> PrintAnswer(Session& session, const Arguments& arguments,
                        const std::vector<HostOutcome>& outcomes, JsonObject json,
                        const std::string& text);

// The same for a summary, which among many hosts is their merge.
Result<int> PrintSummary(Session& session, const Arguments& arguments, const Summaries& summaries,
                         const v1::SummarizeResponse& answer, const std::string& text);

// "web-1:7443 62%, web-2:7443 30%, 4 more".
std::string DescribeHosts(const google::protobuf::RepeatedPtrField<v1::HostShare>& hosts);

}  // namespace profd::client
