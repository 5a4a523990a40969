#include "lib/query/filter_advice.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "lib/base/text.h"
#include "lib/query/nearest_names.h"
#include "lib/query/profile_builder.h"
#include "lib/query/task_names.h"
#include "lib/recording/name_pattern.h"
#include "lib/symbols/function_filter.h"

namespace profd {
namespace {

constexpr size_t kValuesExplained = 3;

template <typename T>
std::span<const T> FirstFew(const std::vector<T>& values) {
  return std::span(values).first(std::min(values.size(), kValuesExplained));
}

// With waits, every thread is in the recording, whether or not it ran.
std::string UnmatchedIds(std::string_view flag, const std::vector<int32_t>& ids,
                         std::string_view kind, bool has_waits, const NameCounts& held) {
  return fmt::format(
      "{} {}{} matches no sample: {}; {}", flag, fmt::join(FirstFew(ids), ","),
      ids.size() > kValuesExplained ? ",..." : "",
      has_waits
          ? fmt::format("the window has no such {} (IDs are the host's, and neither sleeping "
                        "kernel threads nor CPUs outside sampling.cpus are recorded)",
                        kind)
          : fmt::format("it used no CPU in sampling.cpus, or is not a {} ID of the host", kind),
      held.DescribeBusiest());
}

// One option of the filter, by itself.
struct LoneOption {
  Filter filter;
  bool matches = false;

  bool IsToBlame() const { return !matches && !FilterArguments(filter).empty(); }
};

// What the window's samples belong to.
class Census final : public SampleVisitor {
 public:
  explicit Census(const Filter& filter)
      : pids_{{.pids = filter.pids}},
        tids_{{.tids = filter.tids}},
        comms_{{.comms = filter.comms}},
        users_{{.users = filter.users}},
        cgroups_{{.cgroups = filter.cgroups}},
        units_{{.units = filter.units}},
        containers_{{.containers = filter.containers}},
        pods_{{.pods = filter.pods}} {}

  Status OnSegment(const SegmentHeader& /*header*/, const Dictionary& dictionary) override {
    dictionary_ = &dictionary;
    return {};
  }

  Status OnSamples(std::span<const Sample> samples) override {
    std::map<uint32_t, uint64_t> threads;
    for (const Sample& sample : samples) {
      has_waits_ |= sample.reason != WaitReason::kRunning;
      // Those that only waited are named last among the busiest.
      threads[sample.thread] += sample.reason == WaitReason::kRunning ? 1 : 0;
    }
    for (const auto& [thread, count] : threads) Add(dictionary_->threads[thread], count);
    return {};
  }

  bool empty() const { return process_names_.empty(); }

  std::vector<std::string> Advice() const {
    std::vector<std::string> advice;
    if (pids_.IsToBlame()) AdviseOnPids(advice);
    if (tids_.IsToBlame()) {
      advice.push_back(
          UnmatchedIds("--tid", tids_.filter.tids, "thread", has_waits_, thread_names_));
    }
    const auto advise = [&](const LoneOption& option, std::string_view flag,
                            const std::vector<std::string>& values, const NameCounts& held) {
      if (!option.IsToBlame()) return;
      for (const std::string& value : FirstFew(values)) {
        advice.push_back(fmt::format("{} \"{}\" matches no sample; {}{}", flag, Printable(value),
                                     flag == "--comm"        ? HintOnComm(value)
                                     : flag == "--container" ? HintOnContainer(value)
                                                             : "",
                                     held.DescribeNearest(value)));
      }
    };
    advise(comms_, "--comm", comms_.filter.comms, comm_names_);
    advise(users_, "--user", users_.filter.users, user_names_);
    advise(cgroups_, "--cgroup", cgroups_.filter.cgroups, cgroup_names_);
    advise(units_, "--unit", units_.filter.units, unit_names_);
    advise(containers_, "--container", containers_.filter.containers, container_names_);
    advise(pods_, "--pod", pods_.filter.pods, pod_names_);
    return advice;
  }

 private:
  void Add(const StoredThread& thread, uint64_t samples) {
    const StoredProcess& process = dictionary_->processes[thread.process];
    for (LoneOption* option :
         {&pids_, &tids_, &comms_, &users_, &cgroups_, &units_, &containers_, &pods_}) {
      option->matches = option->matches || option->filter.Matches(thread, *dictionary_);
    }
    const std::string label = fmt::format("{} ({})", process.key.pid, process.name);
    process_names_.Add(label, samples);
    if (std::ranges::count(pids_.filter.pids, thread.tid) > 0) {
      threads_asked_for_[thread.tid] =
          fmt::format("--pid {} is a thread of process {}; give --pid {} or --tid {}", thread.tid,
                      Printable(label), process.key.pid, thread.tid);
    }
    thread_names_.Add(fmt::format("{} ({})", thread.tid, thread.name), samples);
    const ProcessDetails& details = process.details;
    user_names_.Add(UserName(details), samples);
    for (const std::string& comm : FirstFew(comms_.filter.comms)) {
      if (details.script.empty() || !MatchesPattern(comm, details.script)) continue;
      scripts_asked_for_[comm] = fmt::format("it is the script of process {}, so give --pid {}; ",
                                             Printable(label), process.key.pid);
    }
    comm_names_.Add(process.name, samples);
    if (thread.name != process.name) comm_names_.Add(thread.name, samples);
    const std::string& path = dictionary_->cgroups[thread.cgroup].path;
    cgroup_names_.Add(path, samples);
    for (const std::string_view part : Split(path, '/')) {
      if (part.ends_with(".service") || part.ends_with(".scope") || part.ends_with(".slice")) {
        unit_names_.Add(part, samples);
      }
      container_names_.Add(ContainerIdIn(part).substr(0, kShortContainerId), samples);
    }
    AddNames(dictionary_->cgroups[thread.cgroup].container, samples);
  }

  void AddNames(const Container& container, uint64_t samples) {
    container_names_.Add(container.name, samples);
    pod_names_.Add(container.Pod(), samples);
    for (const std::string& wanted : FirstFew(containers_.filter.containers)) {
      if (container.id.starts_with(wanted)) {
        container_hints_[wanted] =
            fmt::format("give at least {} digits of an ID; ", kShortestIdPrefix);
      } else if (wanted == container.pod_name || wanted == container.Pod()) {
        container_hints_[wanted] = fmt::format("it is a pod, so give --pod {}; ", container.Pod());
      } else if (!container.id.empty() && !container.named()) {
        container_hints_.try_emplace(wanted, "some containers are known only by their IDs; ");
      }
    }
  }

  void AdviseOnPids(std::vector<std::string>& advice) const {
    for (const auto& [tid, hint] : threads_asked_for_) {
      if (advice.size() < kValuesExplained) advice.push_back(hint);
    }
    if (!advice.empty()) return;
    advice.push_back(
        UnmatchedIds("--pid", pids_.filter.pids, "process", has_waits_, process_names_));
  }

  std::string HintOnComm(const std::string& comm) const {
    if (scripts_asked_for_.contains(comm)) return scripts_asked_for_.at(comm);
    if (comm.find(',') == std::string::npos) return "";
    return "a comma is part of the name, so repeat --comm for each name; ";
  }

  std::string HintOnContainer(const std::string& wanted) const {
    return container_hints_.contains(wanted) ? container_hints_.at(wanted) : "";
  }

  const Dictionary* dictionary_ = nullptr;
  bool has_waits_ = false;
  LoneOption pids_;
  LoneOption tids_;
  LoneOption comms_;
  LoneOption users_;
  LoneOption cgroups_;
  LoneOption units_;
  LoneOption containers_;
  LoneOption pods_;
  std::map<int32_t, std::string> threads_asked_for_;
  std::map<std::string, std::string> scripts_asked_for_;
  std::map<std::string, std::string> container_hints_;
  NameCounts process_names_;
  NameCounts thread_names_;
  NameCounts comm_names_;
  NameCounts user_names_;
  NameCounts cgroup_names_;
  NameCounts unit_names_;
  NameCounts container_names_;
  NameCounts pod_names_;
};

// The ways in which the threads that pass a filter spent their time.
class StateCensus final : public SampleVisitor {
 public:
  Status OnSegment(const SegmentHeader& /*header*/, const Dictionary& /*dictionary*/) override {
    return {};
  }
  Status OnSamples(std::span<const Sample> samples) override {
    for (const Sample& sample : samples) states.insert(NameOf(sample.reason));
    return {};
  }

  std::set<std::string_view> states;
};

// Empty unless something passes in another state than the one that was asked for.
Result<std::string> AdviseOnStates(const Window& window, const Filter& filter, const Filter& kept,
                                   Symbolizer& symbolizer) {
  Filter any = filter.Measuring(Measure::kEverything);
  any.reasons = kept.reasons;
  any.events = kept.events;
  any.cpus = kept.cpus;
  StateCensus census;
  FunctionFilter filtered(any, symbolizer, census);
  PROFD_TRY(ReadSamples(window, any, filtered));
  const bool ran = census.states.erase(NameOf(WaitReason::kRunning)) > 0;
  const std::string reasons = fmt::format("{}", fmt::join(census.states, ", "));
  if (filter.measure == Measure::kCpu) {
    if (ran || reasons.empty()) return "";
    return fmt::format(
        "what the filter selects existed, but was never sampled on a CPU; it waited "
        "({}), which --waits and `profctl threads` show",
        reasons);
  }
  if (!reasons.empty() && !filter.reasons.empty()) {
    return "--reason matches no wait; the rest of the filter has " + reasons;
  }
  return ran ? "what the filter selects was only seen running" : "";
}

// For --function and --no-kernel, by the stacks of the samples that pass the other options.
Result<std::vector<std::string>> AdviseOnStacks(const Window& window, const Filter& filter,
                                                const Filter& kept, Symbolizer& symbolizer) {
  std::vector<std::string> advice;
  if (filter.functions.empty() && !filter.no_kernel) return advice;
  Filter others = filter;
  others.functions = kept.functions;
  others.no_kernel = kept.no_kernel;
  ProfileBuilder builder({.tasks = TaskDetail::kCgroup});
  PROFD_TRY(builder.Add(window, others, symbolizer));
  const Profile profile = builder.Finish();
  if (profile.samples == 0) return advice;
  if (filter.functions.empty()) {
    advice.emplace_back("--no-kernel leaves no sample, since all their frames are the kernel's");
  }
  const NameCounts names = CountFunctions(profile);
  for (const std::string& pattern : FirstFew(filter.functions)) {
    const auto found = std::ranges::find_if(profile.functions, [&](const auto& function) {
      return MatchesFunction(pattern, function.name);
    });
    const bool taken_off = found != profile.functions.end();
    if (taken_off && !(filter.no_kernel && profile.binaries[found->binary].kernel)) continue;
    advice.push_back(fmt::format("--function \"{}\" matches no sample; {}", Printable(pattern),
                                 taken_off ? "it is the kernel's, so leave out --no-kernel"
                                           : names.DescribeNearest(pattern)));
  }
  return advice;
}

Result<std::vector<std::string>> Advise(const Window& window, const Filter& filter,
                                        const Filter& kept, Symbolizer& symbolizer) {
  PROFD_ASSIGN(std::string other_state, AdviseOnStates(window, filter, kept, symbolizer));
  if (!other_state.empty()) return std::vector{std::move(other_state)};
  Census census(filter);
  const Filter all = kept.Measuring(Measure::kEverything);
  FunctionFilter filtered(all, symbolizer, census);
  PROFD_TRY(ReadSamples(window, all, filtered));
  if (census.empty()) {
    return std::vector<std::string>{"the filter matches no sample, since the window has none"};
  }
  std::vector<std::string> advice = census.Advice();
  if (advice.empty()) {
    PROFD_ASSIGN(advice, AdviseOnStacks(window, filter, kept, symbolizer));
  }
  if (advice.empty()) {
    advice.emplace_back(
        "the filter matches no sample; a sample must match a value of every option that is given");
  }
  return advice;
}

}  // namespace

Result<std::vector<std::string>> ExplainEmptyFilter(const Window& window, const Filter& filter,
                                                    const Filter& kept, Symbolizer& symbolizer) {
  if (FilterArguments(filter).empty()) return std::vector<std::string>();
  PROFD_ASSIGN(std::vector<std::string> advice, Advise(window, filter, kept, symbolizer));
  if (const std::string words = DescribeFilter(kept); !words.empty()) {
    advice.push_back(
        fmt::format("this recording was kept with {}, so no other samples were searched", words));
  }
  return advice;
}

}  // namespace profd
