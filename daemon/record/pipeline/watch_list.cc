#include "daemon/record/pipeline/watch_list.h"

#include <algorithm>
#include <atomic>

namespace profd {

struct WatchList::Watched {
  int32_t pid = 0;
  Nanos since = 0;  // Also its ID, which is thus unique within a boot.
  Nanos born = 0;
  std::atomic<Nanos> exec = kNever;
  std::atomic<Nanos> exit = kNever;
};

class WatchList::Handle final : public CommandWatch {
 public:
  explicit Handle(std::shared_ptr<const Watched> watched) : watched_(std::move(watched)) {}

  uint64_t id() const override { return watched_->since; }
  Times times() const override {
    const auto known = [](Nanos time) {
      return time == kNever ? std::nullopt : std::optional(time);
    };
    return {known(watched_->exec), known(watched_->exit)};
  }

 private:
  std::shared_ptr<const Watched> watched_;
};

std::unique_ptr<CommandWatch> WatchList::Add(int32_t pid) {
  const auto watched = std::make_shared<Watched>();
  const std::lock_guard lock(mutex_);
  watched->pid = pid;
  watched->since = latest_id_ = std::max(MonotonicNow(), latest_id_ + 1);
  watches_.push_back(watched);
  return std::make_unique<Handle>(watched);
}

template <typename Visit>
void WatchList::ForEachWatchOf(int32_t pid, Visit&& visit) {
  const std::lock_guard lock(mutex_);
  std::erase_if(watches_, [&](const std::weak_ptr<Watched>& weak) {
    const std::shared_ptr<Watched> watched = weak.lock();
    if (watched && watched->pid == pid) visit(*watched);
    return !watched;
  });
}

void WatchList::OnExec(Process& process) {
  ForEachWatchOf(process.key.pid, [&](Watched& watched) {
    if (watched.exec == kNever && process.key.started >= watched.since) {
      watched.exec = process.key.started;
      process.commands.push_back(watched.since);
    }
    // An exec by a thread other than the leader comes after the leader's exit.
    if (std::ranges::count(process.commands, static_cast<uint64_t>(watched.since)) > 0 &&
        (watched.born == 0 || watched.born == process.born)) {
      watched.born = process.born;
      watched.exit = kNever;
    }
  });
}

void WatchList::OnEnd(const Process& process) {
  ForEachWatchOf(process.key.pid, [&](Watched& watched) {
    if (watched.exec != kNever && (watched.born == 0 || watched.born == process.born)) {
      watched.exit = process.ended;
    }
  });
}

}  // namespace profd
