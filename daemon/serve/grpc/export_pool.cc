#include "daemon/serve/grpc/export_pool.h"

#include <fmt/core.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <optional>
#include <thread>

namespace profd {
namespace {

constexpr std::chrono::milliseconds kTick{50};
// How long in all a job may keep its turn while it waits for its client.
constexpr Nanos kPatience = 500 * kMillisecond;
// A Send that is still blocked this long after Cancel is stuck on the socket itself.
constexpr Nanos kCancelGrace = 2 * kSecond;

// Not the idle classes, which would starve on just the hosts that someone wants a profile of.
void LowerThreadPriority() {
  constexpr int kNice = 10;
  constexpr int kIoWhoThread = 1;
  constexpr int kIoBestEffortLowest = 2 << 13 | 7;
  pthread_setname_np(pthread_self(), "profd-export");
  setpriority(PRIO_PROCESS, gettid(), std::max(kNice, getpriority(PRIO_PROCESS, gettid())));
  syscall(SYS_ioprio_set, kIoWhoThread, 0, kIoBestEffortLowest);
}

}  // namespace

// The call as a job sees it. It notes each Send, so that the call's own thread can step in.
class ExportPool::Supervised final : public Call {
 public:
  Supervised(ExportPool& pool, Call& call) : pool_(pool), call_(call) {}
  ~Supervised() override {
    if (has_turn_) pool_.GiveTurn();
  }

  const Caller& caller() const override { return call_.caller(); }
  bool cancelled() const override { return call_.cancelled(); }
  void Cancel(const Error& reason) override { call_.Cancel(reason); }
  void Disconnect() override { call_.Disconnect(); }

  Status Send(const google::protobuf::Message& message) override {
    std::unique_lock lock(mutex_);
    sending_since_ = MonotonicNow();
    lock.unlock();
    const Status sent = call_.Send(message);
    lock.lock();
    waited_ += MonotonicNow() - *std::exchange(sending_since_, std::nullopt);
    if (cut_off_) return *cut_off_;
    if (!sent.ok() || has_turn_) return sent;
    lock.unlock();
    return AwaitTurn();
  }

  Status AwaitTurn() {
    PROFD_TRY(pool_.TakeTurn(call_));
    const std::lock_guard lock(mutex_);
    has_turn_ = true;
    waited_ = 0;
    return {};
  }

  void Inspect() {
    const std::lock_guard lock(mutex_);
    if (!sending_since_) return;
    const Nanos blocked = MonotonicNow() - *sending_since_;
    if (waited_ + blocked >= kPatience && std::exchange(has_turn_, false)) pool_.GiveTurn();
    const Nanos limit = pool_.config_.Get()->server.idle_timeout;
    if (blocked >= limit && !cut_off_) {
      cut_off_ = Error{Code::kDeadlineExceeded,
                       fmt::format("the client read nothing for {} (server.idle_timeout); ask "
                                   "again, and write to a file rather than to a slow reader",
                                   FormatDuration(limit))};
      call_.Cancel(*cut_off_);
    } else if (blocked >= limit + kCancelGrace) {
      call_.Disconnect();
    }
  }

 private:
  ExportPool& pool_;
  Call& call_;
  std::mutex mutex_;
  bool has_turn_ = false;
  std::optional<Nanos> sending_since_;
  Nanos waited_ = 0;  // For the client, during this turn.
  std::optional<Error> cut_off_;
};

ExportPool::ExportPool(const LiveConfig& config, HeapTrimmer& trimmer, uint32_t turns)
    : config_(config), trimmer_(trimmer), free_turns_(turns) {}

uint32_t ExportPool::DefaultTurns() {
  return std::clamp(std::thread::hardware_concurrency() / 4, 2U, 4U);
}

Status ExportPool::Run(Call& call, const Job& job) {
  const uint32_t limit = config_.Get()->server.max_exports;
  const Quota::Ticket ticket = admitted_.Take(limit);
  if (!ticket) {
    return Error{Code::kResourceExhausted,
                 fmt::format("too many exports are running; try again shortly, or raise "
                             "server.max_exports from {}",
                             limit)};
  }
  Supervised supervised(*this, call);
  PROFD_TRY(supervised.AwaitTurn());
  // A thread for each job, since one without privileges cannot raise its priority again.
  std::future<Status> outcome;
  try {
    outcome = std::async(std::launch::async, [&] {
      LowerThreadPriority();
      return job(supervised);
    });
  } catch (const std::system_error&) {
    return Error{Code::kResourceExhausted,
                 "cannot start a thread: the host or the service is out of pids or memory"};
  }
  while (outcome.wait_for(kTick) != std::future_status::ready) supervised.Inspect();
  // An export's memory would otherwise stay resident in the allocator.
  if (admitted_.used() == 1) trimmer_.Request();
  return outcome.get();
}

Status ExportPool::TakeTurn(const Call& call) {
  std::unique_lock lock(mutex_);
  queue_.push_back(&call);
  const auto is_next = [&] { return free_turns_ > 0 && queue_.front() == &call; };
  bool cancelled = false;
  while (!cancelled && !turn_changed_.wait_for(lock, kTick, is_next)) {
    lock.unlock();
    cancelled = call.cancelled();
    lock.lock();
  }
  std::erase(queue_, &call);
  turn_changed_.notify_all();
  if (cancelled) return CallCancelled();
  --free_turns_;
  return {};
}

void ExportPool::GiveTurn() {
  const std::lock_guard lock(mutex_);
  ++free_turns_;
  turn_changed_.notify_all();
}

}  // namespace profd
