#pragma once

#include <boost/unordered/unordered_flat_set.hpp>
#include <span>

#include "lib/recording/dictionary.h"

namespace profd {

// Turns the spans of one segment into samples, each of which stands for one wait in a few passes.
// So a reader's work grows with the waits, and only slowly with their length.
class WaitSamples {
 public:
  // Of the passes in [begin, end), which together stand for all of that time. A sample has passes
  // that are less than `step` apart, and the number `event`.
  WaitSamples(const Dictionary& dictionary, Nanos begin, Nanos end, Nanos step, uint16_t event);

  // The time of the first pass that has not been taken, or kNever.
  Nanos next_time() const { return next_ < end_ ? table_.passes[next_] : kNever; }

  // Replaces `samples` with those of the next step that lie before `until`, in time order.
  void Take(Nanos until, std::vector<Sample>& samples);

 private:
  boost::unordered_flat_set<int32_t> FindHolders() const;
  void Add(uint32_t span, uint32_t first, uint32_t end, bool idle,
           std::vector<Sample>& samples) const;

  const std::vector<StoredThread>& threads_;
  const WaitTable& table_;
  Nanos step_;
  uint16_t event_;
  uint32_t next_ = 0;  // These two are passes.
  uint32_t end_ = 0;
  std::vector<uint32_t> leads_;  // By pass: how much of its time lies before it.
  std::vector<Nanos> sums_;      // By pass: the time of all before it.
  uint32_t next_span_ = 0;
  std::vector<uint32_t> open_;
};

}  // namespace profd
