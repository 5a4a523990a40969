// What a binary tells of the language runtime in it, if it has one.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "lib/symbols/table_format.h"

namespace profd {

class ElfFile;

// It comes from the worker as raw bytes, so any value may be in any field. Addresses are the
// file's.
struct RuntimeExports {
  enum class Kind : uint8_t { kNone, kPython, kJava };
  enum class Flaw : uint8_t { kNone, kOtherMachine, kNoSymbols, kFreeThreaded, kDebugBuild };

  struct Range {
    uint64_t start = 0;
    uint64_t end = 0;
  };

  Kind kind = Kind::kNone;
  Flaw flaw = Flaw::kNone;
  std::array<CodeSegment, 4> segments;

  // CPython.
  uint32_t version = 0;  // As PY_VERSION_HEX. Before 3.11 the patch level is 0, and before 3.9 all.
  uint64_t runtime = 0;
  uint64_t code_type = 0;
  uint64_t string_type = 0;
  uint64_t bytes_type = 0;
  std::array<Range, 2> evaluator;          // _PyEval_EvalFrameDefault, and its cold part.
  std::array<uint64_t, 32> debug_offsets;  // How _PyRuntime begins, from 3.13 on.

  // HotSpot.
  uint64_t structs = 0;
  uint64_t types = 0;
};

// In the worker. Empty for a file without a runtime.
std::string EncodeRuntimeExports(const ElfFile& file);

std::optional<RuntimeExports> DecodeRuntimeExports(std::string_view bytes);

}  // namespace profd
