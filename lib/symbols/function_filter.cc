#include "lib/symbols/function_filter.h"

#include <algorithm>
#include <optional>

#include "lib/base/text.h"
#include "lib/recording/name_pattern.h"
#include "lib/symbols/stack_memo.h"

namespace profd {

// Tells which of a segment's stacks have a function that matches any of the patterns.
class FunctionFilter::Patterns {
 public:
  Patterns(std::span<const std::string> patterns, bool inlined)
      : patterns_(patterns), inlined_(inlined) {}

  void BeginSegment(const Dictionary& dictionary) {
    dictionary_ = &dictionary;
    stacks_.emplace(dictionary);
  }

  bool Passes(const Sample& sample, Symbolizer& symbolizer) {
    const uint32_t process = dictionary_->threads[sample.thread].process;
    const auto of_frame = [&](const Frame& frame, bool return_address) {
      const FrameName name = symbolizer.Name(*dictionary_, frame, dictionary_->processes[process],
                                             return_address, sample.time);
      bool matches = Matches(Printable(name.text));
      if (inlined_) {
        for (const SourceFrame& source :
             symbolizer.lines().Of(*dictionary_, frame, return_address)) {
          matches = matches || (!source.function.empty() && Matches(std::string(source.function)));
        }
      }
      return Found{matches ? 1U : 0U, name.from, name.until};
    };
    const auto join = [](const Found& callers, const Found& own) {
      return Found{callers.index | own.index};
    };
    return stacks_->Of(sample.stack, process, sample.time, of_frame, join).index == 1;
  }

 private:
  struct Found {
    uint32_t index = kUnresolved;  // 1 for a match.
    Nanos from = 0;
    Nanos until = kNever;
  };

  bool Matches(const std::string& name) const {
    return std::ranges::any_of(
        patterns_, [&](const std::string& pattern) { return MatchesFunction(pattern, name); });
  }

  std::span<const std::string> patterns_;
  bool inlined_;
  const Dictionary* dictionary_ = nullptr;
  std::optional<StackMemo<Found>> stacks_;
};

FunctionFilter::FunctionFilter(const Filter& filter, Symbolizer& symbolizer, SampleVisitor& next)
    : filter_(filter), symbolizer_(symbolizer), next_(next) {
  if (!filter.functions.empty()) lists_.emplace_back(filter.functions, filter.inlined);
  for (const Filter& wider : filter.within) {
    if (!wider.functions.empty()) lists_.emplace_back(wider.functions, filter.inlined);
  }
}

FunctionFilter::~FunctionFilter() = default;

Status FunctionFilter::OnSegment(const SegmentHeader& header, const Dictionary& dictionary) {
  for (Patterns& list : lists_) list.BeginSegment(dictionary);
  if (filter_.ReadsWaits()) waits_.emplace(dictionary, symbolizer_);
  return next_.OnSegment(header, dictionary);
}

Status FunctionFilter::OnSamples(std::span<const Sample> samples) {
  if (lists_.empty() && !waits_) return next_.OnSamples(samples);
  passed_.assign(samples.begin(), samples.end());
  if (waits_) {
    for (Sample& sample : passed_) waits_->Refine(sample);
  }
  if (!filter_.reasons.empty()) {
    std::erase_if(passed_, [&](const Sample& sample) {
      return std::ranges::count(filter_.reasons, sample.reason) == 0;
    });
  }
  for (Patterns& list : lists_) {
    std::erase_if(passed_, [&](const Sample& sample) { return !list.Passes(sample, symbolizer_); });
  }
  PROFD_TRY(symbolizer_.status());
  return passed_.empty() ? Status() : next_.OnSamples(passed_);
}

}  // namespace profd
