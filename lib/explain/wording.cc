#include "lib/explain/wording.h"

#include <fmt/core.h>

#include "lib/base/rfc3339.h"
#include "lib/base/text.h"
#include "lib/query/task_names.h"
#include "lib/recording/name_pattern.h"

namespace profd::explain {
namespace {

constexpr size_t kLongestFunction = 120;

// Inwards to whole seconds, as far as that leaves any time.
Span Typed(const Comparison& comparison, Span span) {
  span = InWallTime(comparison.evidence().window(), span);
  const Span whole{(span.begin + kSecond - 1) / kSecond * kSecond, span.end / kSecond * kSecond};
  return whole.length() >= 2 * kSecond ? whole : span;
}

}  // namespace

std::string Label(const ProgramName& program) {
  return ProgramLabel(program.name, std::string(BaseName(program.script)));
}

std::string Amount(double amount) {
  return fmt::format("{:.{}f}", amount, amount < 1 ? 2 : amount < 10 ? 1 : 0);
}

std::string Threads(double mean) {
  const bool whole = mean >= 0.95 && std::abs(mean - std::round(mean)) < 0.05 * std::sqrt(mean);
  return whole ? Counted(std::llround(mean), "thread") : Amount(mean) + " threads";
}

std::string UpFrom(double usual) { return "up from " + (usual < 0.005 ? "none" : Amount(usual)); }

std::string Code(std::string_view function) {
  std::string name = BriefFunctionName(function);
  if (const size_t colon = name.find(':', 4); name.starts_with("py::") && colon != name.npos) {
    return fmt::format("`{}` ({})", name.substr(4, colon - 4), BaseName(name.substr(colon + 1)));
  }
  if (name.size() > kLongestFunction) name = Printable(name.substr(0, kLongestFunction)) + "…";
  return "`" + name + "`";
}

std::string InCode(const GrownCode& code) {
  if (code.function.empty()) return "";
  std::string text = " in " + Code(code.function);
  for (size_t i = 0; i < code.callers.size(); ++i) {
    text += (i == 0 ? ", under " : " and ") + Code(code.callers[i]);
  }
  return text;
}

std::string_view WaitedFor(WaitReason reason) {
  constexpr std::string_view kPhrases[] = {"",
                                           "for a CPU",
                                           "for more CPU quota",
                                           "for a lock",
                                           "on a condition",
                                           "for the disk",
                                           "for memory",
                                           "for a network peer",
                                           "on a pipe",
                                           "for a child process",
                                           "in a sleep",
                                           "in a poll",
                                           "to be continued",
                                           "in the kernel"};
  static_assert(std::size(kPhrases) == std::size(kWaitReasonNames));
  return kPhrases[static_cast<size_t>(reason)];
}

std::string TypedTime(Nanos wall_time) {
  const std::string text = Rfc3339(wall_time);
  return text.substr(0, text.find('.') + (wall_time % kSecond == 0 ? 0 : 4)) + "Z";
}

std::string TopCommand(const Comparison& comparison, std::string_view options) {
  const Span span = Typed(comparison, comparison.focus());
  return fmt::format("profctl top --since {} --until {} {}", TypedTime(span.begin),
                     TypedTime(span.end), options);
}

std::string DiffCommand(const Comparison& comparison, std::string_view options) {
  Span span = Typed(comparison, comparison.focus());
  const Span baseline = Typed(comparison, comparison.baseline());
  span.end = std::min(span.end, span.begin + baseline.length());
  return fmt::format("profctl diff --since {} --until {} --baseline {} {}", TypedTime(span.begin),
                     TypedTime(span.end), TypedTime(baseline.end - span.length()), options);
}

std::string ThreadsCommand(const Comparison& comparison, Nanos time, std::string_view options) {
  return fmt::format("profctl threads --at {} {}",
                     TypedTime(InWallTime(comparison.evidence().window(), {time - 1, time}).end),
                     options);
}

std::string CommOption(const ProgramName& program) {
  if (program.name == TaskName("")) return "--comm ''";
  // The parser of options would take it for one.
  return (program.name.starts_with('-') ? "--comm=" : "--comm ") + ShellWord(program.name);
}

}  // namespace profd::explain
