#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lib/base/prefetch.h"
#include "lib/recording/dictionary.h"

namespace profd {

// A segment's stacks as runs of frames in one module. A stack has few runs, and they are all that
// a record's size and the mappings that it needs depend on.
class ModuleRuns {
 public:
  // From a node outwards, for as long as the module stays the same.
  struct Run {
    uint32_t module = 0;
    uint32_t frames = 0;
    uint32_t caller = 0;  // The node at which the next run begins, or 0.
  };

  void Index(const Dictionary& dictionary) {
    runs_.assign(dictionary.nodes.size(), {});
    for (uint32_t node = 1; node < runs_.size(); ++node) {
      const auto [parent, frame] = dictionary.nodes[node];
      const uint32_t module = dictionary.frames[frame].module;
      const Run& outer = runs_[parent];
      runs_[node] = parent != 0 && outer.module == module
                        ? Run{module, outer.frames + 1, outer.caller}
                        : Run{module, 1, parent};
    }
  }

  const Run& at(uint32_t node) const { return runs_[node]; }

  // Brings the samples' first runs into the cache together, rather than by one miss after another.
  void Fetch(std::span<const Sample> samples) const {
    for (const Sample& sample : samples) Prefetch(&runs_[runs_[sample.stack].caller]);
  }

 private:
  std::vector<Run> runs_;
};

}  // namespace profd
