#include "lib/symbols/lock_functions.h"

#include "lib/recording/binary.h"
#include "lib/recording/name_pattern.h"

namespace profd {
namespace {

struct Known {
  std::string_view pattern;
  uint32_t bits;
};

// glibc's own names have leading underscores, which are taken off first, and may have a version.
constexpr Known kKnown[] = {
    {"pthread_mutex_lock*", kAnyLock | kGlibcLock},
    {"pthread_mutex_timedlock*", kAnyLock | kGlibcLock},
    {"pthread_mutex_clocklock*", kAnyLock | kGlibcLock},
    {"pthread_mutex_cond_lock*", kAnyLock | kGlibcLock},
    {"pthread_rwlock_*rdlock*", kAnyLock | kGlibcLock},
    {"pthread_rwlock_*wrlock*", kAnyLock | kGlibcLock},
    {"pthread_cond_*wait*", kGlibcCondition},
    {"lll_lock_wait*", kAnyLock},
    // PostgreSQL.
    {"ProcSleep", kAnyLock},
    {"LWLockAcquire", kAnyLock},
    {"LWLockAcquireOrWait", kAnyLock},
    // HotSpot's synchronized.
    {"ObjectMonitor::enter*", kAnyLock},
    {"ObjectMonitor::EnterI*", kAnyLock},
    {"ObjectMonitor::ReenterI*", kAnyLock},
    {"ObjectMonitor::reenter*", kAnyLock},
    // Java's library.
    {"java.util.concurrent.locks.Reentrant*Lock.lock*", kAnyLock},
    {"java.util.concurrent.locks.Reentrant*Lock.tryLock", kAnyLock},
    {"java.util.concurrent.locks.StampedLock.acquire*", kAnyLock},
    {"java.lang.Thread.sleep*", kSleeps},
    // CPython's global lock.
    {"take_gil*", kAnyLock},
    {kGilFrame, kAnyLock},
    // Go's runtime, and Rust.
    {"runtime.lock2", kAnyLock},
    {"*Mutex*::lock_contended*", kAnyLock},
    {"*RwLock*::read_contended*", kAnyLock},
    {"*RwLock*::write_contended*", kAnyLock},
    {"parking_lot::raw_*::lock_*slow*", kAnyLock},
};

}  // namespace

uint32_t LockBitsOf(std::string_view function) {
  function.remove_prefix(std::min(function.find_first_not_of('_'), function.size()));
  if (function.starts_with("GI_")) return LockBitsOf(function.substr(3));
  uint32_t bits = 0;
  for (const auto& [pattern, its_bits] : kKnown) {
    if (MatchesPattern(pattern, function)) bits |= its_bits;
  }
  return bits;
}

}  // namespace profd
