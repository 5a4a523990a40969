// Takes requests for captures, and runs the thread that finishes pending ones.
#include "daemon/keep/captures/capture_service.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "daemon/base/background_thread.h"
#include "daemon/keep/captures/capture_filler.h"
#include "daemon/keep/captures/capture_usage.h"
#include "daemon/keep/captures/command_queue.h"
#include "daemon/keep/captures/open_stored.h"
#include "lib/base/log.h"

namespace profd {
namespace {

constexpr Nanos kFarthestEnd = kDay;
constexpr Nanos kLongestCheckpointGap = 30 * kSecond;
constexpr Nanos kSubmissionLifetime = 15 * kMinute;
constexpr size_t kMostSubmissions = 256;
constexpr Nanos kGraceAtStop = 5 * kSecond;

class DiskCaptureService final : public CaptureService {
 public:
  DiskCaptureService(const Config& config, CaptureOptions options)
      : options_(std::move(options)),
        store_(config.state_dir, *options_.disk, config.captures),
        commands_(config, options_, store_),
        config_(config),
        thread_([this] { Run(); }) {}

  ~DiskCaptureService() override {
    stop_deadline_ = MonotonicNow() + kGraceAtStop;
    Wake();
    thread_.join();
  }

  Result<CreatedCapture> Create(const CaptureRequest& request) override {
    auto created = Make(request);
    if (!created.ok() &&
        (created.error().code == Code::kResourceExhausted || created.error().system_errno != 0)) {
      CountFailure("a capture", created.error());
    }
    Wake();
    return created;
  }

  void Submit(CaptureRequest request) override {
    request.cancelled = [this] { return OutOfTime(); };
    std::unique_lock lock(mutex_);
    const bool full = submissions_.size() >= kMostSubmissions;
    if (!full) submissions_.push_back(std::move(request));
    lock.unlock();
    if (full) CountFailure("a trigger's capture", {.message = "too many are waiting for the disk"});
    Wake();
  }

  Result<Capture> Await(const std::string& id, const std::function<bool()>& cancelled) override {
    while (true) {
      PROFD_ASSIGN(const CaptureStore::Pinned found, store_.Find(id));
      if (found.record.capture.state != CaptureState::kPending) return found.record.capture;
      if (cancelled && cancelled()) return Error{Code::kCancelled, "cancelled"};
      store_.AwaitChange(100 * kMillisecond);
    }
  }

  std::vector<Capture> List() const override {
    std::vector<Capture> captures;
    store_.ForEach([&](const Capture& capture) { captures.push_back(capture); });
    CaptureUsage::ShareOut(captures);
    return captures;
  }

  Result<OpenCapture> Open(const std::string& id) override { return OpenStored(store_, id); }

  Result<Capture> Remove(const std::string& id) override {
    auto removed = store_.Remove(id);
    Wake();  // A reader may still have its files.
    return removed;
  }

  std::optional<Now> LastFired(const std::string& trigger) const override {
    std::optional<Now> last;
    store_.ForEach([&](const Capture& capture) {
      if (capture.details.cause == CaptureCause::kTrigger && capture.details.trigger == trigger &&
          capture.created_boot_id == options_.timeline->boot_id() &&
          (!last || capture.created.monotonic > last->monotonic)) {
        last = capture.created;
      }
    });
    return last;
  }

  void Reconfigure(const Config& config) override {
    store_.Reconfigure(config.captures);
    commands_.Reconfigure(config.captures);
    {
      const std::lock_guard lock(mutex_);
      config_ = config;
    }
    Wake();
  }

  CapturesStatus GetStatus() const override;

 private:
  bool OutOfTime() const { return MonotonicNow() > stop_deadline_; }

  void Wake() {
    const std::lock_guard lock(mutex_);
    woken_ = true;
    work_.notify_one();
  }

  Config CurrentConfig() const {
    const std::lock_guard lock(mutex_);
    return config_;
  }

  Result<CreatedCapture> Make(const CaptureRequest& request);
  Status ResolveWindow(const CaptureRequest& request, Capture& capture) const;
  Status Commit(const CaptureStore::Draft& draft);
  void CountFailure(std::string_view subject, const Error& error);

  void Run();
  Nanos MakeSubmitted(bool stopping);
  Nanos AdvancePending(bool stopping);
  Status Advance(const std::string& id);

  const CaptureOptions options_;
  CaptureStore store_;
  CommandQueue commands_;
  std::atomic<Nanos> stop_deadline_ = kNever;

  // For the thread alone: when each pending capture is next saved.
  std::map<std::string, Nanos> due_;

  mutable std::mutex mutex_;
  std::condition_variable work_;
  bool woken_ = false;
  Config config_;
  std::deque<CaptureRequest> submissions_;
  uint64_t completed_total_ = 0;
  uint64_t failed_total_ = 0;
  std::string last_failure_;  // Until a capture works again.

  std::thread thread_;
};

Status DiskCaptureService::ResolveWindow(const CaptureRequest& request, Capture& capture) const {
  const Timeline& timeline = *options_.timeline;
  const WindowSpec& spec = request.window;
  PROFD_ASSIGN(const Nanos end, Timeline::EndOf(spec, request.now));
  if (end - request.now.monotonic > kFarthestEnd) {
    return Error{Code::kInvalidArgument, "a capture must end within a day from now"};
  }
  PROFD_TRY(options_.flush(request.now.monotonic));
  auto window = timeline.Open(spec, request.now);
  if (window.ok()) {
    window->cancelled = request.cancelled;
    PROFD_ASSIGN(const WindowFacts facts, ReadFacts(*window));
    PROFD_TRY(CheckFilter(request.details.filter, facts.host, facts.events));
  } else if (window.error().code == Code::kOutOfRange && end > request.now.monotonic) {
    // Nothing of it has happened yet.
    const Nanos offset = request.now.wall - request.now.monotonic;
    const Nanos begin =
        spec.wall_since ? *spec.wall_since - offset : request.now.monotonic - spec.last;
    window = Window{timeline.boot_id(), begin, end, offset};
  } else {
    return window.error();
  }
  capture.boot_id = window->boot_id;
  capture.begin = window->begin;
  capture.end = window->end;
  capture.wall_offset = window->wall_offset;
  return {};
}

Result<CreatedCapture> DiskCaptureService::Make(const CaptureRequest& request) {
  PROFD_TRY(CheckDetails(request.details));
  Capture capture{.details = request.details,
                  .created_boot_id = options_.timeline->boot_id(),
                  .created = request.now};
  capture.details.labels.merge(CurrentConfig().labels);
  // The key is looked up first: by the time of a repeat, its window may no longer be held.
  PROFD_ASSIGN(const CaptureStore::Begun begun, store_.Begin(std::move(capture)));
  if (begun.existing) return CreatedCapture{*begun.existing, true};
  PROFD_TRY(ResolveWindow(request, begun.draft->capture));
  PROFD_TRY(FillCapture(options_, store_, *begun.draft, false, request.cancelled));
  PROFD_TRY(Commit(begun.draft));
  return CreatedCapture{begun.draft->capture};
}

Status DiskCaptureService::Commit(const CaptureStore::Draft& draft) {
  Capture& capture = draft->capture;
  const bool complete = capture.state == CaptureState::kComplete;
  if (complete && !CurrentConfig().captures.command.empty()) {
    capture.command.state = CommandState::kPending;
  }
  PROFD_TRY(store_.Commit(draft));
  if (!complete) return {};
  Log(LogLevel::kInfo, "captures: kept {} ({}): {} samples in {}", capture.id,
      capture.trigger_name(), capture.samples, FormatSize(capture.bytes));
  commands_.Wake();
  const std::lock_guard lock(mutex_);
  ++completed_total_;
  last_failure_.clear();
  return {};
}

void DiskCaptureService::CountFailure(std::string_view subject, const Error& error) {
  const std::string text = fmt::format("captures: {} was not kept: {}", subject, error.message);
  LogLine(LogLevel::kWarning, text);
  const std::lock_guard lock(mutex_);
  ++failed_total_;
  last_failure_ = text;
}

void DiskCaptureService::Run() {
  BecomeBackgroundThread("profd-captures");
  bool loaded = false;
  for (bool stopping = false; !stopping;) {
    stopping = stop_deadline_ != kNever;
    if (!loaded && store_.LoadIfNeeded().ok()) {
      loaded = true;
      commands_.Wake();
    }
    Nanos next = MakeSubmitted(stopping);
    next = std::min(next, AdvancePending(stopping));
    const bool tidy = loaded && store_.Tidy();
    next = std::min(next, store_.SaveAgesIfDue());
    std::unique_lock lock(mutex_);
    const Nanos idle = tidy ? std::min(kMinute, config_.captures.max_age) : options_.retry_interval;
    const Nanos pause = std::min(next - MonotonicNow(), idle);
    work_.wait_for(lock, std::chrono::nanoseconds(pause), [&] { return woken_ || stopping; });
    woken_ = false;
  }
}

// These two return when they next have something to do.
Nanos DiskCaptureService::MakeSubmitted(bool stopping) {
  std::unique_lock lock(mutex_);
  while (!submissions_.empty()) {
    const CaptureRequest request = submissions_.front();
    lock.unlock();
    const auto created = Make(request);
    const std::string subject = fmt::format("the capture of \"{}\"", request.details.trigger);
    if (!created.ok() && IsTransient(created.error()) && !stopping &&
        MonotonicNow() - request.now.monotonic < kSubmissionLifetime) {
      lock.lock();
      last_failure_ =
          fmt::format("captures: {} waits in memory: {}", subject, created.error().message);
      return MonotonicNow() + options_.retry_interval;
    }
    if (!created.ok()) CountFailure(subject, created.error());
    lock.lock();
    submissions_.pop_front();
  }
  return kNever;
}

Nanos DiskCaptureService::AdvancePending(bool stopping) {
  // Without a history, the buffer is all there is, so save before it has turned over.
  const Nanos gap = std::min(CurrentConfig().buffer.max_age / 3, kLongestCheckpointGap);
  std::map<std::string, Nanos> ends;
  store_.ForEach([&](const Capture& capture) {
    if (capture.state != CaptureState::kPending) return;
    ends[capture.id] = capture.boot_id == options_.timeline->boot_id() ? capture.end : 0;
    // One from before a restart is due at once, unless it is very young.
    const Nanos first = std::min(capture.created.monotonic + gap, ends[capture.id]);
    due_.try_emplace(capture.id, first);
  });
  std::erase_if(due_, [&](const auto& entry) { return !ends.contains(entry.first); });

  Nanos next = kNever;
  for (auto& [id, due] : due_) {
    if (const Nanos began = MonotonicNow(); stopping || began >= due) {
      const Status advanced = Advance(id);
      if (!advanced.ok()) store_.ShowError(id, advanced.error().message);
      // One that is over and still pending waits for its symbols.
      due = advanced.ok() && began < ends[id] ? std::min(began + gap, ends[id])
                                              : MonotonicNow() + options_.retry_interval;
    }
    next = std::min(next, due);
  }
  return next;
}

Status DiskCaptureService::Advance(const std::string& id) {
  const CaptureStore::Draft draft = store_.Edit(id);
  if (!draft || OutOfTime()) return {};
  const Status filled = FillCapture(options_, store_, *draft, true, [this] { return OutOfTime(); });
  if (filled.ok()) return Commit(draft);
  if (IsTransient(filled.error())) return filled.error();
  draft->capture.state = CaptureState::kFailed;
  draft->capture.error = filled.error().message;
  PROFD_TRY(Commit(draft));
  CountFailure("capture " + id, filled.error());
  return {};
}

CapturesStatus DiskCaptureService::GetStatus() const {
  CapturesStatus status{.evicted_total = store_.evicted_total(),
                        .command_failures_total = commands_.failures_total(),
                        .warnings = store_.warnings()};
  std::string overdue;
  CaptureUsage usage;
  store_.ForEach([&](const Capture& capture) {
    usage.Add(capture);
    if (capture.state != CaptureState::kPending) return;
    ++status.pending;
    if (!capture.error.empty()) {
      overdue = fmt::format("captures: {} cannot be saved for now: {}", capture.id, capture.error);
    }
  });
  status.captures = usage.count();
  status.bytes = usage.bytes();
  const std::lock_guard lock(mutex_);
  status.limit_bytes = config_.captures.disk;
  status.completed_total = completed_total_;
  status.failed_total = failed_total_;
  for (const std::string& warning : {overdue, last_failure_, commands_.warning()}) {
    if (!warning.empty()) status.warnings.push_back(warning);
  }
  return status;
}

}  // namespace

std::unique_ptr<CaptureService> CaptureService::Start(const Config& config,
                                                      CaptureOptions options) {
  return std::make_unique<DiskCaptureService>(config, std::move(options));
}

}  // namespace profd
