#include "lib/query/threads.h"

#include <algorithm>
#include <set>

#include "lib/base/proto_time.h"
#include "lib/query/container_message.h"
#include "lib/query/convert.h"
#include "lib/query/deadlocks.h"
#include "lib/query/filter_advice.h"
#include "lib/query/stack_namer.h"
#include "lib/query/task_names.h"
#include "lib/symbols/function_filter.h"

namespace profd {
namespace {

// A thread that the pass did not see was running if it has a CPU sample this near.
constexpr Nanos kNearSample = 50 * kMillisecond;
// No pass has the kernel's sleeping threads, so only a sample of that very moment counts for them.
constexpr Nanos kNearKernelSample = 5 * kMillisecond;
constexpr size_t kMostFrameBytes = 32 * kMiB;

struct Seen {
  v1::ThreadState state;  // Without its frames.
  uint32_t node = 0;
  Nanos distance = kNever;  // From the pass; -1 for a wait.
  // It is in a wait that only its holder can end, and that an earlier pass saw too.
  bool held_up = false;
};

// Finds each thread's wait in one pass, or else its nearest CPU sample.
class Moment final : public SampleVisitor {
 public:
  Moment(Nanos pass, Symbolizer& symbolizer, bool inlined)
      : pass_(pass), symbolizer_(symbolizer), inlined_(inlined) {}

  Status OnSegment(const SegmentHeader& /*header*/, const Dictionary& dictionary) override {
    dictionary_ = &dictionary;
    stacks_.emplace(dictionary, symbolizer_, accumulator_, FrameDetail{.inlined = inlined_});
    return {};
  }

  Status OnSamples(std::span<const Sample> samples) override {
    for (const Sample& sample : samples) {
      const StoredThread& thread = dictionary_->threads[sample.thread];
      const bool running = sample.reason == WaitReason::kRunning;
      if (!(running ? MayHaveRun(thread, sample) : HasPass(sample))) continue;
      const Nanos distance = running ? std::abs(sample.time - pass_) : -1;
      if (Seen& seen = threads_[thread.tid]; distance < seen.distance) {
        seen = Describe(sample);
        seen.distance = distance;
      }
    }
    return symbolizer_.status();
  }

  const std::map<int32_t, Seen>& threads() const { return threads_; }

  // A filter may pass a nearby sample of a thread, and not what the thread did at the pass.
  void KeepWhatAgreesWith(const Moment& all) {
    std::erase_if(threads_, [&](const auto& entry) {
      const auto same = all.threads_.find(entry.first);
      return same == all.threads_.end() || same->second.distance != entry.second.distance;
    });
  }

  // Returns about how many bytes they take.
  size_t AddFrames(const Seen& seen, v1::ThreadState& state) {
    const Profile& names = accumulator_.profile();
    size_t bytes = 0;
    names.ForEachFunction(seen.node, [&](uint32_t index) {
      const Profile::Function& function = names.functions[index];
      state.add_frames(function.name);
      state.set_kernel_frames(state.kernel_frames() + names.binaries[function.binary].kernel);
      bytes += function.name.size() + sizeof(std::string);
    });
    std::reverse(state.mutable_frames()->pointer_begin(), state.mutable_frames()->pointer_end());
    return bytes;
  }

 private:
  bool MayHaveRun(const StoredThread& thread, const Sample& sample) const {
    const StoredProcess& process = dictionary_->processes[thread.process];
    const bool unborn = process.origin != ProcessOrigin::kFound && process.key.started > pass_;
    if (thread.tid <= 0 || unborn || process.ended <= pass_) return false;
    return process.parent_pid != kKernelThreadsParent ||
           std::abs(sample.time - pass_) <= kNearKernelSample;
  }

  bool HasPass(const Sample& sample) const {
    const std::vector<Nanos>& passes = dictionary_->waits.passes;
    const auto first = std::ranges::lower_bound(passes, sample.time);
    return std::binary_search(first, first + sample.count, pass_);
  }

  Seen Describe(const Sample& sample) {
    const StoredThread& thread = dictionary_->threads[sample.thread];
    const StoredProcess& process = dictionary_->processes[thread.process];
    Seen seen{.node = stacks_->NodeOf(sample.stack, thread.process, sample.time).index};
    v1::ThreadState& state = seen.state;
    state.set_pid(process.key.pid);
    state.set_tid(thread.tid);
    state.set_name(TaskName(thread.name));
    state.set_process(TaskName(process.name));
    state.set_script(Printable(process.details.script));
    state.set_user(UserName(process.details));
    state.set_cgroup(Printable(dictionary_->cgroups[thread.cgroup].path));
    SetContainer(state, dictionary_->cgroups[thread.cgroup].container);
    state.set_reason(std::string(NameOf(sample.reason)));
    state.set_idle(sample.idle);
    if (sample.reason == WaitReason::kRunning) return seen;

    const WaitSpan& wait = dictionary_->waits.spans[sample.span];
    const Nanos waited = (pass_ - wait.since) / kMillisecond * kMillisecond;
    SetNanos(state.mutable_waited(), waited);
    if (!sample.has_holder) return seen;
    const StoredThread& holder = dictionary_->threads[wait.holder];
    state.set_holder_pid(dictionary_->processes[holder.process].key.pid);
    state.set_holder_tid(holder.tid);
    state.set_holder_name(TaskName(holder.name));
    state.set_holder_is_process(wait.kind.holder_is_process);
    // Two peers that both listen are idle, and a parent that waits is not.
    seen.held_up = waited > 0 && (!wait.kind.awaits_work || sample.reason == WaitReason::kChild);
    return seen;
  }

  Nanos pass_;
  Symbolizer& symbolizer_;
  bool inlined_;
  Accumulator accumulator_;
  const Dictionary* dictionary_ = nullptr;
  std::optional<StackNamer> stacks_;
  std::map<int32_t, Seen> threads_;
};

Status Read(const Window& window, const Filter& selection, Symbolizer& symbolizer, Moment& moment) {
  const Filter filter = selection.Measuring(Measure::kEverything);
  FunctionFilter filtered(filter, symbolizer, moment);
  return ReadSamples(window, filter, filtered);
}

// The selected threads, and all that they wait for, directly or not.
std::set<int32_t> WithHolders(const Moment& selected, const Moment& all) {
  std::set<int32_t> tids;
  for (const auto& [start, unused] : selected.threads()) {
    for (auto next = all.threads().find(start);
         next != all.threads().end() && tids.insert(next->first).second;) {
      next = all.threads().find(next->second.state.holder_tid());
    }
  }
  return tids;
}

void AddDeadlocks(const Moment& all, const std::set<int32_t>& tids, v1::Threads& threads) {
  std::map<int32_t, size_t> threads_in;
  for (const auto& [tid, seen] : all.threads()) ++threads_in[seen.state.pid()];
  std::map<int32_t, int32_t> holders;
  for (const int32_t tid : tids) {
    const Seen& seen = all.threads().at(tid);
    // Another thread of a process may yet release what the process holds.
    const bool one_holder =
        !seen.state.holder_is_process() || threads_in[seen.state.holder_pid()] == 1;
    if (seen.held_up && one_holder) holders[tid] = seen.state.holder_tid();
  }
  for (const std::vector<int32_t>& cycle : FindCycles(holders)) {
    threads.add_deadlocks()->mutable_tids()->Add(cycle.begin(), cycle.end());
  }
}

// Idle threads come last, so that they are the ones that a very large answer leaves out.
void List(const Moment& selected, Moment& all, const std::set<int32_t>& tids,
          v1::Threads& threads) {
  std::set<int32_t> holders;
  for (const int32_t tid : tids) {
    const v1::ThreadState& state = all.threads().at(tid).state;
    if (!state.idle()) holders.insert(state.holder_tid());
  }
  std::vector<int32_t> order(tids.begin(), tids.end());
  std::ranges::stable_partition(order, [&](int32_t tid) {
    return !all.threads().at(tid).state.idle() || holders.contains(tid);
  });
  size_t bytes = 0;
  for (const int32_t tid : order) {
    if (bytes > kMostFrameBytes) break;
    const Seen& seen = all.threads().at(tid);
    v1::ThreadState& state = *threads.add_threads() = seen.state;
    state.set_only_holder(!selected.threads().contains(tid));
    bytes += state.ByteSizeLong() + all.AddFrames(seen, state);
  }
  threads.set_threads_omitted(order.size() - threads.threads_size());
}

}  // namespace

Result<v1::SummarizeResponse> SummarizeThreads(const NamedWindow& source) {
  const Filter filter = source.filter.Measuring(Measure::kWaits);
  const Nanos end = source.window.held_end();
  const Window recent = PartOf(source.window, end - kThreadsLookBack, end);
  if (recent.segments.empty()) {
    return Error{Code::kOutOfRange,
                 "nothing was recorded at the window's end; ask for an earlier time"};
  }
  PROFD_ASSIGN(WindowFacts facts, ReadFacts(recent, filter));
  PROFD_TRY(CheckFilter(filter, facts.host, facts.events));

  // A pass from before waits were turned off would show another moment.
  for (const Hole& hole : facts.holes) {
    if (hole.cause == HoleCause::kNoWaits && hole.begin >= facts.last_pass) facts.last_pass.reset();
  }

  v1::SummarizeResponse response;
  *response.mutable_host() = ToProto(facts.host);
  v1::Threads& threads = *response.mutable_dump();
  // Without a pass, the threads that were running are all that is known.
  const Nanos pass = facts.last_pass.value_or(end - 1);
  const Window near = PartOf(recent, pass - kNearSample, pass + kNearSample);
  SetNanos(threads.mutable_time(), pass + near.wall_offset);

  Filter unselected = source.kept_with;
  unselected.no_kernel = filter.no_kernel;
  if (filter.inlined) {
    PROFD_TRY(source.symbolizer.LoadLines(near, unselected.Measuring(Measure::kEverything)));
  }
  Moment selected(pass, source.symbolizer, filter.inlined);
  PROFD_TRY(Read(near, filter, source.symbolizer, selected));
  Moment all(pass, source.symbolizer, filter.inlined);
  PROFD_TRY(Read(near, unselected, source.symbolizer, all));
  selected.KeepWhatAgreesWith(all);
  const std::set<int32_t> tids = WithHolders(selected, all);
  List(selected, all, tids, threads);
  AddDeadlocks(all, tids, threads);

  // Only what is missing between the pass and the moment that was asked for matters.
  Window answered = source.window;
  answered.begin = facts.held_begin = facts.last_pass ? pass : recent.begin;
  facts.passes = facts.last_pass ? 1 : 0;
  std::erase_if(facts.holes, [&](const Hole& hole) {
    return hole.end <= answered.begin || hole.cause == HoleCause::kFewerPasses;
  });
  *response.mutable_coverage() =
      ToCoverage(answered, WithLostNames(facts, source.symbolizer.lacking()));
  if (!facts.last_pass)
    response.mutable_warnings()->Add(facts.remarks.begin(), facts.remarks.end());
  for (const std::string& warning : source.symbolizer.Warnings()) response.add_warnings(warning);
  if (tids.empty() && facts.last_pass) {
    PROFD_ASSIGN(const auto advice,
                 ExplainEmptyFilter(near, filter, source.kept_with, source.symbolizer));
    response.mutable_warnings()->Add(advice.begin(), advice.end());
  }
  return response;
}

}  // namespace profd
