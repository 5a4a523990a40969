#include "lib/symbols/used_code.h"

#include <set>
#include <utility>
#include <vector>

#include "lib/symbols/symbolizer.h"

namespace profd {
namespace {

using Visit = std::function<void(const StoredBinary&, const StoredProcess&)>;

class BinaryFinder final : public SampleVisitor {
 public:
  explicit BinaryFinder(const Visit& visit) : visit_(visit) {}

  Status OnSegment(const SegmentHeader& /*header*/, const Dictionary& dictionary) override {
    dictionary_ = &dictionary;
    walked_by_.assign(dictionary.nodes.size(), kNobody);
    seen_.clear();
    return {};
  }

  Status OnSamples(std::span<const Sample> samples) override {
    const Dictionary& d = *dictionary_;
    for (const Sample& sample : samples) {
      const uint32_t process = d.threads[sample.thread].process;
      uint32_t node = sample.stack;
      for (; node != 0 && walked_by_[node] != process; node = d.nodes[node].parent) {
        walked_by_[node] = process;
        const uint32_t binary = d.frames[d.nodes[node].frame].binary;
        const uint32_t owner = NameDependsOnProcess(d.binaries[binary]) ? process : kNobody;
        if (seen_.emplace(binary, owner).second) visit_(d.binaries[binary], d.processes[process]);
      }
    }
    return {};
  }

 private:
  static constexpr uint32_t kNobody = UINT32_MAX;

  const Visit& visit_;
  const Dictionary* dictionary_ = nullptr;
  std::vector<uint32_t> walked_by_;  // For each node, the last process whose stack passed it.
  std::set<std::pair<uint32_t, uint32_t>> seen_;
};

}  // namespace

Status ForEachUsedBinary(const Window& window, const Filter& filter, const Visit& visit) {
  BinaryFinder finder(visit);
  return ReadSamples(window, filter.Measuring(Measure::kEverything), finder);
}

}  // namespace profd
