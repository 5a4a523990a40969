#include "lib/recording/wait_holes.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/recording/wait_codec.h"

namespace profd {
namespace {

constexpr size_t kMostReasons = 4;

}  // namespace

Status WaitHoles::Add(const Segment& segment) {
  constexpr std::string_view kStalled = "profd was held up";
  Nanos covered = segment.header->begin;  // By a pass, or by a hole.
  for (const auto& block : segment.blocks) {
    PROFD_ASSIGN(const std::optional<WaitOutline> outline, DecodeWaitOutline(*block));
    if (!outline) {
      AddGap(covered, block->end, "the profd of that time did not sample them");
      covered = std::max(covered, block->end);
      continue;
    }
    const auto& [lowered_rate, why_absent] = outline->sampling;
    if (lowered_rate > 0)
      add_({HoleCause::kFewerPasses, block->begin, block->end, -1, lowered_rate});
    for (const Nanos pass : outline->passes) {
      AddGap(covered, pass - kPassReach, why_absent.empty() ? kStalled : why_absent);
      covered = std::max(covered, pass + kPassReach);
      if (pass < begin_ || pass >= end_) continue;
      last_pass_ = pass;
      ++passes_;
    }
    if (why_absent.empty()) continue;
    AddGap(covered, block->end, why_absent);
    covered = std::max(covered, block->end);
  }
  if (segment.end() - segment.header->begin > kPassReach) AddGap(covered, segment.end(), kStalled);
  return {};
}

void WaitHoles::AddGap(Nanos begin, Nanos end, std::string_view why) {
  if (std::max(begin, begin_) >= std::min(end, end_)) return;
  add_({HoleCause::kNoWaits, begin, end});
  if (reasons_.size() < kMostReasons && std::ranges::count(reasons_, why) == 0) {
    reasons_.emplace_back(why);
  }
}

void WaitHoles::Finish(WindowFacts& facts) const {
  facts.last_pass = last_pass_;
  facts.passes = passes_;
  for (const std::string& why : reasons_) {
    facts.remarks.push_back("waits were not recorded: " + Printable(why));
  }
  if (!last_pass_ && reasons_.empty()) {
    facts.remarks.emplace_back("the window is too short to hold a look at the waiting threads");
  }
}

}  // namespace profd
