#include "daemon/record/pipeline/recorder.h"

#include <pthread.h>

#include <atomic>
#include <future>
#include <set>
#include <thread>

#include "daemon/base/host_path.h"
#include "daemon/base/priority_lender.h"
#include "daemon/record/pipeline/pipeline.h"
#include "daemon/record/pipeline/relay.h"
#include "daemon/record/pipeline/surveyor.h"
#include "daemon/record/rings/perf_rings.h"
#include "lib/base/log.h"

namespace profd {
namespace {

constexpr Nanos kFlushPatience = 20 * kSecond;
constexpr Nanos kStatusPatience = kSecond;
constexpr Nanos kFlushRound = 2 * kMillisecond;
// Past this, a flush waits for a file or a scan, and quick rounds would only cost.
constexpr Nanos kQuickFlush = 50 * kMillisecond;
// Showing the present costs an encoding, which a stream of status requests must not multiply.
constexpr Nanos kStatusFreshness = 50 * kMillisecond;

// Runs the pipeline on the recording thread, and passes other threads' requests to it.
class ThreadedRecorder final : public Recorder {
 public:
  explicit ThreadedRecorder(Waiter waiter) : waiter_(std::move(waiter)) {}
  ~ThreadedRecorder() override { ThreadedRecorder::Stop(); }

  Status Launch(const Config& config, Inspector& inspector, std::shared_ptr<CpuBudget> budget,
                Hooks hooks) {
    hooks_ = std::move(hooks);
    std::optional<OpenedWaits> waits = OpenWaitsFor(config);
    std::promise<Status> started;
    std::future<Status> outcome = started.get_future();
    thread_ = std::thread([&, started = std::move(started)]() mutable {
      pthread_setname_np(pthread_self(), "profd-record");
      // A ring holds a fraction of a second, so the thread must run even on an overloaded host.
      RaiseThreadPriority();
      PriorityLender lender;
      DivertThreadLog(&relayed_log_);
      const auto make_surveyor = [&](const std::string& cgroup_mount, HostState& state) {
        return std::make_unique<Surveyor>(roots_, cgroup_mount, state, budget);
      };
      auto pipeline = Pipeline::Start(config, {roots_, clock_, rings_, make_surveyor, probe_},
                                      inspector, budget, RelayedHooks());
      if (!pipeline.ok()) return started.set_value(pipeline.error());
      pipeline_ = *std::move(pipeline);
      if (waits) pipeline_->waits().SetSource(*std::move(waits));
      status_ = pipeline_->Report();
      host_ = status_.host;
      progress_ = MonotonicNow();
      started.set_value({});
      Run(lender);
    });
    return outcome.get();
  }

  void Stop() override {
    Post([this] { stopping_ = true; });
    if (thread_.joinable()) thread_.join();
    relay_.Drain(kNever);
  }

  Status Reconfigure(const Config& config) override {
    std::optional<OpenedWaits> waits = OpenWaitsFor(config);
    std::packaged_task<Status()> task([&]() -> Status {
      PROFD_TRY(pipeline_->Reconfigure(config));
      if (waits) pipeline_->waits().SetSource(*std::move(waits));
      return {};
    });
    std::future<Status> outcome = task.get_future();
    if (!Post([&] { task(); })) return Stopped();
    return outcome.get();
  }

  Status Flush(Nanos until) override {
    std::unique_lock lock(mutex_);
    const auto request = flushes_.insert(until);
    Wake(lock);
    const Nanos deadline = MonotonicNow() + kFlushPatience;
    const bool published =
        changed_.WaitUntil(lock, deadline, [&] { return published_ >= until || stopped_; });
    flushes_.erase(request);
    lock.unlock();
    if (published && relay_.Drain(deadline)) return {};
    return Error{Code::kUnavailable, "the recording thread does not answer; restart profd"};
  }

  Result<std::unique_ptr<CommandWatch>> WatchCommand(int32_t pid) override {
    return pipeline_->watches().Add(pid);
  }

  void AddVitals(const Vitals& vitals) override {
    const std::lock_guard lock(mutex_);
    if (!stopped_) vitals_.push_back(vitals);
  }

  void AddWorkloads(WorkloadReading reading) override {
    const std::lock_guard lock(mutex_);
    // They are freed here, since the recording thread must not wait for this thread's arena.
    if (std::exchange(workloads_stored_, false)) workloads_.clear();
    if (!stopped_) workloads_.push_back(std::move(reading));
  }

  StuckThreads GetStuckThreads() override {
    const std::lock_guard lock(mutex_);
    return stuck_;
  }

  RecorderStatus GetStatus() override {
    std::unique_lock lock(mutex_);
    const Nanos asked = status_wanted_ = MonotonicNow();
    Wake(lock);
    changed_.WaitUntil(lock, asked + kStatusPatience,
                       [&] { return status_time_ >= asked || stopped_; });
    return status_;
  }

  const HostInfo& host() const override { return host_; }
  Nanos last_progress() const override { return progress_; }

  std::vector<BootSpan> Boots() const override { return pipeline_->buffer().Boots(); }
  std::vector<SegmentRef> Find(const std::string& boot_id, Nanos begin, Nanos end) const override {
    return pipeline_->buffer().Find(boot_id, begin, end);
  }
  std::vector<SegmentRef> FindByWallTime(const std::string& boot_id, Nanos wall_begin,
                                         Nanos wall_end) const override {
    return pipeline_->buffer().FindByWallTime(boot_id, wall_begin, wall_end);
  }

 private:
  static Error Stopped() { return {Code::kUnavailable, "profd is stopping"}; }

  // Loading takes longer than a ring lasts, so the caller's thread does it. Empty if there is no
  // need.
  using OpenedWaits = Result<std::unique_ptr<WaitSource>>;
  std::optional<OpenedWaits> OpenWaitsFor(const Config& config) {
    const bool running = pipeline_ && GetStatus().waits.rate > 0;
    if (running || config.waits.frequency == 0) return std::nullopt;
    return OpenWaitSource(probe_.ok() ? probe_->get() : nullptr);
  }

  Hooks RelayedHooks() {
    Hooks relayed;
    relayed.on_block = [this](const auto& header, const auto& block, bool last) {
      if (hooks_.on_block) relay_.Post([=, this] { hooks_.on_block(header, block, last); });
    };
    relayed.on_jit = [this](const ProcessHandle& process, bool ended) {
      if (hooks_.on_jit) relay_.Offer([=, this] { hooks_.on_jit(process, ended); });
    };
    relayed.on_kernel_symbols = [this] {
      if (hooks_.on_kernel_symbols) relay_.Post(hooks_.on_kernel_symbols);
    };
    return relayed;
  }

  // The recording thread preempts whoever wakes it, and would only have to hand the CPU back.
  void Wake(std::unique_lock<InheritingMutex>& lock) {
    lock.unlock();
    waiter_.Wake();
    lock.lock();
  }

  // Runs the task on the recording thread, after its next round.
  bool Post(std::function<void()> task) {
    std::unique_lock lock(mutex_);
    if (closed_) return false;
    tasks_.push_back(std::move(task));
    Wake(lock);
    return true;
  }

  void Run(PriorityLender& lender) {
    for (bool flushing = false; !stopping_;) {
      const Nanos deadline =
          std::min(pipeline_->next_step(), flushing ? MonotonicNow() + kFlushRound : kNever);
      lender.ExpectAt(std::max(deadline, MonotonicNow()));
      Alarms alarms = waiter_.WaitUntil(deadline, pipeline_->wants_uevents());
      lender.ExpectAt(MonotonicNow());
      alarms.woken |= flushing;
      const std::optional<Nanos> settled = pipeline_->Step(alarms);
      if (!settled) continue;
      flushing = Serve(*settled);
      progress_ = MonotonicNow();
    }
    {
      const std::lock_guard lock(mutex_);
      closed_ = true;
    }
    Serve(pipeline_->Round());
    pipeline_->Finish();
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    changed_.NotifyAll();
  }

  // Returns whether a recent flush still waits.
  bool Serve(Nanos settled) {
    std::unique_lock lock(mutex_);
    for (const Vitals& vitals : vitals_) pipeline_->buffer().Add(vitals);
    vitals_.clear();
    stuck_ = pipeline_->waits().stuck();
    if (!std::exchange(workloads_stored_, true)) {
      for (const WorkloadReading& reading : workloads_) pipeline_->AddWorkloads(reading);
    }
    const auto next_flush = flushes_.upper_bound(published_);
    const bool flush = next_flush != flushes_.end() && *next_flush <= settled;
    const Nanos status_time = status_wanted_;
    const bool report = status_time > status_time_;
    if (flush || report || !tasks_.empty()) {
      const auto tasks = std::exchange(tasks_, {});
      const bool publish = flush || (report && settled > published_ + kStatusFreshness);
      lock.unlock();
      const Nanos cpu_before = ThreadCpuTime();
      if (publish) pipeline_->buffer().Publish(settled);
      for (const auto& task : tasks) task();
      RecorderStatus status = pipeline_->Report();
      pipeline_->Excuse(ThreadCpuTime() - cpu_before);
      lock.lock();
      if (publish) published_ = settled;
      status_ = std::move(status);
      status_time_ = status_time;
      changed_.NotifyAll();
    }
    return flushes_.upper_bound(std::max(published_, MonotonicNow() - kQuickFlush)) !=
           flushes_.end();
  }

  const SystemRoots roots_{.host = HostPath("")};
  Clock clock_;
  Waiter waiter_;
  PerfRings rings_{roots_, waiter_.epoll_fd()};
  const Result<std::shared_ptr<RuntimeProbe>> probe_ = RuntimeProbe::Open();
  Hooks hooks_;
  Relay relay_;
  const LogSink relayed_log_ = [this](LogLevel level, std::string_view line) {
    relay_.Offer([level, text = std::string(line)] { LogLine(level, text); });
  };
  std::unique_ptr<Pipeline> pipeline_;
  HostInfo host_;
  std::thread thread_;
  std::atomic<Nanos> progress_ = 0;
  bool stopping_ = false;

  InheritingMutex mutex_;
  Condition changed_;
  std::vector<std::function<void()>> tasks_;
  std::vector<Vitals> vitals_;
  StuckThreads stuck_;
  std::vector<WorkloadReading> workloads_;
  bool workloads_stored_ = false;
  std::multiset<Nanos> flushes_;
  Nanos published_ = 0;
  RecorderStatus status_;
  Nanos status_wanted_ = 0;
  Nanos status_time_ = 0;
  bool closed_ = false;
  bool stopped_ = false;
};

}  // namespace

Result<std::unique_ptr<Recorder>> Recorder::Start(const Config& config, Inspector& inspector,
                                                  std::shared_ptr<CpuBudget> budget, Hooks hooks) {
  PROFD_ASSIGN(Waiter waiter, Waiter::Create());
  auto recorder = std::make_unique<ThreadedRecorder>(std::move(waiter));
  PROFD_TRY(recorder->Launch(config, inspector, std::move(budget), std::move(hooks)));
  return recorder;
}

}  // namespace profd
