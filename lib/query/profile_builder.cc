#include "lib/query/profile_builder.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "lib/base/text.h"
#include "lib/query/filter_advice.h"
#include "lib/recording/event_names.h"
#include "lib/symbols/symbolizer.h"

namespace profd {
namespace {

constexpr uint32_t kUnresolved = UINT32_MAX;
// Processes that share their JIT stacks cost a segment little, and a memo an entry for each frame.
constexpr size_t kMostJitAnswers = 500'000;
constexpr Nanos kShortestSlice = 50 * kMillisecond;

// A hybrid CPU's "cpu_core/cycles/" and "cpu_atom/cycles/" are one event here.
std::string PlainEventName(const EventInfo& event) {
  const auto parts = Split(event.name, '/');
  return Printable(parts.empty() ? event.name : parts.back());
}

std::string TaskName(const std::string& name) {
  return name.empty() ? "[unnamed]" : Printable(name);
}

// A function or a stack in the accumulator. One with JIT code is right only for a time.
struct Named {
  uint32_t index = kUnresolved;
  JitFlaws flaws;
  Nanos from = 0;
  Nanos until = kNever;
};

// Translates one segment's stacks into the accumulator's, each node once.
class StackNamer {
 public:
  StackNamer(const Dictionary& dictionary, Symbolizer& symbolizer, Accumulator& accumulator,
             bool addresses)
      : dictionary_(dictionary),
        symbolizer_(symbolizer),
        accumulator_(accumulator),
        addresses_(addresses),
        binaries_(dictionary.binaries.size(), kUnresolved),
        extents_(dictionary.binaries.size()),
        functions_{std::vector<uint32_t>(2 * dictionary.frames.size(), kUnresolved)},
        nodes_{std::vector<uint32_t>(2 * dictionary.nodes.size(), kUnresolved)},
        has_jit_(dictionary.nodes.size()) {
    for (const StoredBinary& binary : dictionary.binaries) {
      is_jit_.push_back(NameDependsOnProcess(binary));
    }
    for (uint32_t node = 1; node < dictionary.nodes.size(); ++node) {
      has_jit_[node] = has_jit_[dictionary.nodes[node].parent] || is_jit_[BinaryOf(node)];
    }
  }

  Named NodeOf(uint32_t stack, uint32_t process, Nanos time) {
    for (Memo* memo : {&functions_, &nodes_}) {
      if (memo->by_process.size() > kMostJitAnswers) memo->by_process.clear();
    }
    Named named{0};
    for (Level level{stack, false}; level.node != 0; level = CallerOf(level.node)) {
      const Named known = nodes_.Get(NodeSlot(level, process), time);
      if (known.index != kUnresolved) {
        named = known;
        break;
      }
      path_.push_back(level);
    }
    for (; !path_.empty(); path_.pop_back()) {
      const Named function = FunctionOf(path_.back(), process, time);
      named = {accumulator_.InternNode(named.index, function.index), named.flaws |= function.flaws,
               std::max(named.from, function.from), std::min(named.until, function.until)};
      nodes_.Set(NodeSlot(path_.back(), process), named);
    }
    return named;
  }

 private:
  // One address may lie in one function as a sampled address, and in another as a return address.
  struct Level {
    uint32_t node;
    bool return_address;
  };

  // A function has many frames, and is looked up for the first only.
  struct Extent {
    uint64_t begin;
    uint32_t function;
  };

  struct Slot {
    uint32_t index;
    bool return_address;
    bool jit;
    uint32_t process;

    uint32_t shared_key() const { return 2 * index + (return_address ? 1 : 0); }
    uint64_t own_key() const { return uint64_t{process} << 32 | shared_key(); }
  };

  // Answers that hold for all processes, and those for JIT code, which hold for one.
  struct Memo {
    std::vector<uint32_t> shared;
    std::unordered_map<uint64_t, Named> by_process;

    Named Get(Slot slot, Nanos time) const {
      if (!slot.jit) return {shared[slot.shared_key()]};
      const auto found = by_process.find(slot.own_key());
      const bool holds =
          found != by_process.end() && found->second.from <= time && time < found->second.until;
      return holds ? found->second : Named();
    }

    Named Set(Slot slot, Named named) {
      if (slot.jit) return by_process[slot.own_key()] = named;
      return {shared[slot.shared_key()] = named.index};
    }
  };

  uint32_t BinaryOf(uint32_t node) const {
    return dictionary_.frames[dictionary_.nodes[node].frame].binary;
  }

  Level CallerOf(uint32_t node) const {
    const auto in_kernel = [&](uint32_t at) {
      return InKernel(dictionary_.binaries[BinaryOf(at)].file.kind);
    };
    const uint32_t parent = dictionary_.nodes[node].parent;
    return {parent, parent == 0 || in_kernel(parent) || !in_kernel(node)};
  }

  Slot NodeSlot(Level level, uint32_t process) const {
    return {level.node, level.return_address, has_jit_[level.node], process};
  }

  uint32_t InternBinaryOf(const Frame& frame, const StoredProcess& process) {
    const StoredBinary& stored = dictionary_.binaries[frame.binary];
    Profile::Binary binary{Printable(BinaryLabel(stored)), Printable(stored.file.path),
                           ToHex(stored.identity.build_id), InKernel(stored.file.kind)};
    const Placement* placement = process.FindPlacement(frame.module);
    if (placement != nullptr && HasFileOffsets(stored.file.kind)) {
      binary.start = placement->start;
      binary.file_offset = placement->file_offset;
    }
    return accumulator_.InternBinary(std::move(binary));
  }

  Named FunctionOf(Level level, uint32_t process, Nanos time) {
    const uint32_t index = dictionary_.nodes[level.node].frame;
    const Frame& frame = dictionary_.frames[index];
    const Slot slot{index, level.return_address, is_jit_[frame.binary], process};
    if (const Named known = functions_.Get(slot, time); known.index != kUnresolved) return known;

    if (binaries_[frame.binary] == kUnresolved) {
      binaries_[frame.binary] = InternBinaryOf(frame, dictionary_.processes[process]);
    }
    const uint64_t address = frame.offset - (level.return_address && frame.offset > 0 ? 1 : 0);
    std::map<uint64_t, Extent>& extents = extents_[frame.binary];
    const auto known = extents.upper_bound(address);
    if (known != extents.end() && known->second.begin <= address) {
      return functions_.Set(slot, {known->second.function});
    }

    const FrameName name = symbolizer_.Name(dictionary_, frame, dictionary_.processes[process],
                                            level.return_address, time);
    const uint32_t function = accumulator_.InternFunction(
        {Printable(name.text), binaries_[frame.binary], addresses_ ? address : 0});
    if (!addresses_ && name.same_from < name.same_until) {
      extents[name.same_until] = {name.same_from, function};
    }
    return functions_.Set(slot, {function, JitFlaws::Of(name.verdict), name.from, name.until});
  }

  const Dictionary& dictionary_;
  Symbolizer& symbolizer_;
  Accumulator& accumulator_;
  bool addresses_;
  std::vector<uint32_t> binaries_;
  std::vector<std::map<uint64_t, Extent>> extents_;  // By binary and end.
  Memo functions_;
  Memo nodes_;
  std::vector<bool> is_jit_;   // By binary.
  std::vector<bool> has_jit_;  // By node, with its callers.
  std::vector<Level> path_;
};

// Where a window's samples go in the profile's slices.
struct SlicePlan {
  Nanos begin = 0;
  Nanos step = 0;
  size_t first = 0;
};

class SampleAdder final : public SampleVisitor {
 public:
  SampleAdder(const ProfileSpec& spec, SlicePlan plan, Symbolizer& symbolizer,
              Accumulator& accumulator, JitTally& jit)
      : spec_(spec), plan_(plan), symbolizer_(symbolizer), accumulator_(accumulator), jit_(jit) {}

  Status OnSegment(const SegmentHeader& header, const Dictionary& dictionary) override {
    const std::vector<Profile::Event>& kept = accumulator_.profile().events;
    events_.clear();
    for (const EventInfo& event : header.events) {
      const auto found = std::ranges::find(kept, PlainEventName(event), &Profile::Event::name);
      events_.push_back(found == kept.end() ? kUnresolved : found - kept.begin());
    }
    dictionary_ = &dictionary;
    ForgetIndexes();
    return {};
  }

  Status OnSamples(std::span<const Sample> samples) override {
    Profile& profile = accumulator_.profile();
    for (const Sample& sample : samples) {
      const uint32_t event = events_[sample.event];
      if (event == kUnresolved) continue;
      const size_t slice =
          std::min<size_t>(plan_.first + std::max<Nanos>(sample.time - plan_.begin, 0) / plan_.step,
                           profile.slices.size() - 1);
      if (event == 0) profile.slices[slice].weight += sample.period;
      ++profile.samples;

      const StoredThread& thread = dictionary_->threads[sample.thread];
      uint32_t& task = tasks_[sample.thread];
      if (task == kUnresolved) task = accumulator_.InternTask(TaskOf(thread));
      const Named stack = stacks_->NodeOf(sample.stack, thread.process, sample.time);
      jit_.Add(*dictionary_, dictionary_->processes[thread.process], stack.flaws);
      accumulator_.Add({task, stack.index, static_cast<uint16_t>(event),
                        static_cast<uint16_t>(spec_.rows_by_slice ? slice : 0), 1, sample.period});
      if (accumulator_.ShrinkIfFull()) ForgetIndexes();
    }
    return symbolizer_.status();
  }

 private:
  void ForgetIndexes() {
    tasks_.assign(dictionary_->threads.size(), kUnresolved);
    stacks_.emplace(*dictionary_, symbolizer_, accumulator_, spec_.addresses);
  }

  Profile::Task TaskOf(const StoredThread& thread) const {
    const StoredProcess& process = dictionary_->processes[thread.process];
    const std::string cgroup = Printable(dictionary_->cgroups[thread.cgroup].path);
    switch (spec_.tasks) {
      case TaskDetail::kThreadName:
        return {.thread = TaskName(thread.name)};
      case TaskDetail::kProcess:
        return {.pid = process.key.pid, .process = TaskName(process.name), .cgroup = cgroup};
      case TaskDetail::kProcessName:
        return {.process = TaskName(process.name)};
      case TaskDetail::kCgroup:
        return {.cgroup = cgroup};
      case TaskDetail::kThread:
        break;
    }
    return {0, process.key.pid, thread.tid, TaskName(process.name), TaskName(thread.name), cgroup};
  }

  const ProfileSpec& spec_;
  SlicePlan plan_;
  Symbolizer& symbolizer_;
  Accumulator& accumulator_;
  JitTally& jit_;
  const Dictionary* dictionary_ = nullptr;
  std::vector<uint32_t> events_;
  std::vector<uint32_t> tasks_;
  std::optional<StackNamer> stacks_;
};

}  // namespace

ProfileBuilder::ProfileBuilder(ProfileSpec spec, const WindowFacts& facts, Filter filter)
    : spec_(std::move(spec)), filter_(std::move(filter)), accumulator_(spec_.limit) {
  Profile& profile = accumulator_.profile();
  Profile::Host& host = profile.hosts.emplace_back();
  host.name = Printable(facts.host.hostname);
  for (const auto& [key, value] : spec_.labels) host.labels[Printable(key)] = Printable(value);

  for (const EventInfo& event : facts.events) {
    const std::string name = PlainEventName(event);
    const bool known = std::ranges::count(profile.events, name, &Profile::Event::name) > 0;
    if (known || !filter_.Matches(event)) continue;
    // The kernel rounds a clock's period down in just this way.
    const Nanos period = kSecond / std::max<Nanos>(event.frequency, 1);
    profile.events.push_back(
        {name, IsClockEvent(event.type, event.config), static_cast<double>(period)});
    if (!spec_.all_events) break;
  }
}

Status ProfileBuilder::Add(const Window& window, const WindowFacts& facts, Symbolizer& symbolizer) {
  Profile& profile = accumulator_.profile();
  if (profile.events.empty() || std::ranges::none_of(facts.events, [&](const EventInfo& event) {
        return PlainEventName(event) == profile.events.front().name;
      })) {
    return Error{Code::kFailedPrecondition,
                 "the event was not recorded at that time; choose another with --event"};
  }
  const Nanos span = std::max<Nanos>(facts.held_end - facts.held_begin, 1);
  const auto most = static_cast<Nanos>(spec_.most_slices);
  const SlicePlan plan{facts.held_begin,
                       spec_.round_slices ? RoundStep(span, spec_.most_slices)
                                          : std::max((span + most - 1) / most, kShortestSlice),
                       profile.slices.size()};
  const std::vector<Slice> slices = CutIntoSlices(plan.begin, plan.begin + span, plan.step,
                                                  window.wall_offset, facts.holes, facts.vitals);
  profile.slices.insert(profile.slices.end(), slices.begin(), slices.end());
  profile.wall_begin = slices.front().wall_begin;
  profile.wall_end = profile.wall_begin + span;
  SampleAdder adder(spec_, plan, symbolizer, accumulator_, jit_);
  PROFD_TRY(ReadSamples(window, filter_, adder));
  for (Hole hole : WithLostNames(facts, symbolizer.lacking()).holes) {
    hole.begin += window.wall_offset;
    hole.end += window.wall_offset;
    profile.wall_holes.push_back(hole);
  }
  for (std::string& warning : symbolizer.Warnings()) {
    if (std::ranges::count(profile.remarks, warning) == 0) {
      profile.remarks.push_back(std::move(warning));
    }
  }
  return {};
}

Profile ProfileBuilder::Finish() {
  Profile profile = std::move(accumulator_.profile());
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

Status RemarkOnEmptiness(Profile& profile, const Window& window, const Filter& filter) {
  if (profile.samples > 0) return {};
  PROFD_ASSIGN(profile.remarks, ExplainEmptyFilter(window, filter));
  return {};
}

Result<Profile> BuildProfile(const ProfileSpec& spec, const Window& window,
                             const WindowFacts& facts, const Filter& filter,
                             Symbolizer& symbolizer) {
  ProfileBuilder builder(spec, facts, filter);
  PROFD_TRY(builder.Add(window, facts, symbolizer));
  Profile profile = builder.Finish();
  PROFD_TRY(RemarkOnEmptiness(profile, window, filter));
  return profile;
}

std::vector<std::string> ProfileWarnings(const Profile& profile, const ProfileSpec& spec,
                                         const Filter& filter) {
  std::vector<std::string> warnings = profile.remarks;
  if (auto warning = ResamplingWarning(profile)) warnings.push_back(*std::move(warning));
  if (filter.events.size() > 1 && !spec.all_events) {
    warnings.push_back("this output holds one event, so it has only " + profile.events[0].name +
                       "; ask for each with its own --event");
  }
  return warnings;
}

}  // namespace profd
