// Brings a snapshot or a capture into its file, and says what arrived.
#pragma once

#include <functional>
#include <mutex>

#include "client/build_id_cache.h"
#include "client/destination.h"
#include "client/fleet.h"

namespace profd::client {

inline constexpr const char* kNoSamples =
    "no samples: the CPUs were idle, or nothing passed the filter";

// One for a command; its hosts share the line of progress.
class Downloader {
 public:
  // A second try for the same window, since perf's cache has other files under some build IDs.
  struct Retry {
    v1::Coverage first;
    std::vector<std::string> derive_build_ids;
  };
  // The second argument is null at first.
  using Fetch = std::function<Result<v1::SnapshotSummary>(Sink&, const Retry*)>;

  // `capture_id` is empty for a snapshot.
  Downloader(Session& session, Destination destination, std::string capture_id = "");

  Status Save(Source& source, HostOutcome& outcome, const Fetch& fetch);
  Status Save(Source& source, HostOutcome& outcome, OutputFile& file, const Fetch& fetch,
              const Retry* retry = nullptr);

  // As the free function, but JSON goes to standard error if the data took standard output.
  Result<int> Conclude(const std::vector<HostOutcome>& outcomes, bool strict);

 private:
  class CountingSink;

  void Count(uint64_t received, uint64_t expected);
  // The file is whole by now, so a failure is only a warning.
  void FillCache(Source& source, const v1::SnapshotSummary& summary, HostOutcome& outcome);

  Session& session_;
  const Destination destination_;
  const std::string capture_id_;
  BuildIdClaims claims_;
  std::mutex mutex_;
  uint64_t received_ = 0;
  uint64_t expected_ = 0;
  Nanos next_progress_ = 0;
};

// Commits the file, says "Wrote NAME: description", and adds its names to the JSON.
Status Deliver(Console& console, OutputFile& file, const std::string& description,
               JsonObject& json);

}  // namespace profd::client
