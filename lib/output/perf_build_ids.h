// perf knows a file by its build ID alone, in its cache and in a bundle. So of files that share
// one and differ in their names, at most one is shown with it.
#pragma once

#include <map>
#include <string>

#include <set>
#include "lib/symbols/symbolizer.h"

namespace profd {

class PerfBuildIds {
 public:
  // The files of the keys in `derived` get a derived ID in any case.
  PerfBuildIds(Symbolizer& symbolizer, const std::set<std::string>& derived)
      : symbolizer_(symbolizer) {
    for (const std::string& key : derived) keeps_own_[key] = false;
  }

  // Its own, or one derived from its table's key. A file always gets the same answer.
  std::string Of(const StoredBinary& binary);

 private:
  bool KeepsOwn(const Identity& identity, const std::string& key);
  bool HaveSameNames(const std::string& key, const std::string& other);

  Symbolizer& symbolizer_;
  std::map<std::string, bool> keeps_own_;       // By key.
  std::map<std::string, std::string> holders_;  // By build ID, the first key that kept it.
};

// The key of the table for an ID from a perf.data file. Without one that fits, it names no table.
std::string KeyOfPerfBuildId(Symbolizer& symbolizer, const std::string& build_id);

}  // namespace profd
