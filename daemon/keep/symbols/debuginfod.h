// Debug files from the servers in symbols.debuginfod.
#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "daemon/config/config.h"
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

  // Blocks for up to five minutes. kNotFound if no server has it. The file may be anything.
  Result<UniqueFd> Fetch(const std::string& build_id);

  std::vector<std::string> Warnings() const;

 private:
  Result<UniqueFd> OpenCached(const std::string& hex) const;
  Status Download(const std::string& hex, const SymbolsConfig& config) const;
  void Prune(uint64_t most_bytes) const;

  const std::string directory_;
  mutable std::mutex mutex_;
  SymbolsConfig config_;
  std::optional<Error> problem_;  // Of the latest download.
  Nanos paused_until_ = 0;
};

}  // namespace profd
