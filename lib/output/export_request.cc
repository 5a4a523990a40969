#include "lib/output/export_request.h"

#include <algorithm>

#include "lib/base/text.h"

namespace profd {

std::vector<std::string> DescribeRequest(const ExportRequest& request) {
  std::vector<std::string> facts;
  if (std::string words = DescribeFilter(request.filter); !words.empty())
    facts.push_back(std::move(words));
  if (!request.capture_id.empty()) facts.push_back("capture " + Printable(request.capture_id));
  if (!request.note.empty()) facts.push_back("note: " + Printable(request.note));
  return facts;
}

std::vector<std::string> CommandLineOf(const ExportRequest& request) {
  std::vector<std::string> words = {"profctl", "snapshot"};
  if (!request.capture_id.empty()) words = {"profctl", "get", Printable(request.capture_id)};
  if (!request.note.empty()) words.insert(words.end(), {"--note", Printable(request.note)});
  if (request.filter.MeasuresThreadTime()) {
    words.emplace_back(request.filter.measure == Measure::kWall ? "--wall" : "--waits");
  }
  std::ranges::move(FilterArguments(request.filter), std::back_inserter(words));
  for (const auto& [key, value] : request.labels) {
    words.insert(words.end(), {"--label", Printable(key + "=" + value)});
  }
  return words;
}

}  // namespace profd
