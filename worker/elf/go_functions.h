// The table that Go's runtime uses for its own tracebacks (Go 1.18 and later). It survives
// stripping, and unlike Go's DWARF it marks where stacks begin and where they switch.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "lib/base/bytes.h"
#include "worker/elf/rule_map.h"

namespace profd {

struct GoFunction {
  uint64_t start = 0;
  uint64_t end = 0;
  std::string_view name;
  std::string_view frame_sizes;
  uint8_t quantum = 1;  // The bytes of code in each unit of those.
  bool is_top = false;
  bool writes_sp = false;

  bool IsOutermost() const;
};

// The size of a function's frame, from each address on.
class GoFrameSizes {
 public:
  struct Row {
    uint64_t start;
    uint64_t end;
    int32_t size;
  };

  explicit GoFrameSizes(const GoFunction& function)
      : steps_(function.frame_sizes),
        quantum_(function.quantum),
        address_(function.start),
        end_(function.end) {}

  std::optional<Row> Next();

 private:
  ByteReader steps_;
  uint64_t quantum_;
  uint64_t address_;
  uint64_t end_;
  int64_t size_ = -1;
};

using GoRuleMaker = void (*)(const ElfFile& file, const GoFunction& function, RuleMap& map);

// False unless the file has such a table.
bool AddGoRules(const ElfFile& file, GoRuleMaker add, RuleMap& map);

}  // namespace profd
