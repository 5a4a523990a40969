#include "daemon/watch/host_monitor.h"

#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "daemon/watch/trigger.h"
#include "daemon/watch/vitals_sampler.h"
#include "lib/base/log.h"

namespace profd {
namespace {

struct Watch {
  Trigger trigger;
  std::unique_ptr<Probe> probe;
};

class ThreadedMonitor final : public HostMonitor {
 public:
  ThreadedMonitor(const std::vector<TriggerConfig>& triggers, CaptureService& captures,
                  std::function<void(const Vitals&)> on_vitals, std::function<StuckThreads()> stuck)
      : captures_(captures), on_vitals_(std::move(on_vitals)), stuck_(std::move(stuck)) {
    Reconfigure(triggers);
    thread_ = std::thread([this] { Run(); });
  }

  ~ThreadedMonitor() override {
    {
      const std::lock_guard lock(work_mutex_);
      stopping_ = true;
    }
    stop_.notify_one();
    thread_.join();
  }

  void Reconfigure(const std::vector<TriggerConfig>& triggers) override {
    const std::lock_guard lock(work_mutex_);
    std::vector<Watch> old = std::exchange(watches_, {});
    for (const TriggerConfig& config : triggers) {
      const auto same = std::ranges::find_if(old, [&](const Watch& watch) {
        return watch.probe && watch.trigger.status().config.name == config.name;
      });
      Watch& watch = watches_.emplace_back(
          same != old.end() ? std::move(*same) : Watch{{config, captures_.LastFired(config.name)}});
      if (watch.probe && watch.trigger.status().config == config) continue;
      watch.trigger.Reconfigure(config);
      watch.probe = Probe::For(config, roots_, stuck_);
      Evaluate(watch, Vitals{MonotonicNow()});
    }
    Publish();
  }

  std::vector<TriggerStatus> GetStatus() const override {
    const std::lock_guard lock(status_mutex_);
    return status_;
  }

 private:
  void Run() {
    pthread_setname_np(pthread_self(), "profd-monitor");
    VitalsSampler sampler(roots_.proc, MonotonicNow());
    std::unique_lock lock(work_mutex_);
    while (!stop_.wait_for(lock, std::chrono::seconds(1), [&] { return stopping_; })) {
      const Vitals vitals = sampler.Sample(MonotonicNow());
      on_vitals_(vitals);
      for (Watch& watch : watches_) Evaluate(watch, vitals);
      Publish();
    }
  }

  void Evaluate(Watch& watch, const Vitals& vitals) {
    const TriggerStatus& status = watch.trigger.status();
    const Reading reading = watch.probe->Read(vitals);
    if (!reading.problem.empty() && reading.problem != status.problem) {
      Log(reading.state == TriggerState::kUnsupported ? LogLevel::kWarning : LogLevel::kInfo,
          "trigger \"{}\" is {}: {}", status.config.name, NameOf(reading.state), reading.problem);
    }
    if (auto request = watch.trigger.Update(reading, {MonotonicNow(), WallNow()})) {
      Log(LogLevel::kInfo, "trigger \"{}\" fired: {}", status.config.name, request->details.reason);
      captures_.Submit(*std::move(request));
    }
  }

  void Publish() {
    const std::lock_guard lock(status_mutex_);
    status_.clear();
    for (const Watch& watch : watches_) status_.push_back(watch.trigger.status());
  }

  const HostRoots roots_;
  CaptureService& captures_;
  const std::function<void(const Vitals&)> on_vitals_;
  const std::function<StuckThreads()> stuck_;

  std::mutex work_mutex_;  // Held while the kernel's files are read, which may be slow.
  std::condition_variable stop_;
  bool stopping_ = false;
  std::vector<Watch> watches_;

  mutable std::mutex status_mutex_;
  std::vector<TriggerStatus> status_;

  std::thread thread_;
};

}  // namespace

std::unique_ptr<HostMonitor> HostMonitor::Start(const std::vector<TriggerConfig>& triggers,
                                                CaptureService& captures,
                                                std::function<void(const Vitals&)> on_vitals,
                                                std::function<StuckThreads()> stuck) {
  return std::make_unique<ThreadedMonitor>(triggers, captures, std::move(on_vitals),
                                           std::move(stuck));
}

}  // namespace profd
