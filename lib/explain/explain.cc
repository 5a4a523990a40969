#include "lib/explain/explain.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>

#include "lib/base/proto_time.h"
#include "lib/base/text.h"
#include "lib/explain/examine.h"
#include "lib/explain/scan.h"
#include "lib/explain/wording.h"
#include "lib/query/boots.h"
#include "lib/query/container_message.h"
#include "lib/query/convert.h"
#include "lib/query/filter_advice.h"
#include "lib/query/message_lists.h"
#include "lib/query/profile_builder.h"

namespace profd {
namespace {

using namespace explain;

constexpr Nanos kShortestCompared = 8 * kSecond;

constexpr double kWeightOfReboot = 50;

// An ID alone tells a reader nothing.
std::string WhereItRan(const Finding& finding) {
  if (!finding.container.named()) return "";
  return fmt::format("{} in {}.",
                     finding.program.name.empty() ? "That was" : Label(finding.program) + " ran",
                     finding.container.Describe());
}

v1::Finding ToMessage(Finding finding, const Window& window) {
  v1::Finding& message = finding.message;
  message.set_kind(std::string(NameOf(finding.kind)));
  const Span span = InWallTime(window, finding.span);
  SetNanos(message.mutable_start(), span.begin);
  SetNanos(message.mutable_end(), span.end);
  message.set_process(Printable(finding.program.name));
  message.set_script(Printable(finding.program.script));
  SetContainer(message, finding.container);
  const std::string place = WhereItRan(finding);
  std::vector<std::string_view> sentences = {finding.headline, Trim(finding.cause), place};
  sentences.insert(sentences.end(), finding.effects.begin(), finding.effects.end());
  const std::string repeats = fmt::format(
      "The like happened {} times, of which this is the latest.", message.occurrences());
  if (message.occurrences() > 1) sentences.emplace_back(repeats);
  std::erase(sentences, "");
  message.set_summary(Printable(fmt::format("{}", fmt::join(sentences, " "))));
  message.set_command(Printable(Trim(message.command())));
  return std::move(message);
}

v1::Finding RebootBetween(const Window& before, const Window& after) {
  const Nanos end = before.end + before.wall_offset;
  v1::Finding finding;
  finding.set_kind("reboot");
  SetNanos(finding.mutable_start(), end);
  SetNanos(finding.mutable_end(), std::max(end, after.begin + after.segments.front().wall_offset));
  finding.set_summary("The host rebooted. Why was not recorded.");
  finding.set_command(fmt::format("profctl top --last 1m --until {} --by process", TypedTime(end)));
  finding.set_weight(kWeightOfReboot);
  finding.set_occurrences(1);
  return finding;
}

struct OfBoot {
  std::vector<v1::Finding> findings;
  WindowFacts facts;  // Only its held range, holes and remarks.
};

// `window` has the one that was `asked` about, and may begin earlier.
Result<OfBoot> ExplainBoot(const Window& window, const Window& asked, const Filter& universe,
                           const Filter& selection, Symbolizer& symbolizer, uint32_t limit) {
  if (universe.inlined && !universe.functions.empty())
    PROFD_TRY(symbolizer.LoadLines(window, universe));
  PROFD_ASSIGN(Scan scan, ScanWindow(window, {asked.begin, asked.end}, universe, symbolizer));
  PROFD_ASSIGN(Examination examination,
               Examine(std::move(scan.symptoms), window, universe, selection, symbolizer,
                       std::max(limit, kDefaultFindings)));
  OfBoot answer{.facts = {.held_begin = asked.held_begin(),
                          .held_end = asked.held_end(),
                          .holes = std::move(scan.holes),
                          .remarks = std::move(scan.remarks)}};
  for (Finding& finding : examination.findings)
    answer.findings.push_back(ToMessage(std::move(finding), window));
  for (const Hole& hole : examination.damage) {
    if (const auto part = ClipHole(hole, asked.begin, asked.end))
      AppendHole(answer.facts.holes, *part, 0);
  }
  std::ranges::stable_sort(answer.facts.holes, {}, &Hole::begin);
  answer.facts = WithLostNames(std::move(answer.facts), symbolizer.lacking());
  std::ranges::move(symbolizer.Warnings(), std::back_inserter(answer.facts.remarks));
  if (examination.unexamined > 0) {
    answer.facts.remarks.push_back(fmt::format(
        "{} lighter signs of change were not examined; raise --limit, or ask for less time",
        examination.unexamined));
  }
  return answer;
}

void KeepWeightiest(uint32_t limit, v1::ExplainResponse& response) {
  const size_t dropped = KeepLargest(*response.mutable_findings(), limit, &v1::Finding::weight);
  response.set_findings_omitted(response.findings_omitted() + dropped);
}

// With the host, and advice if the filter is likely to be mistyped. The latest segment decides, so
// that a long window is not read.
Status DescribeSource(const Recording& recording, v1::ExplainResponse& response) {
  PROFD_ASSIGN(const auto header, LatestHeader(recording.window));
  if (header) {
    *response.mutable_host() = ToProto(header->host);
    PROFD_TRY(CheckFilter(recording.filter, header->host, header->events));
  }
  if (!response.findings().empty() || DescribeFilter(recording.filter).empty()) return {};
  const Window recent =
      PartOf(recording.window, recording.window.held_end() - kDefaultExplained, kNever);
  if (recent.segments.empty()) return {};  // The capture was cut short.
  const auto symbolizer = recording.new_symbolizer();
  const Filter filter = recording.filter.Measuring(Measure::kEverything);
  PROFD_ASSIGN(const WindowProfile passed,
               BuildProfile({.tasks = TaskDetail::kCgroup}, recent, filter, *symbolizer));
  if (passed.profile.samples > 0) return {};
  PROFD_ASSIGN(const auto advice,
               ExplainEmptyFilter(recent, filter, recording.kept_with, *symbolizer));
  response.mutable_warnings()->Add(advice.begin(), advice.end());
  return {};
}

}  // namespace

Result<v1::ExplainResponse> Explain(std::span<const Recording> boots, const Window* with_lead_in,
                                    uint32_t limit) {
  const Recording& last = boots.back();
  PROFD_TRY(CheckAtMost("limit", limit, kMostFindings));
  if (limit == 0) limit = kDefaultFindings;
  if (last.filter.cpus != last.kept_with.cpus || last.filter.events != last.kept_with.events) {
    return Error{Code::kInvalidArgument,
                 "explain looks at all CPUs and at CPU time, so its filter takes neither"};
  }
  v1::ExplainResponse response;
  BootJoiner joiner;
  Nanos recorded = 0;
  for (const Recording& boot : boots) {
    Window window =
        PartOf(&boot == boots.data() && with_lead_in != nullptr ? *with_lead_in : boot.window,
               boot.window.begin - kLeadIn, boot.window.end);
    if (window.segments.empty()) return Error{Code::kOutOfRange, "nothing of this window was kept"};
    window.cancelled = boot.window.cancelled;
    recorded += window.held_end() - window.held_begin();
    PROFD_ASSIGN(OfBoot answer, ExplainBoot(window, boot.window, boot.kept_with, boot.filter,
                                            *boot.new_symbolizer(), limit));
    for (v1::Finding& finding : answer.findings) *response.add_findings() = std::move(finding);
    if (&boot != boots.data())
      *response.add_findings() = RebootBetween((&boot - 1)->window, boot.window);
    joiner.Add(boot.window, std::move(answer.facts));
  }
  KeepWeightiest(limit, response);
  *response.mutable_coverage() = ToCoverage(joiner.window(), joiner.facts());
  DeclareNotKept(last, *response.mutable_coverage());
  response.mutable_warnings()->Add(joiner.facts().remarks.begin(), joiner.facts().remarks.end());
  if (recorded < kShortestCompared)
    response.add_warnings("too little was recorded to compare one part with another");
  PROFD_TRY(DescribeSource(last, response));
  response.set_kept_with(DescribeFilter(last.kept_with));
  *response.mutable_now() = ToTimestamp(WallNow());
  return response;
}

Result<v1::ExplainResponse> Explain(const KeptRecording& kept, const v1::ExplainRequest& request) {
  PROFD_ASSIGN(const Recording part, kept.Select(request.window(), request.filter()));
  return Explain({&part, 1}, &kept.whole.window, request.limit());
}

Result<std::vector<v1::Finding>> FindingsOf(Window window, const Filter& kept_with,
                                            Symbolizer& symbolizer) {
  // Those are of all processes.
  if (!DescribeFilter(kept_with).empty()) {
    for (SegmentRef& ref : window.segments) ref.load_summary = nullptr;
  }
  PROFD_ASSIGN(OfBoot answer,
               ExplainBoot(window, window, kept_with, kept_with, symbolizer, kDefaultFindings));
  if (answer.findings.size() > kDefaultFindings) answer.findings.resize(kDefaultFindings);
  return std::move(answer.findings);
}

std::string FirstSentence(const v1::Finding& finding) {
  const size_t end = finding.summary().find(". ");
  return finding.summary().substr(0, end == std::string::npos ? end : end + 1);
}

v1::ExplainResponse MergeHosts(std::span<const std::pair<std::string, v1::ExplainResponse>> answers,
                               uint32_t limit) {
  constexpr Nanos kNear = 30 * kSecond;
  v1::ExplainResponse all;
  v1::ExplainResponse merged;
  for (const auto& [host, answer] : answers) {
    for (const v1::Finding& finding : answer.findings())
      (*all.add_findings() = finding).add_hosts(host);
    merged.set_findings_omitted(merged.findings_omitted() + answer.findings_omitted());
  }
  SortLargestFirst(*all.mutable_findings(), &v1::Finding::weight);
  const auto span_of = [](const v1::Finding& one) {
    return Span{NanosOf(one.start()), NanosOf(one.end())};
  };
  std::map<std::array<std::string, 4>, std::vector<v1::Finding*>> groups;
  for (const v1::Finding& finding : all.findings()) {
    auto& alike = groups[{finding.kind(), finding.process(), finding.script(), finding.function()}];
    const auto shared = std::ranges::find_if(alike, [&](const v1::Finding* other) {
      return span_of(*other).Widened(kNear).Overlaps(span_of(finding).Widened(1)) &&
             std::ranges::count(other->hosts(), finding.hosts(0)) == 0;
    });
    if (shared == alike.end()) {
      alike.push_back(&(*merged.add_findings() = finding));
      continue;
    }
    (*shared)->add_hosts(finding.hosts(0));
    (*shared)->set_weight((*shared)->weight() + finding.weight());
  }
  KeepWeightiest(limit, merged);
  return merged;
}

}  // namespace profd
