// Functions in which a thread waits for a lock, though its system call does not say so.
#pragma once

#include <cstdint>
#include <string_view>

namespace profd {

enum LockFunction : uint32_t {
  kAnyLock = 1,
  kGlibcLock = 2,       // The futex is part of a pthread mutex or read-write lock.
  kGlibcCondition = 4,  // It waits for its condition, and then for its mutex.
  kSleeps = 8,          // It sleeps on a condition that nothing signals.
};

// The bits of LockFunction that apply to a function.
uint32_t LockBitsOf(std::string_view function);

}  // namespace profd
