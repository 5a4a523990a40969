// The commands that `profctl snapshot -- CMD` is timing.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "daemon/serve/grpc/call.h"
#include "daemon/serve/grpc/quota.h"

namespace profd {

class CommandWatch;
class Recorder;

inline constexpr uint32_t kMaxWatchedCommands = 64;

// Thread-safe.
class CommandWatches {
 public:
  explicit CommandWatches(Recorder& recorder) : recorder_(recorder) {}

  // The WatchCommand call: sends the watch's ID, and keeps the watch until the call is cancelled.
  Status Watch(Call& call, int32_t pid);

  // A watch is visible only to the user that started it.
  Result<std::shared_ptr<const CommandWatch>> Find(const Caller& caller, uint64_t id) const;

  uint32_t count() const { return quota_.used(); }

 private:
  struct Entry {
    uint32_t uid = 0;
    std::shared_ptr<const CommandWatch> watch;
  };

  Recorder& recorder_;
  Quota quota_;
  mutable std::mutex mutex_;
  std::map<uint64_t, Entry> watches_;
};

}  // namespace profd
