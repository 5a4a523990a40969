#include "daemon/record/pipeline/wait_sampler.h"

#include "lib/base/log.h"

namespace profd {
namespace {

// A long pass makes way for the rings, and holds few stacks at a time.
constexpr Nanos kLongestStretch = 10 * kMillisecond;
constexpr size_t kMostUndelivered = 256 * kKiB;

}  // namespace

WaitSampler::WaitSampler(Clock& clock, WaitTracker& tracker, RollingBuffer& buffer,
                         std::function<void()> drain)
    : clock_(clock),
      tracker_(tracker),
      buffer_(buffer),
      drain_(std::move(drain)),
      schedule_(clock.Now()) {}

void WaitSampler::Configure(const Config& config, size_t cpus) {
  config_ = config.waits;
  const StackMode stacks = config.sampling.stacks;
  effort_ = {stacks == StackMode::kUnwind ? config.sampling.stack_bytes : 0,
             stacks != StackMode::kNone};
  schedule_.Configure(config_, cpus);
  if (config_.frequency == 0) Stop("waits.frequency is 0");
}

void WaitSampler::SetSource(Result<std::unique_ptr<WaitSource>> source) {
  if (!source.ok()) {
    Log(LogLevel::kWarning, "waits are not recorded: {}", source.error().message);
    return Stop(source.error().message);
  }
  source_ = *std::move(source);
  why_absent_.clear();
}

void WaitSampler::Stop(std::string why) {
  source_.reset();
  why_absent_ = std::move(why);
  tracker_.EndAll(clock_.Now());
}

void WaitSampler::CatchUp() {
  const Nanos before = clock_.CpuTime();
  drain_();
  draining_ += clock_.CpuTime() - before;
  tracker_.Deliver(kNever);
  caught_up_ = clock_.Now();
}

Nanos WaitSampler::Pass() {
  const Nanos cpu_before = clock_.CpuTime();
  draining_ = 0;
  const auto spent = [&] { return clock_.CpuTime() - cpu_before - draining_; };
  const Nanos began = caught_up_ = clock_.Now();
  tracker_.Begin(began);
  Status status = source_->Pass(began, effort_, [&](std::string_view bytes) {
    tracker_.Feed(bytes);
    if (tracker_.undelivered_bytes() > kMostUndelivered ||
        clock_.Now() - caught_up_ > kLongestStretch) {
      CatchUp();
    }
  });
  CatchUp();
  if (status.ok()) {
    for (const int32_t tid : tracker_.End()) source_->Retake(tid);
  }
  if (status.ok() && source_->wants_search() && schedule_.MaySearch(began)) {
    const Nanos before = spent();
    // Any user can open millions of files, so a long search goes on after a later pass.
    while (status.ok() && source_->wants_search() && spent() - before < kLongestStretch) {
      status = source_->SearchSome();
    }
    schedule_.NoteSearch(began, spent() - before);
  }
  // Such as a lack of descriptors or memory, which the next pass may not meet.
  why_absent_ = status.ok() ? "" : status.error().message;
  const Nanos cost = spent();
  schedule_.NotePass(began, cost);
  ++passes_;
  cpu_time_ += cost;
  return cost;
}

void WaitSampler::Declare() {
  buffer_.Add(WaitSampling{source_ ? schedule_.lowered_rate() : 0, why_absent_});
}

WaitsStatus WaitSampler::Report() const {
  uint64_t stuck = 0;
  for (const auto& [cgroup, threads] : tracker_.stuck().by_cgroup) stuck += threads;
  return {.config = config_,
          .why_absent = why_absent_,
          .rate = source_ ? schedule_.rate() : 0,
          .passes_total = passes_,
          .waits_total = tracker_.waits_total(),
          .waiting_threads = tracker_.waiting_threads(),
          .stuck_threads = stuck,
          .cpu_time = cpu_time_};
}

}  // namespace profd
