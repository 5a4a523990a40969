// Debug files from the servers in symbols.debuginfod.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "daemon/config/config.h"
#include "daemon/keep/history/disk.h"
#include "lib/base/result.h"
#include "lib/base/unique_fd.h"

namespace profd {

// Thread-safe.
class Debuginfod {
 public:
  // The directory holds the downloads, within symbols.disk of its own.
  explicit Debuginfod(std::string directory) : directory_(std::move(directory)) {}

  void Configure(const SymbolsConfig& config);
  bool enabled() const;

  // One download runs at a time, for up to five minutes. kNotFound if no server has it. The file
  // may be anything.
  Result<UniqueFd> Fetch(const std::string& build_id);
  // Removes what the settings have no room for. It waits for a download.
  void Prune();

  std::vector<std::string> Warnings() const;

 private:
  struct Miss {
    Error error;
    Nanos until = 0;
  };

  Result<UniqueFd> OpenCached(const std::string& hex) const;
  Status Download(const std::string& hex, const SymbolsConfig& config);
  void PruneTo(uint64_t most_bytes);

  const std::string directory_;
  Disk disk_;
  std::mutex changing_files_;
  mutable std::mutex mutex_;
  std::map<std::string, Miss> misses_;
  SymbolsConfig config_;
  std::optional<Error> problem_;  // Of the latest download.
  Nanos paused_until_ = 0;
};

}  // namespace profd
