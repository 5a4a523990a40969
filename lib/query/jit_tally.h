// How much of an answer rests on JIT code whose names are missing or undated.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "lib/recording/dictionary.h"
#include "lib/symbols/jit_name.h"

namespace profd {

// What is amiss with any of a stack's frames.
struct JitFlaws {
  bool unlisted = false;
  bool in_doubt = false;
  bool undated = false;

  static JitFlaws Of(JitName::Verdict verdict);
  JitFlaws& operator|=(const JitFlaws& other);
};

class JitTally {
 public:
  // For each sample.
  void Add(const Dictionary& dictionary, const StoredProcess& process, JitFlaws flaws) {
    ++samples_;
    in_doubt_ += flaws.in_doubt ? 1 : 0;
    undated_ += flaws.undated ? 1 : 0;
    if (flaws.unlisted) AddUnlisted(dictionary, process);
  }

  // Printable.
  std::vector<std::string> Warnings() const;

 private:
  struct Unlisted {
    std::string remedy;
    uint64_t samples = 0;
  };

  void AddUnlisted(const Dictionary& dictionary, const StoredProcess& process);

  uint64_t samples_ = 0;
  uint64_t in_doubt_ = 0;
  uint64_t undated_ = 0;
  uint64_t unlisted_ = 0;
  std::map<ProcessKey, Unlisted> processes_;
};

}  // namespace profd
