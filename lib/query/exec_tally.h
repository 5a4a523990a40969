#pragma once

#include <map>

#include "lib/query/profile.h"
#include "lib/recording/dictionary.h"

namespace profd {

// Adds up execs by parent and program, in bounded memory. The total stays exact.
class ExecTally {
 public:
  void Add(const ExecCount& execs, const Dictionary& dictionary);
  std::map<Profile::ExecSource, uint64_t> Finish() { return std::move(counts_); }

 private:
  std::map<Profile::ExecSource, uint64_t> counts_;
  size_t bytes_ = 0;
};

}  // namespace profd
