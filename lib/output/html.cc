#include "lib/output/html.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include "lib/base/sha256.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "lib/browse/browse.h"
#include "lib/output/message_json.h"
#include "lib/output/page_parts.h"

namespace profd {
namespace {

std::string_view NameOf(Measure measure) {
  return measure == Measure::kWaits ? "waits" : measure == Measure::kWall ? "wall" : "cpu";
}

// `may_ask` is a source of the Content Security Policy.
std::string Head(std::string_view may_ask) {
  Sha256 script_hash;
  script_hash.Add(kPageScript);
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; connect-src {};
      style-src 'unsafe-inline'; img-src data:; script-src 'sha256-{}'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="profd {}">
<link rel="icon" href="data:,">
<title>profd</title>
<style>
{}</style>
{})",
                     may_ask, absl::Base64Escape(script_hash.Finish()), Version(), kPageStyle,
                     kPageBody);
}

std::string Tail() { return fmt::format("<script>{}</script>\n</html>\n", kPageScript); }

// With no "<" left in the JSON, no name can end the script element or open a comment.
Status WriteData(std::string_view name, std::string json, Sink& sink) {
  absl::StrReplaceAll({{"<", "\\u003c"}}, &json);
  PROFD_TRY(sink.Write(fmt::format(R"(<script id="{}-data" type="application/json">)", name)));
  PROFD_TRY(sink.Write(json));
  return sink.Write("</script>\n");
}

// Whether the filter or the recording rules out a measure, as against a failure of the whole
// export.
bool RulesOutMeasure(const Error& error) {
  return error.code == Code::kInvalidArgument || error.code == Code::kFailedPrecondition ||
         error.code == Code::kDataLoss;
}

Result<SampleSheet> SheetOf(const Window& window, const ExportRequest& request, Measure measure,
                            Symbolizer& symbolizer) {
  if (measure == Measure::kCpu && !request.filter.reasons.empty()) {
    return Error{Code::kInvalidArgument, "--reason selects waits, so no CPU sample passes"};
  }
  const NamedWindow part{window, symbolizer, request.filter.Measuring(measure)};
  return SheetOfSamples({&part, 1}, kMostSheetSlices, /*lines=*/true, request.labels);
}

}  // namespace

Result<ExportResult> WriteSavedPage(
    const Window& window, const ExportRequest& request,
    const std::function<Result<std::vector<v1::Finding>>()>& explain, Symbolizer& symbolizer,
    Sink& sink) {
  const Filter& filter = request.filter;
  const Measure asked = filter.MeasuresThreadTime() ? filter.measure : filter.DefaultMeasure();
  nlohmann::ordered_json about = {{"opening", NameOf(asked)},
                                  {"facts", DescribeRequest(request)},
                                  {"filter", DescribeFilter(filter)},
                                  {"absent", nlohmann::ordered_json::object()}};
  // Once for all sheets, so that they share its limit of time.
  PROFD_TRY(symbolizer.LoadLines(window, filter.Measuring(Measure::kEverything)));
  ExportResult result;
  for (const Measure measure : {Measure::kCpu, Measure::kWaits, Measure::kWall}) {
    const Result<SampleSheet> made = SheetOf(window, request, measure, symbolizer);
    if (!made.ok() && (measure == asked || !RulesOutMeasure(made.error()))) return made.error();
    // Only now, so that a window that cannot be read leaves no output.
    if (measure == Measure::kCpu) PROFD_TRY(sink.Write(Head("'none'")));
    if (!made.ok()) {
      about["absent"][std::string(NameOf(measure))] = Printable(made.error().message);
      continue;
    }
    const auto& warnings = made->sheet.warnings();
    if (measure == asked)
      result = {.samples = made->samples, .warnings = {warnings.begin(), warnings.end()}};
    PROFD_ASSIGN(std::string json, JsonTextOf(made->sheet));
    PROFD_TRY(WriteData(NameOf(measure), std::move(json), sink));
  }
  // Last, since a sheet declares all the names that the symbolizer has lacked so far.
  const Result<std::vector<v1::Finding>> findings = explain();
  about["findings"] = FindingsJson(findings.value_or({}));
  about["unexplained"] = findings.ok() ? "" : Printable(findings.error().message);
  PROFD_TRY(WriteData("about", about.dump(), sink));
  PROFD_TRY(sink.Write(Tail()));
  return result;
}

std::string LivePage() { return Head("'self'") + Tail(); }

}  // namespace profd
