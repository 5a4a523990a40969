#include "recorder/recorder.h"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>

#include <atomic>
#include <condition_variable>
#include <future>
#include <set>
#include <thread>

#include "base/wakeup.h"
#include "recorder/pipeline.h"

namespace profd {
namespace {

constexpr auto kFlushPatience = std::chrono::seconds(20);
constexpr auto kStatusPatience = std::chrono::seconds(1);
constexpr Nanos kFlushRound = 2 * kMillisecond;
// Past this, a flush waits for a file or a scan, and quick rounds would only cost.
constexpr Nanos kQuickFlush = 50 * kMillisecond;
// Showing the present costs an encoding, which a stream of status requests must not multiply.
constexpr Nanos kStatusFreshness = 50 * kMillisecond;

// A ring holds a fraction of a second, so the thread must run even when the host is overloaded.
void RaisePriority() {
  const sched_param lowest_real_time{.sched_priority = 1};
  if (sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &lowest_real_time) != 0) {
    setpriority(PRIO_PROCESS, gettid(), -20);
  }
}

// Runs the pipeline on the capture thread, and passes other threads' requests to it.
class ThreadedRecorder final : public Recorder {
 public:
  explicit ThreadedRecorder(Wakeup wakeup) : wakeup_(std::move(wakeup)) {}
  ~ThreadedRecorder() override { ThreadedRecorder::Stop(); }

  Status Launch(const Config& config, Inspector& inspector, Hooks hooks) {
    std::promise<Status> started;
    std::future<Status> outcome = started.get_future();
    thread_ = std::thread([&, started = std::move(started)]() mutable {
      pthread_setname_np(pthread_self(), "profd-capture");
      RaisePriority();
      auto pipeline = Pipeline::Start(config, inspector, std::move(hooks), wakeup_.fd());
      if (!pipeline.ok()) return started.set_value(pipeline.error());
      pipeline_ = *std::move(pipeline);
      status_ = pipeline_->Report();
      progress_ = MonotonicNow();
      started.set_value({});
      Run();
    });
    return outcome.get();
  }

  void Stop() override {
    Post([this] { stopping_ = true; });
    if (thread_.joinable()) thread_.join();
  }

  Status Reconfigure(const Config& config) override {
    std::packaged_task<Status()> task([&] { return pipeline_->Reconfigure(config); });
    std::future<Status> outcome = task.get_future();
    if (!Post([&] { task(); })) return Stopped();
    return outcome.get();
  }

  Status Flush(Nanos until) override {
    std::unique_lock lock(mutex_);
    const auto request = flushes_.insert(until);
    Wake(lock);
    changed_.wait_for(lock, kFlushPatience, [&] { return published_ >= until || stopped_; });
    flushes_.erase(request);
    if (published_ >= until || stopped_) return {};
    return Error{Code::kUnavailable, "the capture thread does not answer; restart profd"};
  }

  Result<std::unique_ptr<CommandWatch>> WatchCommand(int32_t pid) override {
    return pipeline_->watches().Add(pid);
  }

  void AddVitals(const Vitals& vitals) override {
    const std::lock_guard lock(mutex_);
    if (!stopped_) vitals_.push_back(vitals);
  }

  RecorderStatus GetStatus() override {
    std::unique_lock lock(mutex_);
    const Nanos asked = status_wanted_ = MonotonicNow();
    Wake(lock);
    changed_.wait_for(lock, kStatusPatience, [&] { return status_time_ >= asked || stopped_; });
    return status_;
  }

  const HostInfo& host() const override { return pipeline_->host(); }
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

  // The capture thread preempts whoever wakes it. With the lock held, it would then wait until that
  // thread got a CPU again, which on a busy host takes longer than a ring lasts.
  void Wake(std::unique_lock<std::mutex>& lock) {
    lock.unlock();
    wakeup_.Signal();
    lock.lock();
  }

  // Runs the task on the capture thread, after its next round.
  bool Post(std::function<void()> task) {
    std::unique_lock lock(mutex_);
    if (closed_) return false;
    tasks_.push_back(std::move(task));
    Wake(lock);
    return true;
  }

  void Run() {
    for (bool flushing = false; !stopping_;) {
      pipeline_->Wait(flushing ? kFlushRound : kSecond);
      flushing = Serve(pipeline_->Round());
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
    changed_.notify_all();
  }

  // Returns whether a recent flush still waits.
  bool Serve(Nanos settled) {
    std::unique_lock lock(mutex_);
    for (const Vitals& vitals : vitals_) pipeline_->buffer().Add(vitals);
    vitals_.clear();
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
      changed_.notify_all();
    }
    return flushes_.upper_bound(std::max(published_, MonotonicNow() - kQuickFlush)) !=
           flushes_.end();
  }

  Wakeup wakeup_;  // Edge-triggered, so it is never read.
  std::unique_ptr<Pipeline> pipeline_;
  std::thread thread_;
  std::atomic<Nanos> progress_ = 0;
  bool stopping_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::function<void()>> tasks_;
  std::vector<Vitals> vitals_;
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
                                                  Hooks hooks) {
  PROFD_ASSIGN(Wakeup wakeup, Wakeup::Create());
  auto recorder = std::make_unique<ThreadedRecorder>(std::move(wakeup));
  PROFD_TRY(recorder->Launch(config, inspector, std::move(hooks)));
  return recorder;
}

}  // namespace profd
