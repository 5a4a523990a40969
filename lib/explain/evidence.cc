#include "lib/explain/evidence.h"

#include "lib/query/stack_namer.h"
#include "lib/query/task_names.h"
#include "lib/recording/name_pattern.h"

namespace profd::explain {

constexpr size_t kMostInStretch = 200'000;
constexpr size_t kMostEntries = 1'600'000;

namespace {

void KeepBetterKnown(Container& kept, const Container& seen) {
  if (seen.named() || (!seen.id.empty() && seen.id != kept.id)) kept = seen;
}

}  // namespace

class Evidence::Reader final : public Observer {
 public:
  Reader(Evidence& evidence, Stretch& stretch)
      : evidence_(evidence), span_(stretch.span), activities_(stretch.activities) {}

 private:
  void OnDictionary() override {
    stacks_.emplace(dictionary(), evidence_.symbolizer_, evidence_.accumulator_, FrameDetail());
    actors_.resize(dictionary().threads.size());
    latest_parts_.assign(dictionary().waits.spans.size(), kUnresolved);
    latest_seconds_.assign(dictionary().threads.size(), kUnresolved);
    std::set<int32_t> holders;
    for (const WaitSpan& wait : dictionary().waits.spans) {
      if (wait.holder != kNoHolder) holders.insert(ProcessOf(wait.holder).key.pid);
    }
    const bool of_host = evidence_.suspects_.contains({});
    for (const StoredProcess& process : dictionary().processes) {
      bystanders_.push_back(!of_host && evidence_.selection_.functions.empty() &&
                            process.ended == kNever && !holders.contains(process.key.pid) &&
                            !evidence_.suspects_.contains(ProgramOf(process)));
    }
  }

  // One entry for each thread and second.
  void AddToSecond(const Deed& deed, const Sample& sample) {
    uint32_t& latest = latest_seconds_[sample.thread];
    if (latest == kUnresolved || !activities_[latest].span.Holds(sample.time)) {
      const Nanos second = sample.time / kSecond * kSecond;
      latest = activities_.size();
      Activity& added = activities_.emplace_back(Deed{span_.Within({second, second + kSecond})},
                                                 ActorOf(sample.thread));
      added.starter = added.actor->life;
      added.threads = 0;
    }
    activities_[latest].threads +=
        static_cast<float>(deed.span.seconds() / activities_[latest].span.seconds());
  }

  void OnDeed(const Deed& deed, const Sample& sample) override {
    const bool waits = deed.reason != WaitReason::kRunning;
    const uint32_t process = dictionary().threads[sample.thread].process;
    const bool bystander = bystanders_[process] && !deed.newborn;
    if (bystander && deed.reason != WaitReason::kCpu) {
      ActorOf(sample.thread);  // It may be the successor of one that ended.
      if (waits) return;
      if (one_in_ == 1 && activities_.size() < kMostInStretch) return AddToSecond(deed, sample);
    }
    // A thread that stays in one wait takes one entry.
    if (const uint32_t latest = waits ? latest_parts_[sample.span] : kUnresolved;
        latest != kUnresolved && activities_[latest].span.end == deed.span.begin &&
        activities_[latest].idle == deed.idle && activities_[latest].newborn == deed.newborn) {
      activities_[latest].span.end = deed.span.end;
      return;
    }
    Activity activity{deed, ActorOf(sample.thread)};
    if (!SurvivesThinning(activity, one_in_)) return;
    activity.starter = ActorOf(StarterOf(sample.thread, sample.time))->life;
    if (!bystander) activity.stack = stacks_->NodeOf(sample.stack, process, sample.time).index;
    if (waits) latest_parts_[sample.span] = activities_.size();
    if (waits && sample.has_holder) {
      const WaitSpan& wait = dictionary().waits.spans[sample.span];
      activity.holder = ActorOf(wait.holder);
      activity.holder_is_process = wait.kind.holder_is_process;
    }
    activities_.push_back(activity);
    if (activities_.size() < kMostInStretch || one_in_ == kThinnest) return;
    one_in_ *= 2;
    std::erase_if(activities_, [&](Activity& kept) { return !SurvivesThinning(kept, 2); });
    std::ranges::fill(latest_parts_, kUnresolved);
  }

  // Long waits are few, and each may be a link of a chain.
  bool SurvivesThinning(Activity& activity, float growth) const {
    if (activity.long_wait && one_in_ < kThinnest / 64) return true;
    activity.threads *= growth;
    const uint64_t mixed =
        (static_cast<uint64_t>(activity.span.begin) + activity.actor->tid) * 0x9e3779b97f4a7c15;
    return (mixed >> 40) % one_in_ == 0;
  }

  void OnExecs(const ExecCount& execs) override {
    evidence_.execs_.push_back({execs.time, ActorOf(StarterOf(execs.parent, execs.time))->life,
                                Printable(execs.program), execs.count,
                                evidence_.selection_.Matches(execs, dictionary())});
  }

  void OnWorkloads(const WorkloadVitals& vitals) override {
    for (const auto& [cgroup, span, signs] : vitals.cgroups) {
      const StoredCgroup& stored = dictionary().cgroups[cgroup];
      auto& [path, container] = *evidence_.containers_.try_emplace(stored.path).first;
      KeepBetterKnown(container, stored.container);
      evidence_.cgroups_.push_back({{vitals.time - span, vitals.time}, path, container, signs});
    }
    for (const auto& resized : vitals.processes) {
      evidence_.resizes_.push_back({vitals.time, ActorOf(resized.thread)->life, resized.to});
    }
  }

  const Actor* ActorOf(uint32_t index) {
    if (actors_[index] != nullptr) return actors_[index];
    const StoredThread& thread = dictionary().threads[index];
    const StoredProcess& process = ProcessOf(index);
    const ProgramName* program = &*evidence_.programs_.insert(ProgramOf(process)).first;
    const Life first{program, process.key.pid, process.parent_pid, process.born};
    Life& life =
        evidence_.lives_.try_emplace({first.pid, first.born, program}, first).first->second;
    life.ended = std::min(life.ended, process.ended);
    life.kernel = IsKernelThread(process);
    // A holder's entry has none.
    const std::string& cgroup = dictionary().cgroups[thread.cgroup].path;
    if (!cgroup.empty() && std::ranges::count(life.cgroups, cgroup) == 0)
      life.cgroups.push_back(cgroup);
    KeepBetterKnown(life.container, dictionary().cgroups[thread.cgroup].container);
    const std::string name = TaskName(thread.name);
    Actor& actor =
        evidence_.actors_.try_emplace({&life, thread.tid, name}, Actor{&life, thread.tid, name})
            .first->second;
    actor.selected |= evidence_.selection_.Matches(thread, dictionary());
    life.selected |= actor.selected;
    return actors_[index] = &actor;
  }

  static constexpr uint16_t kThinnest = 4096;

  Evidence& evidence_;
  Span span_;
  std::vector<Activity>& activities_;
  uint16_t one_in_ = 1;
  std::optional<StackNamer> stacks_;
  std::vector<const Actor*> actors_;      // By thread.
  std::vector<uint32_t> latest_parts_;    // By wait.
  std::vector<uint32_t> latest_seconds_;  // By thread.
  std::vector<bool> bystanders_;          // By process.
};

Span InWallTime(const Window& window, Span span) {
  const auto offset_at = [&](Nanos time) {
    const auto ref = std::ranges::upper_bound(window.segments, time, {}, &SegmentRef::end);
    return ref != window.segments.end() ? ref->wall_offset : window.wall_offset;
  };
  return {span.begin + offset_at(span.begin), span.end + offset_at(span.end - 1)};
}

Status Evidence::Read(Span span) {
  span = span.Within({window_.begin, window_.end});
  for (auto ref = std::ranges::upper_bound(window_.segments, span.begin, {}, &SegmentRef::end);
       span.length() > 0 && ref != window_.segments.end() && ref->begin < span.end; ++ref) {
    const Span part = span.Within({ref->begin, ref->end});
    PROFD_TRY(CheckCancelled(window_));
    if (activities_ + names().nodes.size() + execs_.size() + resizes_.size() + cgroups_.size() >
        kMostEntries)
      return Error{Code::kResourceExhausted,
                   "too much happened at once to explain; use top and diff"};
    PROFD_ASSIGN(const std::optional<Segment> segment, LoadSegment(*ref));
    const Span whole = part.Within({part.begin, segment ? segment->end() : part.begin});
    if (whole.end < part.end) unread_.push_back({std::max(whole.end, part.begin), part.end});
    if (whole.length() == 0) continue;
    Stretch& stretch = stretches_.emplace_back(whole);
    PROFD_TRY(Reader(*this, stretch).Observe(*segment, whole, universe_, symbolizer_));
    activities_ += stretch.activities.size();
  }
  return {};
}

Status Evidence::Load(std::vector<Span> spans) {
  // Each reading decodes a whole dictionary, which costs more than a few further seconds.
  constexpr Nanos kBridged = 10 * kSecond;
  std::ranges::sort(spans, {}, &Span::begin);
  for (size_t i = 0; i < spans.size();) {
    Span joined = spans[i];
    while (++i < spans.size() && spans[i].begin <= joined.end + kBridged)
      joined.end = std::max(joined.end, spans[i].end);
    PROFD_TRY(Read(joined));
  }
  for (const Profile::Function& function :
       std::span(names().functions).subspan(ownerships_.size())) {
    ownerships_.push_back(explain::OwnershipOf(function, names().binaries[function.binary]));
    wanted_functions_.push_back(std::ranges::any_of(selection_.functions, [&](const auto& pattern) {
      return MatchesFunction(pattern, function.name);
    }));
  }
  return {};
}

double Evidence::RecordedSeconds(Span span) const {
  Nanos recorded = 1;
  for (const Stretch& stretch : stretches_) recorded += stretch.span.Within(span).length();
  return ToSeconds(recorded);
}

bool Evidence::Selects(const Activity& activity) const {
  const std::vector<WaitReason>& reasons = selection_.reasons;
  if (!activity.actor->selected ||
      (!reasons.empty() && std::ranges::count(reasons, activity.reason) == 0)) {
    return false;
  }
  bool has_function = selection_.functions.empty();
  if (!has_function) {
    names().ForEachFunction(
        activity.stack, [&](uint32_t function) { has_function |= wanted_functions_[function]; });
  }
  return has_function;
}

const ProgramName* Evidence::Find(const ProgramName& program) const {
  const auto found = programs_.find(program);
  return found == programs_.end() ? nullptr : &*found;
}

}  // namespace profd::explain
