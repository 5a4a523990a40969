#pragma once

#include <deque>
#include <mutex>
#include <string>

#include "lib/symbols/symbol_table.h"

namespace profd {

// The tables that the latest exports made up, for their readers to download. Thread-safe.
class ExportedTables {
 public:
  void Add(const std::string& key, TablePtr table);
  TablePtr Find(const std::string& key) const;  // Null if there is none.

 private:
  mutable std::mutex mutex_;
  std::deque<std::pair<std::string, TablePtr>> tables_;  // Oldest first.
};

}  // namespace profd
