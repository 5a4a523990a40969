#pragma once

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "worker/elf/cfi_functions.h"

namespace profd {

// Tells which rows of a file's CFI are alike, because the same instructions led to them. libdw runs
// a function's program anew for each row, and most rows repeat those of an earlier function.
class CfiStates {
 public:
  struct Row {
    uint64_t end;
    uint32_t state;
  };

  // From the function's start, as far as its program can be followed. The rows and their states
  // last until the next call.
  std::span<const Row> RowsOf(const CfiFunction& function);

  // A place for what the caller has worked out about a state.
  std::optional<uint32_t>& RuleOf(uint32_t state) { return rules_[state]; }

 private:
  // Each push and pop sets the frame's size anew, so only the last such instruction counts.
  struct History {
    uint32_t others;
    std::string_view offset;
  };

  struct Successor {
    uint64_t key = 0;
    uint32_t state = 0;
  };
  static constexpr int kRecentBits = 10;

  void Follow(std::string_view instruction, History& history);
  uint32_t After(uint32_t state, std::string_view instruction);
  uint32_t LookUp(uint64_t key);

  // By a state and up to 3 bytes that follow it.
  boost::unordered_flat_map<uint64_t, uint32_t> successors_;
  std::array<Successor, size_t{1} << kRecentBits> recent_;  // Spares most look-ups there.
  std::vector<std::optional<uint32_t>> rules_;
  std::vector<History> remembered_;
  std::vector<Row> rows_;
};

}  // namespace profd
