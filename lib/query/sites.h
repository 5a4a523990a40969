// The function that a sample counts for. That is its innermost one, unless that says little.
#pragma once

#include <vector>

#include "lib/query/profile.h"

namespace profd {

// Whose code a function is. kLock is a lock function in the program itself.
enum class Rank : uint8_t { kKernel, kSystem, kRuntime, kRuntimeLibrary, kProgram, kLock };
Rank RankOf(const Profile::Function& function, const Profile::Binary& binary);

class Sites {
 public:
  explicit Sites(const Profile& profile);

  // The node itself, or one of its callers.
  //
  // A wait counts for a known lock function, or else the innermost function of the program itself:
  // not of the kernel, the system's libraries or a runtime, which are the same for most waits.
  // Running time in a nameless part of CPython counts for the Python function that called it.
  uint32_t Of(uint32_t node, bool waits) const { return (waits ? waiting_ : running_)[node]; }

 private:
  std::vector<uint32_t> running_;
  std::vector<uint32_t> waiting_;  // Empty unless the profile has waits.
};

// Ends each stack at its site.
void CutAtSites(Profile& profile);

}  // namespace profd
