#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <functional>

#include "lib/explain/symptom.h"

namespace profd::explain {

// The series of some summaries, side by side in equal steps.
class Grid {
 public:
  // `step` is a multiple of kSummaryStep.
  Grid(Span span, Nanos step);

  void Add(const SegmentSummary& summary);

  // One at a time, since each step of each series can be one.
  void FindSymptoms(Nanos asked_begin, const std::function<void(Symptom)>& found) const;

  bool overflowed() const { return overflowed_; }

 private:
  struct Row {
    std::vector<int32_t> pids;
    std::vector<float> values;
    Container container;
  };
  struct KeyHash {
    size_t operator()(const SeriesKey& key) const;
  };
  class Search;

  struct Steps;

  void DropBriefRows();
  Steps StepsFor(Signal signal) const;

  Span span_;
  Nanos step_;
  Nanos origin_;
  std::vector<float> recorded_;  // The seconds of each step.
  std::vector<float> without_waits_;
  boost::unordered_flat_map<SeriesKey, Row, KeyHash> rows_;
  bool overflowed_ = false;
};

// Whether a symptom's likes, which began within `starts`, were as frequent for all the time that
// its program was watched. What began before the window needs no earlier ones.
bool HappenedAllAlong(const Symptom& first, size_t count, Span starts, Span asked);

// Whether it is no more than a periodic job may well cause.
bool IsSmall(const Symptom& symptom);

}  // namespace profd::explain
