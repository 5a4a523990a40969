#include "lib/query/profile_builder.h"

#include <fmt/format.h>
#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>

#include "lib/base/text.h"
#include "lib/query/stack_namer.h"
#include "lib/query/task_names.h"
#include "lib/recording/event_names.h"
#include "lib/symbols/function_filter.h"
#include "lib/symbols/symbolizer.h"

namespace profd {
namespace {

constexpr Nanos kShortestSlice = 50 * kMillisecond;
constexpr size_t kMostOpenWaits = 100'000;

std::string ParentName(const StoredProcess& process) {
  if (!process.details.parent_name.empty()) return Printable(process.details.parent_name);
  // The kernel itself starts the idle task, init and kthreadd.
  constexpr int32_t kLastWithoutParent = 2;
  return std::string(process.key.pid <= kLastWithoutParent ? "[none]" : kUnknownName);
}

// Adds those that pass the filter and are new to the profile, or only the first.
void AddEvents(const std::vector<EventInfo>& events, const ProfileSpec& spec, const Filter& filter,
               Profile& profile) {
  for (const EventInfo& event : events) {
    if (!filter.Matches(event)) continue;
    const std::string name = PlainEventName(event);
    // The kernel rounds a clock's period down in just this way.
    const Nanos period = kSecond / std::max<Nanos>(event.frequency, 1);
    const Profile::Event added{name, IsClockEvent(event.type, event.config),
                               static_cast<double>(period)};
    const auto known = std::ranges::find(profile.events, name, &Profile::Event::name);
    if (known != profile.events.end()) {
      *known = added;
    } else if (spec.all_events || profile.events.empty()) {
      profile.events.push_back(added);
    }
  }
}

// Where a window's samples go in the profile's slices.
struct SlicePlan {
  Nanos begin = 0;
  Nanos step = 0;
  size_t first = 0;
};

class SampleAdder final : public SampleVisitor {
 public:
  SampleAdder(const ProfileSpec& spec, const Filter& filter, SlicePlan plan, Symbolizer& symbolizer,
              Accumulator& accumulator, JitTally& jit, ExecTally& execs,
              boost::unordered_flat_set<int32_t>& idle_threads)
      : spec_(spec),
        filter_(filter),
        plan_(plan),
        symbolizer_(symbolizer),
        accumulator_(accumulator),
        jit_(jit),
        execs_(execs),
        idle_threads_(idle_threads) {}

  Status OnSegment(const SegmentHeader& header, const Dictionary& dictionary) override {
    AddEvents(header.events, spec_, filter_, accumulator_.profile());
    const std::vector<Profile::Event>& kept = accumulator_.profile().events;
    events_.clear();
    for (const EventInfo& event : header.events) {
      const auto found = std::ranges::find(kept, PlainEventName(event), &Profile::Event::name);
      events_.push_back(found == kept.end() ? kUnresolved : found - kept.begin());
    }
    // Under kEverything, waits have the number after the last event's. They count for the first.
    events_.push_back(kept.empty() ? kUnresolved : 0);
    dictionary_ = &dictionary;
    ForgetIndexes();
    return {};
  }

  Status OnSamples(std::span<const Sample> samples) override {
    Profile& profile = accumulator_.profile();
    for (const Sample& sample : samples) {
      const uint32_t event = events_[sample.event];
      if (event == kUnresolved) continue;
      const StoredThread& thread = dictionary_->threads[sample.thread];
      if (sample.idle && spec_.skip_idle) {
        profile.idle_weight += sample.period;
        idle_threads_.insert(thread.tid);
        continue;
      }
      profile.samples += sample.count;
      const Named stack = stacks_->NodeOf(sample.stack, thread.process, sample.time);
      jit_.Add(*dictionary_, dictionary_->processes[thread.process], stack.flaws);
      Add(sample, {.task = TaskIndexOf(sample),
                   .node = stack.index,
                   .event = static_cast<uint16_t>(event),
                   .samples = sample.count,
                   .weight = sample.period});
      if (accumulator_.full() || open_waits_.size() > kMostOpenWaits) {
        EndOpenWaits();
        if (accumulator_.ShrinkIfFull()) ForgetIndexes();
      }
    }
    return symbolizer_.status();
  }

  void OnExecs(const ExecCount& execs) override { execs_.Add(execs, *dictionary_); }

  // Call it after the last sample too.
  void EndOpenWaits() {
    for (const auto& [unused, wait] : std::exchange(open_waits_, {})) AddRows(wait, true);
  }

 private:
  struct Stretch {
    Nanos begin = 0;  // From that of the plan.
    Profile::Row row;
  };

  void Add(const Sample& sample, const Profile::Row& row) {
    const Stretch stretch{sample.time - sample.lead - plan_.begin, row};
    const bool waits = sample.reason != WaitReason::kRunning;
    if (!waits || !spec_.long_rows) return AddRows(stretch, waits);
    const auto [entry, added] = open_waits_.try_emplace({row.task, row.node}, stretch);
    if (added) return;
    Stretch& open = entry->second;
    if (open.begin + static_cast<Nanos>(open.row.weight) != stretch.begin) {
      return AddRows(std::exchange(open, stretch), true);
    }
    open.row.samples += row.samples;
    open.row.weight += row.weight;
  }

  // A wait is spread over the slices that it lasted for.
  void AddRows(const Stretch& stretch, bool waits) {
    std::vector<Slice>& slices = accumulator_.profile().slices;
    const auto step = static_cast<uint64_t>(plan_.step);
    Profile::Row left = stretch.row;
    for (uint64_t time = std::max<Nanos>(stretch.begin, 0);;) {
      const size_t slice = std::min<size_t>(plan_.first + time / step, slices.size() - 1);
      const size_t later_slices = slices.size() - 1 - slice;
      Profile::Row row = left;
      if (waits && later_slices > 0) {
        row.weight = std::min(left.weight, step - time % step);
        if (spec_.long_rows && row.weight == step) {
          row.extent = std::min<uint64_t>(left.weight / step, later_slices);
          row.weight *= row.extent;
        }
      }
      if (row.weight < left.weight) {
        const double share = static_cast<double>(row.weight) / static_cast<double>(left.weight);
        row.samples = std::llround(static_cast<double>(left.samples) * share);
      }
      if (row.event == 0) slices[slice].weight += row.weight;
      if (spec_.rows_by_slice) row.slice = slice;
      accumulator_.Add(row);
      time += row.weight;
      left.samples -= row.samples;
      if ((left.weight -= row.weight) == 0) return;
    }
  }

  uint32_t TaskIndexOf(const Sample& sample) {
    const StoredThread& thread = dictionary_->threads[sample.thread];
    if (!filter_.MeasuresThreadTime()) {
      uint32_t& task = tasks_[sample.thread];
      if (task == kUnresolved) task = accumulator_.InternTask(TaskOf(thread));
      return task;
    }
    const uint32_t holder = spec_.holders && sample.has_holder
                                ? dictionary_->waits.spans[sample.span].holder
                                : kNoHolder;
    const bool idle = spec_.long_rows && sample.idle;
    const auto [entry, added] =
        timed_tasks_.try_emplace({sample.thread, holder, sample.reason, idle});
    if (!added) return entry->second;
    Profile::Task task = TaskOf(thread);
    task.reason = NameOf(sample.reason);
    task.idle = idle;
    if (holder != kNoHolder) {
      const StoredThread& other = dictionary_->threads[holder];
      task.holder = fmt::format("{} ({})", other.tid, TaskName(other.name));
    }
    return entry->second = accumulator_.InternTask(std::move(task));
  }

  void ForgetIndexes() {
    timed_tasks_.clear();
    tasks_.assign(dictionary_->threads.size(), kUnresolved);
    const bool all_lines = spec_.addresses || spec_.lines;
    stacks_.emplace(
        *dictionary_, symbolizer_, accumulator_,
        FrameDetail{spec_.addresses, all_lines || spec_.own_lines, all_lines || filter_.inlined});
  }

  Profile::Task TaskOf(const StoredThread& thread) const {
    const StoredProcess& process = dictionary_->processes[thread.process];
    const StoredCgroup& cgroup = dictionary_->cgroups[thread.cgroup];
    Profile::Task task{.process = TaskName(process.name),
                       .script = Printable(process.details.script),
                       .user = UserName(process.details)};
    switch (spec_.tasks) {
      case TaskDetail::kThreadName:
        return {.thread = TaskName(thread.name)};
      case TaskDetail::kCgroup:
        return {.cgroup = Printable(cgroup.path)};
      case TaskDetail::kParent:
        return {.pid = process.parent_pid,
                .process = ParentName(process),
                .script = Printable(process.details.parent_script),
                .child = task.process};
      case TaskDetail::kThread:
        task.tid = thread.tid;
        task.thread = TaskName(thread.name);
        [[fallthrough]];
      case TaskDetail::kProcess:
        task.pid = process.key.pid;
        task.cgroup = Printable(cgroup.path);
        [[fallthrough]];
      case TaskDetail::kContainer:
        task.container = cgroup.container;
        break;
      case TaskDetail::kProgram:
        break;
    }
    return task;
  }

  const ProfileSpec& spec_;
  const Filter& filter_;
  SlicePlan plan_;
  Symbolizer& symbolizer_;
  Accumulator& accumulator_;
  JitTally& jit_;
  ExecTally& execs_;
  boost::unordered_flat_set<int32_t>& idle_threads_;
  const Dictionary* dictionary_ = nullptr;
  std::vector<uint32_t> events_;
  std::vector<uint32_t> tasks_;
  // By thread, holder, reason and idleness.
  boost::unordered_flat_map<std::tuple<uint32_t, uint32_t, WaitReason, bool>, uint32_t>
      timed_tasks_;
  // By task and node: the waits that the next pass may find again.
  boost::unordered_flat_map<std::pair<uint32_t, uint32_t>, Stretch> open_waits_;
  std::optional<StackNamer> stacks_;
};

}  // namespace

std::string PlainEventName(const EventInfo& event) {
  const auto parts = Split(event.name, '/');
  return Printable(parts.empty() ? event.name : parts.back());
}

ProfileBuilder::ProfileBuilder(ProfileSpec spec)
    : spec_(std::move(spec)), accumulator_(spec_.limit) {
  Profile::Host& host = accumulator_.profile().hosts.emplace_back();
  for (const auto& [key, value] : spec_.labels) host.labels[Printable(key)] = Printable(value);
}

Status ProfileBuilder::ChooseEvents(const WindowFacts& facts, const Filter& filter) {
  PROFD_TRY(CheckFilter(filter, facts.host, facts.events));
  AddEvents(facts.events, spec_, filter, accumulator_.profile());
  return {};
}

Result<WindowFacts> ProfileBuilder::Add(const Window& window, const Filter& filter,
                                        Symbolizer& symbolizer) {
  Profile& profile = accumulator_.profile();
  const bool events_chosen = !profile.events.empty();
  const Nanos begin = shared_span_ ? shared_span_->first - window.wall_offset : window.held_begin();
  const Nanos end = shared_span_ ? shared_span_->second - window.wall_offset : window.held_end();
  const Nanos span = std::max<Nanos>(end - begin, 1);
  const auto most = static_cast<Nanos>(spec_.most_slices);
  const SlicePlan plan{begin,
                       spec_.round_slices ? RoundStep(span, spec_.most_slices)
                                          : std::max((span + most - 1) / most, kShortestSlice),
                       shared_span_ ? 0 : profile.slices.size()};
  profile.slices.resize(plan.first + (span + plan.step - 1) / plan.step);
  const bool asks_for_lines = spec_.lines || filter.inlined;
  if (asks_for_lines || spec_.addresses) PROFD_TRY(symbolizer.LoadLines(window, filter));
  SampleAdder adder(spec_, filter, plan, symbolizer, accumulator_, jit_, execs_, idle_threads_);
  FunctionFilter filtered(filter, symbolizer, adder);
  PROFD_ASSIGN(const WindowFacts facts, ReadFactsAndSamples(window, filter, filtered));
  adder.EndOpenWaits();
  accumulator_.ShrinkIfFull();
  if (!events_chosen) PROFD_TRY(CheckFilter(filter, facts.host, facts.events));
  if (std::ranges::none_of(facts.events, [&](const EventInfo& event) {
        return filter.Matches(event) && PlainEventName(event) == profile.events.front().name;
      })) {
    return Error{Code::kFailedPrecondition,
                 "the event was not recorded at that time; choose another with --event"};
  }

  // The holes are known only now.
  std::vector<Hole> gaps = facts.holes;
  // Running time is still known without waits.
  const bool understates_waits =
      filter.measure == Measure::kWall &&
      std::erase_if(gaps, [](const Hole& hole) { return hole.cause == HoleCause::kNoWaits; }) > 0;
  gaps.insert(gaps.begin(), {HoleCause::kNotRecording, begin, window.held_begin()});
  if (shared_span_) gaps.push_back({HoleCause::kNotRecording, window.held_end(), end});
  auto filled = profile.slices.begin() + static_cast<ptrdiff_t>(plan.first);
  for (Slice slice : CutIntoSlices(plan.begin, plan.begin + span, plan.step, window.wall_offset,
                                   gaps, facts.vitals)) {
    slice.weight = filled->weight;
    if (slice.recorded < filled->recorded) slice.vitals = filled->vitals;
    slice.recorded += filled->recorded;
    *filled++ = slice;
  }
  profile.hosts.front().name = Printable(facts.host.hostname);
  profile.wall_begin = plan.begin + window.wall_offset;
  profile.wall_end = profile.wall_begin + span;
  for (Hole hole : WithLostNames(facts, symbolizer.lacking()).holes) {
    hole.begin += window.wall_offset;
    hole.end += window.wall_offset;
    profile.wall_holes.push_back(hole);
  }
  std::vector<std::string> warnings = symbolizer.Warnings();
  warnings.insert(warnings.begin(), facts.remarks.begin(), facts.remarks.end());
  std::ranges::move(symbolizer.lines().Warnings(asks_for_lines), std::back_inserter(warnings));
  if (understates_waits) warnings.emplace_back(kUnderstatedWaits);
  for (std::string& warning : warnings) {
    if (std::ranges::count(profile.remarks, warning) == 0) {
      profile.remarks.push_back(std::move(warning));
    }
  }
  return facts;
}

Profile ProfileBuilder::Finish() {
  Profile profile = std::move(accumulator_.profile());
  profile.execs = execs_.Finish();
  profile.idle_threads = idle_threads_.size();
  std::ranges::move(jit_.Warnings(), std::back_inserter(profile.remarks));
  // The kernel keeps adjusting the period of other events, so a sample's weight is the mean.
  for (size_t event = 0; event < profile.events.size(); ++event) {
    if (profile.events[event].clock) continue;
    double weight = 0;
    double samples = 0;
    for (const Profile::Row& row : profile.rows) {
      if (row.event != event) continue;
      weight += static_cast<double>(row.weight);
      samples += static_cast<double>(row.samples);
    }
    profile.events[event].sample_weight = weight > samples ? weight / samples : 1;
  }
  return profile;
}

Result<WindowProfile> BuildProfile(const ProfileSpec& spec, const Window& window,
                                   const Filter& filter, Symbolizer& symbolizer) {
  ProfileBuilder builder(spec);
  PROFD_ASSIGN(WindowFacts facts, builder.Add(window, filter, symbolizer));
  return WindowProfile{builder.Finish(), std::move(facts)};
}

std::vector<std::string> ProfileWarnings(const Profile& profile, const ProfileSpec& spec,
                                         const Filter& filter) {
  std::vector<std::string> warnings = profile.remarks;
  if (auto warning = ResamplingWarning(profile)) warnings.push_back(*std::move(warning));
  if (filter.events.size() > 1 && !spec.all_events && !filter.MeasuresThreadTime()) {
    warnings.push_back("this output holds one event, so it has only " + profile.events[0].name +
                       "; ask for each with its own --event");
  }
  return warnings;
}

}  // namespace profd
