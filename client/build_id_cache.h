// Fills perf's build-id cache, as `perf record` does, so that a plain `perf report` names binaries
// that are deleted, replaced or inside a container.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "lib/base/sink.h"
#include "profd/v1/snapshot.pb.h"

namespace profd::client {

// perf's buildid.dir, or else ~/.debug. Empty if the cache is turned off or there is no home.
std::string BuildIdCacheDirectory();

// The cache has one entry for a build ID, and several files may have that ID. Thread-safe.
class BuildIdClaims {
 public:
  // The symbols_key of each binary whose ID stands for another file: in the cache, or in an earlier
  // call. The others' IDs are theirs from now on.
  std::vector<std::string> Claim(const std::string& directory, const v1::SnapshotSummary& summary);

 private:
  std::mutex mutex_;
  std::map<std::string, std::string> digests_;  // By build ID.
};

// Calls DownloadSymbols.
using SymbolFetcher = std::function<Status(const v1::DownloadSymbolsRequest&, Sink&)>;

// Adds what the cache lacks of the summary's binaries, and returns how many it added. Nothing that
// perf put there is replaced. `capture_id` is empty for a snapshot.
Result<size_t> FillBuildIdCache(const std::string& directory, const v1::SnapshotSummary& summary,
                                const std::string& capture_id, const SymbolFetcher& fetch);

}  // namespace profd::client
