#include "recorder/pipeline.h"

#include <malloc.h>
#include <sys/epoll.h>

#include <algorithm>
#include <array>

#include "base/file.h"
#include "base/host_path.h"
#include "base/hot_code.h"
#include "base/log.h"
#include "recorder/host_info.h"

namespace profd {
namespace {

// Each round starts with cold caches, so fewer and larger ones are cheaper.
constexpr Nanos kLongestRound = 200 * kMillisecond;
// On a small host most of a round's cost is fixed. With this few samples and nothing else to do,
// the thread only drains the rings for a while.
constexpr Nanos kQuietRound = 3 * kLongestRound;
constexpr uint64_t kMostSamplesWhileQuiet = 256;
// While another thread reads something that samples or the model wait for.
constexpr Nanos kWaitingRound = 50 * kMillisecond;
constexpr Nanos kStartUpRound = 2 * kMillisecond;
constexpr Nanos kLookAroundInterval = 80 * kMillisecond;
// Of CPUs and modules: where uevents cannot be counted, or one may have come ahead of its change.
constexpr Nanos kListingInterval = 2 * kSecond;
constexpr Nanos kCalmListingInterval = 30 * kSecond;
// A CPU may be held up between stamping a sample and writing it.
constexpr Nanos kSealDelay = 200 * kMillisecond;
constexpr Nanos kFinishPatience = kSecond;
constexpr uint64_t kMostSurveysAtStart = 3;
constexpr uint64_t kClockAlarm = 1;
constexpr uint64_t kUevent = 2;

Status Watch(int epoll_fd, int fd, uint64_t tag, int operation = EPOLL_CTL_ADD) {
  // A storm of uevents must not be one of wake-ups.
  epoll_event interest{.events = EPOLLIN | (tag == kUevent ? EPOLLONESHOT : EPOLLET),
                       .data = {.u64 = tag}};
  if (epoll_ctl(epoll_fd, operation, fd, &interest) == 0) return {};
  return SystemError("cannot set up the capture thread's wake-ups");
}

}  // namespace

Pipeline::Pipeline(const Config& config, Inspector& inspector, const Recorder::Hooks& hooks)
    : roots_{.host = HostPath("")},
      inspector_(inspector),
      epoll_(epoll_create1(EPOLL_CLOEXEC)),
      uevents_(roots_.sys),
      buffer_(config.buffer, hooks.on_block) {}

Pipeline::~Pipeline() = default;

Result<std::unique_ptr<Pipeline>> Pipeline::Start(const Config& config, Inspector& inspector,
                                                  Recorder::Hooks hooks, int wake_fd) {
  std::unique_ptr<Pipeline> pipeline(new Pipeline(config, inspector, hooks));
  PROFD_TRY(pipeline->Open(config, std::move(hooks), wake_fd));
  return pipeline;
}

Status Pipeline::Open(const Config& config, Recorder::Hooks hooks, int wake_fd) {
  PROFD_ASSIGN(KernelFeatures features, ProbeKernel(roots_));
  PROFD_TRY(CheckNamespaces(roots_));
  PROFD_TRY(Watch(epoll_.get(), wake_fd, 0));
  PROFD_TRY(Watch(epoll_.get(), clock_alarm_.fd(), kClockAlarm));
  hears_uevents_ = Watch(epoll_.get(), uevents_.fd(), kUevent).ok();
  const std::string cgroup_mount = features.cgroup ? UnifiedHierarchyForSamples(roots_) : "";
  features.cgroup = !cgroup_mount.empty();

  PROFD_ASSIGN(host_, ReadHostInfo(roots_));
  attributor_ = std::make_unique<Attributor>(
      Attributor::Setup{roots_, host_.kernel_build_id, std::move(hooks)}, inspector_, buffer_);
  attributor_->Configure(config.sampling);
  surveyor_ = std::make_unique<Surveyor>(roots_, cgroup_mount, attributor_->state());
  collector_ = std::make_unique<Collector>(roots_, epoll_.get(), *attributor_);
  sampling_ = std::make_unique<SamplingControl>(roots_, features, *collector_, *attributor_);

  // Tracking first, so that whatever the survey is too early or too late for is in a record.
  PROFD_ASSIGN(SamplingControl::Change change, sampling_->Prepare(config));
  sampling_->ApplyTracking(change);
  attributor_->OnBlind(MonotonicNow());
  while (surveyor_->behind() &&
         (surveyor_->surveying() || surveyor_->surveys() < kMostSurveysAtStart)) {
    round_began_ = MonotonicNow();
    Wait(kStartUpRound);
    CatchUp(kNever);
  }
  malloc_trim(0);
  host_.kernel_start = attributor_->state().kernel.maps().core().start;
  host_.kernel_end = attributor_->state().kernel.maps().core().end;

  clocks_ = ReadClockOffsets().value_or(
      ClockOffsets{MonotonicNow(), WallNow() - MonotonicNow(), BootNow() - MonotonicNow()});
  regulated_ = drained_ = started_ = sampling_->ApplySampling(std::move(change));
  regulated_cpu_ = ThreadCpuTime();
  StartSegment(started_);
  return {};
}

// A round's work on the model alone, while no samples are being taken.
void Pipeline::CatchUp(Nanos give_up_after) {
  drained_ = collector_->Drain();
  surveyor_->Advance(drained_);
  attributor_->Settle(drained_, drained_ > give_up_after);
}

void Pipeline::FollowEvents(Nanos since) {
  if (sampling_->events() != buffer_.header().events) StartSegment(since);
}

void Pipeline::StartSegment(Nanos begin) {
  buffer_.StartSegment({host_, sampling_->events(), begin, clocks_.wall, started_});
}

PROFD_HOT void Pipeline::Wait(Nanos limit) {
  const EventSet* samples = collector_->events(StreamRole::kSamples);
  const Nanos between_drains =
      samples != nullptr ? std::min(kLongestRound, samples->plan().drain_interval) : kLongestRound;
  const bool awaited = attributor_->has_waiting() || surveyor_->surveying();
  const Nanos latest = std::min(MonotonicNow() + limit, round_began_ + kQuietRound);
  const Nanos due = std::min(latest, round_began_ + (awaited ? kWaitingRound : kLongestRound));
  // At a high frequency the rings fill sooner than the rest of a round is needed.
  for (Nanos drain = round_began_ + between_drains, end = due;;) {
    std::array<epoll_event, 64> events;
    const Nanos timeout = std::min(end, drain) - MonotonicNow();
    const int ready = epoll_wait(epoll_.get(), events.data(), events.size(),
                                 static_cast<int>(std::max<Nanos>(timeout / kMillisecond, 1)));
    FetchHotCode();
    attributor_->WarmUp();
    for (int i = 0; i < ready; ++i) {
      clock_was_set_ |= events[i].data.u64 == kClockAlarm;
      heard_uevent_ |= events[i].data.u64 == kUevent;
    }
    if (ready != 0 || awaited) return;
    end = IsQuiet() ? latest : due;
    if (drain + between_drains / 2 >= end) return;
    drain = collector_->Drain() + between_drains;
    // A short-lived process must be read before it is gone.
    if (attributor_->has_waiting() || surveyor_->behind()) return;
    if (drain - between_drains / 2 >= due && !IsQuiet()) return;
  }
}

PROFD_HOT bool Pipeline::IsQuiet() const {
  return hears_uevents_ && !heard_uevent_ && was_quiet_ && !surveyor_->has_work() &&
         attributor_->samples() - samples_before_round_ <= kMostSamplesWhileQuiet;
}

Nanos Pipeline::Round() {
  const Nanos now = round_began_ = MonotonicNow();
  if (clock_was_set_ || now - looked_around_ >= kLookAroundInterval) LookAround(now);

  const Nanos before = std::exchange(drained_, collector_->Drain());
  const bool was_behind = surveyor_->behind();
  surveyor_->Advance(drained_);
  if (was_behind && before < drained_) {
    attributor_->OnHole({HoleCause::kLostTracking, before, drained_});
  }
  sampling_->Declare(drained_);
  // So that a busy host does not find out anew in each round, at the price of an extra drain.
  const uint64_t sampled = attributor_->samples();
  was_quiet_ = sampled - std::exchange(samples_before_round_, sampled) <= kMostSamplesWhileQuiet;
  const Nanos settled = attributor_->Settle(drained_);
  buffer_.Advance(std::min(settled, drained_ - kSealDelay), drained_ + 1);
  if (now - regulated_ >= kSecond) Regulate(now);
  return settled;
}

void Pipeline::LookAround(Nanos now) {
  looked_around_ = now;
  FollowClocks();
  const bool heard = std::exchange(heard_uevent_, false);
  if (heard) {
    uevents_.EmptySocket();
    hears_uevents_ = Watch(epoll_.get(), uevents_.fd(), kUevent, EPOLL_CTL_MOD).ok();
  }
  const bool announced = uevents_.Changed() || heard;
  const bool suspect = std::exchange(resumed_, false) || announced;
  if (suspect || !uevents_.can_count()) calm_from_ = now + 2 * kListingInterval;
  const Nanos max_age = now < calm_from_ ? kListingInterval : kCalmListingInterval;
  attributor_->state().kernel.Refresh(now, suspect ? 0 : max_age);
  collector_->FollowHotplug(suspect, max_age);
}

void Pipeline::FollowClocks() {
  if (std::exchange(clock_was_set_, false)) clock_alarm_.Rearm();
  const std::optional<ClockOffsets> clocks = ReadClockOffsets();
  std::optional<Hole> change = clocks ? ClockChange(clocks_, *clocks) : std::nullopt;
  if (!change) return;
  clocks_ = *clocks;
  resumed_ = change->cause == HoleCause::kSuspended;
  StartSegment(clocks_.time);
  attributor_->OnHole(*change);
  Log(LogLevel::kInfo, "{} {:.3f} s", resumed_ ? "the host slept for" : "the wall clock stepped by",
      ToSeconds(change->count));
}

void Pipeline::Regulate(Nanos now) {
  const size_t cpus = std::max<size_t>(collector_->events(StreamRole::kTracking)->cpus().size(), 1);
  const auto reopened =
      sampling_->Regulate(100 * ToSeconds(ThreadCpuTime() - regulated_cpu_) /
                          ToSeconds(now - regulated_) / static_cast<double>(cpus));
  if (reopened) FollowEvents(*reopened);
  regulated_ = now;
  regulated_cpu_ = ThreadCpuTime();
}

Status Pipeline::Reconfigure(const Config& config) {
  if (sampling_->Differs(config)) {
    PROFD_ASSIGN(SamplingControl::Change change, sampling_->Prepare(config));
    sampling_->ApplyTracking(change);
    const Nanos since = sampling_->ApplySampling(std::move(change));
    attributor_->Configure(config.sampling);
    FollowEvents(since);
  }
  buffer_.Reconfigure(config.buffer);
  return {};
}

void Pipeline::Finish() {
  const Nanos end = collector_->Install(StreamRole::kSamples, nullptr);
  sampling_->Declare(end);
  for (; attributor_->has_waiting(); Wait(kStartUpRound)) CatchUp(end + kFinishPatience);
  buffer_.Close(end);
}

RecorderStatus Pipeline::Report() const {
  RecorderStatus status{.started = started_,
                        .host = host_,
                        .events = sampling_->events(),
                        .sampled_cpus = collector_->events(StreamRole::kSamples)->cpus(),
                        .stacks = sampling_->stacks(),
                        .frequency = sampling_->effort().frequency,
                        .stack_bytes = sampling_->effort().stack_bytes,
                        .ring_bytes = collector_->ring_bytes(),
                        .unwind_table_bytes = inspector_.table_bytes(),
                        .proc_scans_total = surveyor_->surveys(),
                        .capture_cpu_time = ThreadCpuTime(),
                        .buffer = buffer_.usage(),
                        .warnings = sampling_->Warnings()};
  status.host.cpus_online = collector_->events(StreamRole::kTracking)->cpus().size();
  attributor_->Report(status);
  if (host_.kernel_start == 0) {
    status.warnings.emplace_back(
        "the kernel hides its addresses, so its frames have no names; set kernel.kptr_restrict to "
        "1, give profd CAP_SYSLOG, and restart it");
  }
  if (const std::set<int32_t>& denied = surveyor_->denied(); !denied.empty()) {
    status.warnings.push_back(fmt::format(
        "the mappings of process {}{} may not be read, so frames there can lack names; profd needs "
        "CAP_SYS_PTRACE, and no security module that denies it",
        *denied.begin(), denied.size() > 1 ? fmt::format(" and {} more", denied.size() - 1) : ""));
  }
  return status;
}

}  // namespace profd
