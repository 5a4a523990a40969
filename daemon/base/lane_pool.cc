#include "daemon/base/lane_pool.h"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "lib/base/real_time.h"

namespace profd {
namespace {

constexpr Nanos kStopPatience = kSecond;

}  // namespace

struct LanePool::Shared : std::enable_shared_from_this<Shared> {
  struct Task {
    Nanos expires;
    std::function<void()> run;
  };
  struct Lane {
    std::deque<Task> waiting;
    std::list<Nanos> running_since;  // Oldest first.
  };
  using Lanes = std::map<std::pair<uint32_t, uint64_t>, Lane>;  // By user, and then by lane.
  // What all of one user's lanes hold.
  struct Share {
    Lanes::iterator end;
    size_t waiting = 0;
    size_t running = 0;
    size_t threads_left = SIZE_MAX;
    size_t reserved_left = 0;  // Of the threads that it gets even when the pool is full.
  };

  bool AnyIsSlow(Nanos now) const {
    return std::ranges::any_of(lanes, [&](const auto& entry) {
      const std::list<Nanos>& since = entry.second.running_since;
      return !since.empty() && now - since.front() > limits.slow_after;
    });
  }

  // While tasks flow, a full pool is only busy, and needs no more threads.
  Share ShareOf(uint32_t user, bool stuck = false) {
    Share share{lanes.lower_bound({user, 0})};
    for (; share.end != lanes.end() && share.end->first.first == user; ++share.end) {
      share.waiting += share.end->second.waiting.size();
      share.running += share.end->second.running_since.size();
    }
    if (user != 0) share.threads_left = ThreadsPerUser(limits) - share.running;
    const size_t reserved = stuck ? ReservedThreads(limits, user) : 0;
    share.reserved_left = reserved - std::min(reserved, share.running);
    return share;
  }

  size_t Startable(const Lane& lane, Nanos now) const {
    const size_t running = lane.running_since.size();
    const size_t slow = std::ranges::count_if(
        lane.running_since, [&](Nanos since) { return now - since > limits.slow_after; });
    const size_t allowed = limits.running_per_lane + std::min(slow, limits.running_per_lane);
    return std::min(lane.waiting.size(), allowed - std::min(allowed, running));
  }

  // Sees to it that each task that may start has a thread coming for it.
  void Staff() {
    const Nanos now = MonotonicNow();
    const bool stuck = AnyIsSlow(now);
    size_t reserved = 0;
    size_t others = 0;
    for (auto lane = lanes.begin(); lane != lanes.end();) {
      const Share share = ShareOf(lane->first.first, stuck);
      size_t wanted = 0;
      for (; lane != share.end; ++lane) wanted += Startable(lane->second, now);
      wanted = std::min(wanted, share.threads_left);
      reserved += std::min(wanted, share.reserved_left);
      others += wanted - std::min(wanted, share.reserved_left);
    }
    const size_t startable =
        reserved + std::min(others, limits.threads - std::min(limits.threads, busy));
    for (size_t i = 0; i < startable; ++i) work.NotifyOne();
    try {
      for (; threads - busy < startable; ++threads) {
        std::thread([self = shared_from_this()] { self->Work(); }).detach();
      }
    } catch (const std::system_error&) {
      // Out of threads for now; the next Tick tries again.
    }
  }

  void Work() {
    pthread_setname_np(pthread_self(), thread_name.c_str());
    setpriority(PRIO_PROCESS, gettid(), 0);  // Not the recording thread's.
    // Not a time spent idle: threads wake in turn, so a trickle would keep all those of a burst.
    const Nanos end = MonotonicNow() + limits.thread_life;
    std::unique_lock lock(mutex);
    while (true) {
      auto next = lanes.end();
      work.WaitUntil(lock, end, [&] { return stopped || (next = NextLane()) != lanes.end(); });
      if (next == lanes.end()) break;
      Lane& lane = next->second;
      std::function<void()> run = std::move(lane.waiting.front().run);
      lane.waiting.pop_front();
      const auto since = lane.running_since.insert(lane.running_since.end(), MonotonicNow());
      --queued;
      ++busy;
      lock.unlock();
      run();
      run = nullptr;  // Closing a file can block too.
      lock.lock();
      --busy;
      lane.running_since.erase(since);
      if (lane.waiting.empty() && lane.running_since.empty()) lanes.erase(next);
    }
    --threads;
    ended.NotifyAll();
  }

  // Among those of the users with the fewest threads, the lane whose next task is the most urgent.
  Lanes::iterator NextLane() {
    const Nanos now = MonotonicNow();
    const bool full = busy >= limits.threads;
    const bool stuck = full && AnyIsSlow(now);
    auto best = lanes.end();
    std::pair<size_t, Nanos> best_rank;
    for (auto lane = lanes.begin(); lane != lanes.end();) {
      const Share share = ShareOf(lane->first.first, stuck);
      const bool has_room = share.threads_left > 0 && (!full || share.reserved_left > 0);
      for (; lane != share.end; ++lane) {
        if (!has_room || Startable(lane->second, now) == 0) continue;
        const std::pair rank(share.running, lane->second.waiting[0].expires);
        if (best != lanes.end() && rank >= best_rank) continue;
        best = lane;
        best_rank = rank;
      }
    }
    return best;
  }

  // Two users can fill the queue, so each has a few places beyond it.
  bool HasRoomFor(uint32_t user) {
    const size_t waiting = ShareOf(user).waiting;
    if (user != 0 && waiting >= limits.queued / 2) return false;
    return queued < limits.queued || waiting < limits.queued / (user == 0 ? 2 : 8);
  }

  std::string thread_name;
  Limits limits;
  InheritingMutex mutex;  // The recording thread submits tasks.
  Condition work;
  Condition ended;
  Lanes lanes;
  size_t queued = 0;
  size_t threads = 0;
  size_t busy = 0;
  bool stopped = false;
};

LanePool::LanePool(std::string thread_name, Limits limits) : shared_(std::make_shared<Shared>()) {
  shared_->thread_name = std::move(thread_name);
  shared_->limits = limits;
}

bool LanePool::Submit(uint64_t lane, Nanos expires, std::function<void()> task, uint32_t user) {
  const std::lock_guard lock(shared_->mutex);
  if (shared_->stopped || !shared_->HasRoomFor(user)) return false;
  auto& [waiting, running_since] = shared_->lanes[{user, lane}];
  if (running_since.size() >= 2 * shared_->limits.running_per_lane &&
      MonotonicNow() - running_since.back() > shared_->limits.stalled_after) {
    return false;
  }
  if (waiting.size() >= shared_->limits.queued_per_lane) return false;
  waiting.push_back({expires, std::move(task)});
  ++shared_->queued;
  shared_->Staff();
  return true;
}

void LanePool::Tick() {
  const std::lock_guard lock(shared_->mutex);
  const Nanos now = MonotonicNow();
  for (auto entry = shared_->lanes.begin(); entry != shared_->lanes.end();) {
    Shared::Lane& lane = entry->second;
    shared_->queued -=
        std::erase_if(lane.waiting, [now](const Shared::Task& task) { return task.expires < now; });
    const bool unused = lane.waiting.empty() && lane.running_since.empty();
    entry = unused ? shared_->lanes.erase(entry) : std::next(entry);
  }
  if (!shared_->stopped) shared_->Staff();
}

void LanePool::Stop() {
  std::unique_lock lock(shared_->mutex);
  if (std::exchange(shared_->stopped, true)) return;
  std::vector<std::deque<Shared::Task>> dropped;  // They may own this pool's owner.
  for (auto& [key, lane] : shared_->lanes) dropped.push_back(std::exchange(lane.waiting, {}));
  shared_->work.NotifyAll();
  shared_->ended.WaitUntil(lock, MonotonicNow() + kStopPatience,
                           [this] { return shared_->threads == 0; });
}

}  // namespace profd
