#include "daemon/keep/captures/command_queue.h"

#include <algorithm>

#include "daemon/base/background_thread.h"
#include "daemon/keep/captures/capture_json.h"
#include "daemon/keep/captures/capture_symbolizer.h"
#include "daemon/keep/captures/open_stored.h"
#include "daemon/keep/captures/spool.h"
#include "daemon/keep/captures/unprivileged_command.h"
#include "daemon/keep/symbols/symbol_store.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/output/exporter.h"

namespace profd {
namespace {

constexpr Nanos kLongestRetryDelay = kHour;
constexpr uid_t kNobodyUid = 65534;

Result<ExportResult> WriteCaptureBundle(const OpenCapture& open, SymbolStore* symbols, Sink& sink) {
  const Capture& capture = open.capture;
  PROFD_ASSIGN(const WindowFacts facts, ReadFacts(open.window, capture.details.filter));
  const auto symbolizer = CaptureSymbolizer(symbols, capture, open.symbols_directory);
  const ExportRequest request{ExportFormat::kBundle, capture.details.filter, capture.details.labels,
                              capture.id, capture.details.note};
  return Export(open.window, facts, request, *symbolizer, sink);
}

}  // namespace

CommandQueue::CommandQueue(const Config& config, const CaptureOptions& options, CaptureStore& store)
    : options_(options),
      store_(store),
      spool_prefix_(SpoolPrefix(options.spool_directory, config.state_dir)),
      config_(config.captures),
      thread_([this] { Run(); }) {}

CommandQueue::~CommandQueue() {
  stopping_ = true;
  Wake();
  thread_.join();
}

void CommandQueue::Wake() {
  const std::lock_guard lock(mutex_);
  woken_ = true;
  work_.notify_one();
}

void CommandQueue::Reconfigure(const CapturesConfig& config) {
  {
    const std::lock_guard lock(mutex_);
    config_ = config;
    if (config.command.empty()) warning_.clear();
  }
  Wake();
}

std::string CommandQueue::warning() const {
  const std::lock_guard lock(mutex_);
  return warning_;
}

void CommandQueue::Run() {
  BecomeBackgroundThread("profd-command");
  RemoveStaleSpools(spool_prefix_);
  while (!stopping_) {
    // First attempts go before retries, and otherwise the oldest goes first.
    std::string next;
    Nanos due = kNever;
    std::map<std::string, Nanos> waiting;
    store_.ForEach([&](const Capture& capture) {
      if (capture.command.state != CommandState::kPending) return;
      const Nanos at = waiting[capture.id] = retry_at_[capture.id];
      if (at < due) next = capture.id;
      due = std::min(due, at);
    });
    retry_at_ = std::move(waiting);

    std::unique_lock lock(mutex_);
    if (const Nanos left = due - MonotonicNow(); left > 0) {
      work_.wait_for(lock, std::chrono::nanoseconds(std::min(left, kHour)), [&] { return woken_; });
      woken_ = false;
      continue;
    }
    const CapturesConfig config = config_;
    lock.unlock();
    const Status outcome = config.command.empty() ? Status() : Attempt(next, config);
    if (outcome.ok() || !stopping_) Record(next, outcome, config);
  }
}

Status CommandQueue::Attempt(const std::string& id, const CapturesConfig& config) {
  const auto stopping = [this] { return stopping_.load(); };
  PROFD_ASSIGN(const Account account, FindAccount(config.command_user));
  if (account.uid == kNobodyUid && !std::exchange(warned_of_nobody_, true)) {
    Log(LogLevel::kWarning,
        "captures: captures.command_user is {}, so any service that runs as that user can read "
        "each bundle; remove the setting, or give the command a user of its own",
        account.name);
  }
  PROFD_ASSIGN(OpenCapture open, OpenStored(store_, id));
  open.window.cancelled = stopping;
  PROFD_ASSIGN(const auto spool, Spool::Create(spool_prefix_, account.uid));
  ExportResult written;
  PROFD_ASSIGN(const std::string bundle, spool->Add(id + ".tar.zst", [&](Sink& sink) -> Status {
    PROFD_ASSIGN(written, WriteCaptureBundle(open, options_.symbols, sink));
    return {};
  }));
  PROFD_ASSIGN(const std::string metadata, spool->Add(id + ".json", [&](Sink& sink) {
    return sink.Write(CaptureJson(open.capture, written.findings));
  }));
  open.pin.reset();

  Command command{config.command,
                  {"PROFD_BUNDLE=" + bundle, "PROFD_METADATA=" + metadata, "PROFD_CAPTURE_ID=" + id,
                   "PROFD_TRIGGER=" + Printable(open.capture.trigger_name()),
                   "PROFD_HOSTNAME=" + Printable(open.capture.hostname)},
                  config.command_timeout,
                  stopping};
  command.argv.insert(command.argv.end(), {bundle, metadata});
  return RunUnprivileged(command, account);
}

void CommandQueue::Record(const std::string& id, const Status& outcome,
                          const CapturesConfig& config) {
  const CaptureStore::Draft draft = store_.Edit(id);
  if (!draft) return;
  CommandOutcome& command = draft->capture.command;
  std::string warning;
  if (config.command.empty()) {
    command = {};
  } else if (outcome.ok()) {
    command = {CommandState::kSucceeded, command.attempts + 1};
    Log(LogLevel::kInfo, "captures: captures.command succeeded for {}", id);
  } else {
    const bool last = command.attempts >= config.command_retries;
    command = {last ? CommandState::kFailed : CommandState::kPending, command.attempts + 1,
               outcome.error().message};
    warning = fmt::format("captures: captures.command failed for {} (attempt {} of {}): {}", id,
                          command.attempts, config.command_retries + 1, command.message);
    LogLine(LogLevel::kWarning, warning);
    if (last) ++failures_total_;
  }
  {
    const std::lock_guard lock(mutex_);
    warning_ = warning;
  }
  const uint32_t doublings = std::clamp<uint32_t>(command.attempts, 1, 16) - 1;
  retry_at_[id] =
      MonotonicNow() + std::min(options_.retry_interval << doublings, kLongestRetryDelay);

  // A full disk must not make the command run again and again.
  if (const Status saved = store_.Commit(draft); !saved.ok()) {
    Log(LogLevel::kWarning, "captures: a restart may run captures.command again for {}: {}", id,
        saved.error().message);
    store_.Show(draft);
  }
}

}  // namespace profd
