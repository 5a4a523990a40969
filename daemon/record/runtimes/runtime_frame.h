// A frame of Python or Java code, which has its name from the start.
#pragma once

#include <memory>
#include <string>

#include "daemon/record/process/mapping.h"

namespace profd {

// It stands where a native frame has its mapping, so that both are stored in one way. Immutable.
using RuntimeFunction = std::shared_ptr<const Mapping>;

RuntimeFunction NewRuntimeFunction(BinaryKind kind, std::string name, std::string source = "");

// About what it takes in memory.
size_t BytesOf(const RuntimeFunction& function);

struct RuntimeFrame {
  RuntimeFunction function;
  uint32_t line = 0;  // 0 if unknown.

  LiveFrame live() const { return {function.get(), line}; }
};

}  // namespace profd
