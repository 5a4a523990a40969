#pragma once

#include <vector>

#include "lib/recording/window.h"
#include "lib/symbols/wait_reader.h"

namespace profd {

class Symbolizer;

// Does what needs names. It settles the reasons and holders of waits, and hands on the samples that
// pass the filter's `functions` and `reasons`, with all else that it is given.
// The filter must outlive it.
class FunctionFilter : public SampleVisitor {
 public:
  FunctionFilter(const Filter& filter, Symbolizer& symbolizer, SampleVisitor& next);
  ~FunctionFilter() override;

  Status OnSegment(const SegmentHeader& header, const Dictionary& dictionary) override;
  Status OnSamples(std::span<const Sample> samples) override;
  void OnTextPoke(const TextPoke& poke) override { next_.OnTextPoke(poke); }
  void OnExecs(const ExecCount& execs) override { next_.OnExecs(execs); }

 private:
  class Patterns;

  const Filter& filter_;
  Symbolizer& symbolizer_;
  SampleVisitor& next_;
  std::vector<Patterns> lists_;  // A stack must pass each.
  std::optional<WaitReader> waits_;
  std::vector<Sample> passed_;
};

}  // namespace profd
