// A function has many frames, and is looked up for the first only.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "lib/symbols/symbolizer.h"

namespace profd {

// Keeps a caller's number for each function of one dictionary. JIT code is never kept.
class FunctionMemo {
 public:
  explicit FunctionMemo(const Dictionary& dictionary) : extents_(dictionary.binaries.size()) {}

  std::optional<uint32_t> Find(const Frame& frame, bool return_address) const {
    const uint64_t address = InstructionOf(frame, return_address);
    const std::map<uint64_t, Extent>& extents = extents_[frame.binary];
    const auto known = extents.upper_bound(address);
    if (known == extents.end() || address < known->second.begin) return std::nullopt;
    return known->second.number;
  }

  void Keep(const Frame& frame, const FrameName& name, uint32_t number) {
    if (name.same_from < name.same_until) {
      extents_[frame.binary][name.same_until] = {name.same_from, number};
    }
  }

 private:
  struct Extent {
    uint64_t begin;
    uint32_t number;
  };

  std::vector<std::map<uint64_t, Extent>> extents_;  // By binary and end.
};

}  // namespace profd
