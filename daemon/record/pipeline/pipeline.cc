#include "daemon/record/pipeline/pipeline.h"

#include <malloc.h>

#include <algorithm>

#include "daemon/record/pipeline/cost_warnings.h"
#include "daemon/record/pipeline/host_info.h"
#include "lib/base/log.h"

namespace profd {
namespace {

// Each round starts with cold caches, so fewer and larger ones are cheaper.
constexpr Nanos kLongestRound = 200 * kMillisecond;
// While another thread reads something that samples or the model wait for.
constexpr Nanos kAwaitingRound = 50 * kMillisecond;
constexpr Nanos kCatchUpRound = 2 * kMillisecond;
constexpr Nanos kLookAroundInterval = 80 * kMillisecond;
// Of CPUs and modules: where uevents cannot be counted, or one may have come ahead of its change.
constexpr Nanos kListingInterval = 2 * kSecond;
constexpr Nanos kCalmListingInterval = 30 * kSecond;
// A CPU may be held up between stamping a sample and writing it.
constexpr Nanos kSealDelay = 200 * kMillisecond;
constexpr Nanos kFinishPatience = kSecond;
constexpr uint64_t kMostSurveysAtStart = 3;

}  // namespace

Pipeline::Pipeline(const Config& config, const Machine& machine, Inspector& inspector,
                   std::shared_ptr<CpuBudget> budget, const Recorder::Hooks& hooks)
    : clock_(machine.clock),
      inspector_(inspector),
      budget_(std::move(budget)),
      uevents_(machine.roots.sys),
      buffer_(config.buffer, hooks.on_block),
      containers_(machine.roots, budget_) {}

Result<std::unique_ptr<Pipeline>> Pipeline::Start(const Config& config, const Machine& machine,
                                                  Inspector& inspector,
                                                  std::shared_ptr<CpuBudget> budget,
                                                  Recorder::Hooks hooks) {
  std::unique_ptr<Pipeline> pipeline(
      new Pipeline(config, machine, inspector, std::move(budget), hooks));
  PROFD_TRY(pipeline->Open(config, machine, std::move(hooks)));
  return pipeline;
}

Status Pipeline::Open(const Config& config, const Machine& machine, Recorder::Hooks hooks) {
  const SystemRoots& roots = machine.roots;
  PROFD_ASSIGN(KernelFeatures features, machine.rings.Probe());
  PROFD_TRY(CheckNamespaces(roots));
  const std::string cgroup_mount = features.cgroup ? UnifiedHierarchyForSamples(roots) : "";
  features.cgroup = !cgroup_mount.empty();

  PROFD_ASSIGN(host_, ReadHostInfo(roots));
  attributor_ = std::make_unique<Attributor>(
      Attributor::Setup{roots, host_.kernel_build_id, std::move(hooks), {machine.probe, budget_}},
      inspector_, buffer_);
  attributor_->Configure(config.sampling);
  attributor_->shares().Configure(config);
  reader_ = machine.make_reader(cgroup_mount, attributor_->state());
  collector_ = std::make_unique<Collector>(roots, clock_, machine.rings, *attributor_);
  sampling_ =
      std::make_unique<SamplingControl>(roots, features, *collector_, *attributor_,
                                        machine.probe.ok() ? (*machine.probe)->program() : -1);

  // Tracking first, so that whatever the survey is too early or too late for is in a record.
  PROFD_ASSIGN(SamplingControl::Change change, sampling_->Prepare(config));
  sampling_->ApplyTracking(change);
  attributor_->OnBlind(clock_.Now());
  while (reader_->behind() && (reader_->surveying() || reader_->surveys() < kMostSurveysAtStart)) {
    CatchUp(kNever);
  }
  malloc_trim(0);
  host_.kernel_start = attributor_->state().kernel.maps().core().start;
  host_.kernel_end = attributor_->state().kernel.maps().core().end;

  clocks_ = clock_.Offsets().value_or(
      ClockOffsets{clock_.Now(), WallNow() - clock_.Now(), BootNow() - clock_.Now()});
  started_ = sampling_->ApplySampling(std::move(change));
  step_began_ = round_began_ = regulated_ = drained_ = started_;
  regulated_cpu_ = clock_.CpuTime();
  budget_->Charge(CostPart::kTracking, regulated_cpu_);
  budget_->SetLimit(CpuLimit());
  attributor_->work().TakeTrackingShare();
  StartSegment(started_);
  if (!features.cgroup) attributor_->waits().IgnoreCgroupIds();
  waits_ =
      std::make_unique<WaitSampler>(clock_, attributor_->waits(), buffer_, [this] { Drain(); });
  waits_->Configure(config, OnlineCpuCount());
  attributor_->pending().SetCpus(OnlineCpuCount());
  return {};
}

// A short pause and a round's work on the model alone, while no samples are being taken.
void Pipeline::CatchUp(Nanos give_up_after) {
  clock_.Sleep(kCatchUpRound);
  drained_ = Drain();
  reader_->Advance(drained_);
  attributor_->Settle(drained_, drained_ > give_up_after);
}

Nanos Pipeline::Drain() {
  const Nanos drained = collector_->Drain();
  attributor_->work().SwitchTo(WorkClock::kNeither);
  return drained;
}

size_t Pipeline::OnlineCpuCount() const {
  return std::max<size_t>(collector_->events(StreamRole::kTracking)->cpus().size(), 1);
}

double Pipeline::CpuLimit() const {
  return sampling_->config().max_cpu_percent / 100 * static_cast<double>(OnlineCpuCount());
}

void Pipeline::FollowEvents(Nanos since) {
  if (sampling_->events() != buffer_.header().events) StartSegment(since);
}

void Pipeline::StartSegment(Nanos begin) {
  buffer_.StartSegment({host_, sampling_->events(), begin, clocks_.wall, started_});
}

Nanos Pipeline::DrainInterval() const {
  return std::min(kLongestRound, collector_->events(StreamRole::kSamples)->plan().drain_interval);
}

bool Pipeline::AwaitsReader() const {
  return attributor_->pending().urgent() || reader_->surveying();
}

Nanos Pipeline::next_step() const {
  return std::min({step_began_ + DrainInterval(), waits_->next_pass(),
                   round_began_ + (AwaitsReader() ? kAwaitingRound : kLongestRound)});
}

std::optional<Nanos> Pipeline::Step(Alarms alarms) {
  clock_was_set_ |= alarms.clock_set;
  heard_uevent_ |= alarms.uevent;
  step_began_ = clock_.Now();
  const bool passed = step_began_ >= waits_->next_pass();
  if (passed) Excuse(waits_->Pass());
  // The nearest drain becomes the round, since another wake-up would cost more than being early.
  const bool due = step_began_ + DrainInterval() / 2 >= round_began_ + kLongestRound;
  if (due || alarms.any() || AwaitsReader()) return Round();
  if (!passed) Drain();
  // A short-lived process must be read before it is gone.
  if (attributor_->pending().urgent() || reader_->behind()) return Round();
  return std::nullopt;
}

Nanos Pipeline::Round() {
  const Nanos now = step_began_ = round_began_ = clock_.Now();
  if (clock_was_set_ || now - looked_around_ >= kLookAroundInterval) LookAround(now);
  FollowHostname();

  const Nanos before = std::exchange(drained_, Drain());
  const bool was_behind = reader_->behind();
  attributor_->work().SwitchTo(WorkClock::kTracking);
  reader_->Advance(drained_);
  attributor_->work().SwitchTo(WorkClock::kNeither);
  if (was_behind && before < drained_) {
    attributor_->OnHole({HoleCause::kLostTracking, before, drained_});
  }
  sampling_->Declare(drained_);
  waits_->Declare();
  const Nanos settled = attributor_->Settle(drained_);
  containers_.Advance(drained_, buffer_);
  buffer_.Advance(std::min(settled, drained_ - kSealDelay), drained_ + 1);
  if (now - regulated_ >= kSecond) Regulate(now);
  attributor_->work().SwitchTo(WorkClock::kNeither);  // Replacing events drains them too.
  return settled;
}

void Pipeline::LookAround(Nanos now) {
  looked_around_ = now;
  FollowClocks();
  const bool heard = std::exchange(heard_uevent_, false);
  const bool announced = uevents_.Changed() || heard;
  const bool suspect = std::exchange(resumed_, false) || announced;
  if (suspect || !uevents_.can_count()) calm_from_ = now + 2 * kListingInterval;
  const Nanos max_age = now < calm_from_ ? kListingInterval : kCalmListingInterval;
  attributor_->state().kernel.Refresh(now, suspect ? 0 : max_age);
  collector_->FollowHotplug(suspect, max_age);
}

void Pipeline::FollowClocks() {
  clock_was_set_ = false;
  const std::optional<ClockOffsets> clocks = clock_.Offsets();
  std::optional<Hole> change = clocks ? ClockChange(clocks_, *clocks) : std::nullopt;
  if (!change) return;
  clocks_ = *clocks;
  resumed_ = change->cause == HoleCause::kSuspended;
  StartSegment(clocks_.time);
  attributor_->OnHole(*change);
  Log(LogLevel::kInfo, "{} {:.3f} s", resumed_ ? "the host slept for" : "the wall clock stepped by",
      ToSeconds(change->count));
}

void Pipeline::FollowHostname() {
  std::string name = ReadHostname();
  if (name.empty() || name == host_.hostname) return;
  Log(LogLevel::kInfo, "the host's name changed from {} to {}", host_.hostname, name);
  host_.hostname = std::move(name);
  StartSegment(clock_.Now());
}

void Pipeline::Regulate(Nanos now) {
  const Nanos spent = clock_.CpuTime() - regulated_cpu_;
  const auto on_tracking =
      static_cast<Nanos>(static_cast<double>(spent) * attributor_->work().TakeTrackingShare());
  budget_->Charge(CostPart::kTracking, on_tracking);
  budget_->Charge(CostPart::kSamples, spent - on_tracking);
  budget_->SetLimit(CpuLimit());
  budget_->Refill(now - regulated_);

  // Only what a lower frequency would save, or anyone could lower it with forks or new binaries.
  const Nanos history = budget_->total(CostPart::kHistory);
  const Nanos recording =
      spent - on_tracking + history - std::exchange(regulated_history_, history);
  const double limit = sampling_->config().max_cpu_percent;
  const double load =
      RecordingLoad(ToSeconds(recording) / ToSeconds(now - regulated_), OnlineCpuCount(), limit);
  if ((limit > 0 && load > limit) || waits_->overwhelmed()) attributor_->shares().NoteStrain(now);
  const auto reopened = sampling_->Regulate(load);
  if (reopened) FollowEvents(*reopened);
  regulated_ = now;
  regulated_cpu_ = clock_.CpuTime();
}

Status Pipeline::Reconfigure(const Config& config) {
  if (sampling_->Differs(config)) {
    PROFD_ASSIGN(SamplingControl::Change change, sampling_->Prepare(config));
    sampling_->ApplyTracking(change);
    const Nanos since = sampling_->ApplySampling(std::move(change));
    attributor_->Configure(config.sampling);
    FollowEvents(since);
    attributor_->work().SwitchTo(WorkClock::kNeither);
  }
  buffer_.Reconfigure(config.buffer);
  waits_->Configure(config, OnlineCpuCount());
  attributor_->shares().Configure(config);
  budget_->SetLimit(CpuLimit());
  return {};
}

void Pipeline::Finish() {
  const Nanos end = collector_->Install(StreamRole::kSamples, nullptr);
  sampling_->Declare(end);
  while (!attributor_->pending().empty()) CatchUp(end + kFinishPatience);
  attributor_->Settle(std::max(end, drained_), true);  // For the last execs.
  containers_.Advance(end, buffer_);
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
                        .proc_scans_total = reader_->surveys(),
                        .recording_cpu_time = clock_.CpuTime(),
                        .cost = budget_->Report(),
                        .buffer = buffer_.usage(),
                        .kernel = sampling_->features(),
                        .warnings = sampling_->Warnings()};
  status.host.cpus_online = collector_->events(StreamRole::kTracking)->cpus().size();
  attributor_->Report(status);
  status.waits = waits_->Report();
  if (status.waits.config.frequency > 0 && !status.waits.why_absent.empty()) {
    status.warnings.push_back("waits are not recorded: " + status.waits.why_absent);
  }
  for (std::string& warning : CostWarnings(status.cost, CpuLimit())) {
    status.warnings.push_back(std::move(warning));
  }
  if (host_.kernel_start == 0) {
    status.warnings.emplace_back(
        "the kernel hides its addresses, so its frames have no names; set kernel.kptr_restrict to "
        "1, give profd CAP_SYSLOG, and restart it");
  }
  if (const std::set<int32_t>& denied = reader_->denied(); !denied.empty()) {
    status.warnings.push_back(fmt::format(
        "the mappings of process {}{} may not be read, so frames there can lack names; profd needs "
        "CAP_SYS_PTRACE, and no security module that denies it",
        *denied.begin(), denied.size() > 1 ? fmt::format(" and {} more", denied.size() - 1) : ""));
  }
  return status;
}

}  // namespace profd
