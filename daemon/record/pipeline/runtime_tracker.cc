#include "daemon/record/pipeline/runtime_tracker.h"

#include <random>

#include "daemon/record/binaries/image.h"
#include "daemon/record/runtimes/python_layout.h"
#include "lib/base/hash.h"
#include "lib/base/machine.h"

namespace profd {
namespace {

// A process is a lane, and has one reading at a time.
constexpr LanePool::Limits kTrackerLimits{.threads = 12, .running_per_lane = 1};
constexpr int64_t kPagesPerReading = 60'000;
constexpr size_t kMostReadingsOfAUser = 64;  // Each holds its samples' stacks until it ends.
constexpr int64_t kPagesPerSample = 200;
// For what is remembered of JVMs' code.
constexpr size_t kBytesForAllJvms = 48 * kMiB;
constexpr size_t kMostBytesForOne = 12 * kMiB;
constexpr size_t kLeastBytesForOne = 256 * kKiB;
constexpr Nanos kHurryAfterUnload = 3 * kSecond;
constexpr uint64_t kMissesToReport = 50;
constexpr size_t kMostUnreadListed = 20;
constexpr char kJavaNeedsX86[] = "profd reads Java frames only on x86-64";

// What the process's addresses exceed the file's by.
std::optional<uint64_t> BiasOf(const Mapping& mapping, const RuntimeExports& exports) {
  for (const CodeSegment& code : exports.segments) {
    if (code.file_offset < mapping.file_offset + (mapping.end - mapping.start) &&
        mapping.file_offset < code.file_offset + code.size) {
      return mapping.start - mapping.file_offset + code.file_offset - code.address;
    }
  }
  return std::nullopt;
}

uint64_t RandomWord() {
  std::random_device random;
  return uint64_t{random()} << 32 | random();
}

void AddTo(RuntimeStatus& status, const Process& process, const ProcessRuntimes::Found& found) {
  std::string problem = found.problem;
  if (problem.empty() && found.stacks == 0 && found.misses >= kMissesToReport) {
    problem = "its frames were not found where that version keeps them; it may be an unknown build";
  }
  if (problem.empty()) {
    ++status.processes;
  } else if (status.unread_processes++ < kMostUnreadListed) {
    status.unread.push_back({process.key.pid, process.name, std::move(problem)});
  }
}

}  // namespace

// It is shared with a reader's thread, and freed on this one.
struct RuntimeTracker::Reading {
  std::shared_ptr<ProcessRuntimes> of;
  std::shared_ptr<Jvm> jvm;
  std::vector<std::shared_ptr<JavaRequest>> requests;
  std::vector<JavaSample> samples;

  Result<std::vector<JavaStack>> stacks = std::vector<JavaStack>();
  MonitorLayout monitors{};
  Nanos last_unload = 0;
  Nanos ended = 0;

  void Run(int32_t tid, size_t most_bytes) {
    ProcessMemory memory(tid, kPagesPerReading + kPagesPerSample * std::ssize(samples));
    if (jvm) {
      stacks = jvm->Read(memory, samples, most_bytes);
      monitors = jvm->monitors();
      last_unload = jvm->last_unload();
    }
    if (memory.denied()) {
      stacks = Error{Code::kPermissionDenied,
                     "its memory may not be read; profd needs CAP_SYS_PTRACE and process_vm_readv"};
    }
    ended = MonotonicNow();
  }
};

RuntimeTracker::RuntimeTracker(Setup setup, ProcessModel& model)
    : probe_(std::move(setup.probe)),
      budget_(std::move(setup.budget)),
      model_(model),
      secret_(RandomWord()),
      python_([this](uint64_t key) {
        key != 0 ? (*probe_)->ForgetText(key) : (*probe_)->ForgetTexts();
      }),
      readers_("profd-runtimes", kTrackerLimits, budget_) {}

void RuntimeTracker::Configure(const SamplingConfig& config) {
  const bool unwinds = config.stacks == StackMode::kUnwind;
  if (config.runtimes == wanted_ && unwinds == unwinds_) return;
  wanted_ = config.runtimes;
  unwinds_ = unwinds;
  for (const auto& [pid, process] : std::exchange(processes_, {})) {
    Forget(*process);
    process->runtimes.reset();
  }
}

bool RuntimeTracker::Notice(const std::shared_ptr<Process>& process, const Mapping& mapping) {
  const RuntimeExports& exports = *mapping.binary->image->runtime;
  const bool is_java = exports.kind == RuntimeExports::Kind::kJava;
  const auto member = is_java ? &ProcessRuntimes::java : &ProcessRuntimes::python;
  const ProcessRuntimes::Found* known =
      process->runtimes && *process->runtimes.*member ? &*(*process->runtimes.*member) : nullptr;
  if (known != nullptr && known->stacks > 0) return false;
  const std::optional<uint64_t> bias = BiasOf(mapping, exports);
  // Until it has given frames, it may have been found through a stale mapping.
  if (!bias || (known != nullptr && (known->bias == *bias || known->misses < kMissesToReport)) ||
      !Reads(is_java ? "java" : "python") || model_.Find(process->key.pid) != process.get()) {
    return false;
  }
  std::shared_ptr<Process>& tracked = processes_[process->key.pid];
  if (tracked && tracked != process) Forget(*tracked);
  tracked = process;
  if (!process->runtimes) process->runtimes = std::make_shared<ProcessRuntimes>();
  ProcessRuntimes& runtimes = *process->runtimes;
  ProcessRuntimes::Found& found = (runtimes.*member).emplace(ProcessRuntimes::Found{*bias});

  if (!unwinds_) {
    found.problem = "sampling.stacks is not \"unwind\"";
  } else if (!is_java) {
    NoticePython(*process, exports);
  } else if (exports.flaw != RuntimeExports::Flaw::kNone) {
    found.problem = kJavaNeedsX86;
  } else {
    runtimes.jvm = std::make_shared<Jvm>(*bias + exports.structs, *bias + exports.types);
  }
  return is_java && runtimes.jvm;
}

void RuntimeTracker::NoticePython(Process& process, const RuntimeExports& exports) {
  ProcessRuntimes& runtimes = *process.runtimes;
  ProcessRuntimes::Found& found = runtimes.python.value();
  const Result<PythonLayout> layout = PythonLayoutOf(exports, found.bias);
  if (layout.ok()) {
    runtimes.published.python = *layout;
    runtimes.published.python.seed = WordsHash()(std::array<uint64_t, 2>{secret_, process.user});
    runtimes.evaluator = exports.evaluator;
    for (auto& [start, end] : runtimes.evaluator) start += found.bias, end += found.bias;
  }
  const Status published = layout.ok() ? Publish(process) : layout.error();
  if (!published.ok()) found.problem = published.error().message;
}

Status RuntimeTracker::Publish(Process& process) {
  PROFD_TRY(probe_);
  PROFD_TRY((*probe_)->Publish(process.key.pid, process.runtimes->published));
  process.runtimes->published_at = MonotonicNow();
  return {};
}

void RuntimeTracker::Forget(Process& process) {
  if (process.runtimes->published_at != 0) (*probe_)->Withdraw(process.key.pid);
}

std::shared_ptr<const PythonFrames> RuntimeTracker::TakePython(const RawSample& sample) {
  if (processes_.empty() || sample.registers.empty()) return nullptr;
  DrainPython();
  return python_.Take(sample.tid, sample.time, sample.ip);
}

void RuntimeTracker::DrainPython() {
  if (probe_.ok()) (*probe_)->Drain([this](std::string_view record) { python_.Add(record); });
}

void RuntimeTracker::RequestJava(const std::shared_ptr<Process>& process,
                                 std::shared_ptr<JavaRequest> request) {
  const Nanos last_unload = process->runtimes->last_unload;
  request->urgent = last_unload != 0 && request->sample.time - last_unload < kHurryAfterUnload;
  process->runtimes->queued.push_back(std::move(request));
  List(process);
}

void RuntimeTracker::List(const std::shared_ptr<Process>& process) {
  if (!std::exchange(process->runtimes->listed, true)) listed_.push_back(process);
}

void RuntimeTracker::Count(const Process& process, const SampleRuntimes& sample,
                           bool in_evaluator) {
  const bool has_java = sample.java && !sample.java->stack.runs.empty();
  python_stacks_ += sample.python != nullptr;
  java_stacks_ += has_java;
  ProcessRuntimes* runtimes = process.runtimes.get();
  if (runtimes == nullptr) return;
  if (runtimes->java && sample.java && sample.java->done && !sample.java->deferred) {
    ++(has_java ? runtimes->java->stacks : runtimes->java->misses);
  }
  if (!runtimes->python) return;
  if (!sample.python || sample.python->frames.empty()) {
    runtimes->python->misses += in_evaluator;
    return;
  }
  ++runtimes->python->stacks;
}

void RuntimeTracker::Collect(Nanos drained) { readers_.MergeUntil(drained); }

void RuntimeTracker::Dispatch(Nanos drained) {
  for (const std::shared_ptr<Process>& process : std::exchange(listed_, {})) {
    if (!process->runtimes) continue;
    ProcessRuntimes& runtimes = *process->runtimes;
    runtimes.listed = false;
    // While a reading is stuck, the samples that have given up on it must not pile up.
    std::erase_if(runtimes.queued, [](const auto& request) { return request.use_count() == 1; });
    if (runtimes.queued.empty()) continue;
    const bool waits =
        runtimes.being_read || users_read_.count(process->user) >= kMostReadingsOfAUser;
    waits ? List(process) : StartReading(process);
  }
  DrainPython();
  python_.Expire(drained);
  if (drained < next_sweep_) return;
  next_sweep_ = drained + kSecond;
  readers_.Tick();
  jvms_ = 0;
  std::erase_if(processes_, [&](const auto& entry) {
    Process& process = *entry.second;
    const bool over = model_.Find(entry.first) != &process;
    if (over) Forget(process);
    jvms_ += process.runtimes->jvm != nullptr;
    return over;
  });
}

void RuntimeTracker::StartReading(const std::shared_ptr<Process>& process) {
  ProcessRuntimes& runtimes = *process->runtimes;
  auto reading = std::make_shared<Reading>(
      Reading{process->runtimes, runtimes.jvm, std::exchange(runtimes.queued, {})});
  for (const auto& request : reading->requests) reading->samples.push_back(request->sample);
  const int32_t pid = process->key.pid;
  const uint32_t user = process->user;
  // After an exec or a reuse of its pid there is other memory. A tid of 0 reads none.
  const int32_t tid = model_.Find(pid) == process.get() ? model_.HandleFor(*process, pid).tid : 0;
  const size_t most_bytes = std::clamp(kBytesForAllJvms / std::max<size_t>(jvms_, 1),
                                       kLeastBytesForOne, kMostBytesForOne);
  const auto read = [this, budget = budget_, process = process, reading, tid, user,
                     most_bytes]() mutable -> ProcReaders::Merge {
    reading->Run(tid, most_bytes);
    budget->Charge(user, Allowance::kRuntimes, TakeThreadCost());
    return [this, process = std::move(process), reading = std::move(reading), tid, user] {
      users_read_.erase(users_read_.find(user));
      FinishReading(process, *reading, tid != 0);
    };
  };
  const bool allowed = budget_->Allows(user, Allowance::kRuntimes);
  runtimes.being_read = allowed && readers_.Submit(pid, read, user);
  if (runtimes.being_read) {
    users_read_.insert(user);
    return;
  }
  for (const auto& request : reading->requests) request->done = request->deferred = true;
}

void RuntimeTracker::FinishReading(const std::shared_ptr<Process>& process, Reading& reading,
                                   bool read_memory) {
  ProcessRuntimes& runtimes = *reading.of;
  runtimes.being_read = false;
  runtimes.last_unload = std::max(runtimes.last_unload, reading.last_unload);
  const Process* now = model_.Find(process->key.pid);
  // Then some of what it has read may be another program's.
  const bool overtaken =
      read_memory && now != process.get() && (now == nullptr || now->key.started < reading.ended);
  if (overtaken) runtimes.jvm.reset();
  for (size_t i = 0; i < reading.requests.size(); ++i) {
    JavaRequest& request = *reading.requests[i];
    request.done = true;
    if (reading.stacks.ok() && i < reading.stacks->size() && !overtaken) {
      request.stack = std::move((*reading.stacks)[i]);
    }
  }
  if (now != process.get() || process->runtimes != reading.of || !runtimes.java) return;
  if (!reading.stacks.ok() && reading.stacks.error().code != Code::kUnavailable) {
    runtimes.java->problem = reading.stacks.error().message;
    runtimes.jvm.reset();
  } else if (reading.monitors.thread_type != 0 && runtimes.published.java.thread_type == 0) {
    runtimes.published.java = reading.monitors;
    (void)Publish(*process);  // Without BPF there are no waits either.
  }
}

std::vector<RuntimeStatus> RuntimeTracker::Report() const {
  std::vector<RuntimeStatus> report;
  for (const std::string& name : wanted_) {
    const bool is_java = name == "java";
    RuntimeStatus& status =
        report.emplace_back(RuntimeStatus{name, is_java ? java_stacks_ : python_stacks_});
    if (!is_java && !probe_.ok()) status.why_absent = probe_.error().message;
    if (is_java && kHostMachine != EM_X86_64) status.why_absent = kJavaNeedsX86;
    for (const auto& [pid, process] : processes_) {
      const auto& found = is_java ? process->runtimes->java : process->runtimes->python;
      if (found && process->ended == kNever) AddTo(status, *process, *found);
    }
  }
  return report;
}

}  // namespace profd
