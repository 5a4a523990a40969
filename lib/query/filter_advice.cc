#include "lib/query/filter_advice.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "lib/base/text.h"
#include "lib/base/typed_text.h"

namespace profd {
namespace {

constexpr size_t kMostNames = 20'000;
constexpr size_t kNamesShown = 3;
constexpr size_t kValuesExplained = 3;
constexpr size_t kLongestCompared = 256;
constexpr size_t kShortContainerId = 12;

// Printable names, each with its number of samples.
using Names = std::map<std::string, uint64_t>;

void Count(Names& names, std::string_view name, uint64_t samples) {
  std::string text = Printable(name);
  if (!text.empty() && (names.size() < kMostNames || names.contains(text))) {
    names[std::move(text)] += samples;
  }
}

std::vector<std::string> ByWeight(const Names& names) {
  std::vector<std::string> sorted;
  for (const auto& [name, samples] : names) sorted.push_back(name);
  std::ranges::stable_sort(sorted, std::greater(),
                           [&](const std::string& name) { return names.at(name); });
  return sorted;
}

// Those that contain what was typed come first, and then those that are fewest mistakes away.
std::vector<std::string> Nearest(const std::string& typed, const Names& names) {
  std::vector<std::string> rest = ByWeight(names);
  std::vector<std::string> nearest;
  const std::string normal = NormalizeTyped(typed);
  for (const std::string& name : rest) {
    if (nearest.size() < kNamesShown && NormalizeTyped(name).find(normal) != std::string::npos) {
      nearest.push_back(name);
    }
  }
  std::erase_if(rest, [&](const std::string& name) {
    return name.size() > kLongestCompared || std::ranges::count(nearest, name) > 0;
  });
  while (nearest.size() < kNamesShown && !rest.empty()) {
    std::erase(rest, nearest.emplace_back(NearestName(typed, rest)));
  }
  return nearest;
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
        comms_{{.comms = filter.comms}},
        cgroups_{{.cgroups = filter.cgroups}},
        units_{{.units = filter.units}},
        containers_{{.containers = filter.containers}} {}

  Status OnSegment(const SegmentHeader& /*header*/, const Dictionary& dictionary) override {
    dictionary_ = &dictionary;
    return {};
  }

  Status OnSamples(std::span<const Sample> samples) override {
    std::map<uint32_t, uint64_t> threads;
    for (const Sample& sample : samples) ++threads[sample.thread];
    for (const auto& [thread, count] : threads) Add(dictionary_->threads[thread], count);
    return {};
  }

  bool empty() const { return process_names_.empty(); }

  std::vector<std::string> Advice() const {
    std::vector<std::string> advice;
    if (pids_.IsToBlame()) AdviseOnPids(advice);
    const auto advise = [&](const LoneOption& option, std::string_view flag,
                            const std::vector<std::string>& values, const Names& held) {
      if (!option.IsToBlame()) return;
      for (const auto& value : std::span(values).first(std::min(values.size(), kValuesExplained))) {
        const std::vector<std::string> nearest = Nearest(Printable(value), held);
        std::string text = fmt::format("{} \"{}\" matches no sample; ", flag, Printable(value));
        if (flag == "--comm" && value.find(',') != std::string::npos) {
          text += "a comma is part of the name, so repeat --comm for each name; ";
        }
        advice.push_back(text + (nearest.empty() ? "the window has none"
                                                 : fmt::format("the nearest in the window: {}",
                                                               fmt::join(nearest, ", "))));
      }
    };
    advise(comms_, "--comm", comms_.filter.comms, comm_names_);
    advise(cgroups_, "--cgroup", cgroups_.filter.cgroups, cgroup_names_);
    advise(units_, "--unit", units_.filter.units, unit_names_);
    advise(containers_, "--container", containers_.filter.containers, container_names_);
    return advice;
  }

 private:
  void Add(const StoredThread& thread, uint64_t samples) {
    const StoredProcess& process = dictionary_->processes[thread.process];
    for (LoneOption* option : {&pids_, &comms_, &cgroups_, &units_, &containers_}) {
      option->matches = option->matches || option->filter.Matches(thread, *dictionary_);
    }
    const std::string label = fmt::format("{} ({})", process.key.pid, process.name);
    Count(process_names_, label, samples);
    if (std::ranges::count(pids_.filter.pids, thread.tid) > 0) {
      threads_asked_for_[thread.tid] =
          fmt::format("--pid {} is a thread of process {}; give --pid {}", thread.tid,
                      Printable(label), process.key.pid);
    }
    Count(comm_names_, process.name, samples);
    if (thread.name != process.name) Count(comm_names_, thread.name, samples);
    const std::string& path = dictionary_->cgroups[thread.cgroup].path;
    Count(cgroup_names_, path, samples);
    for (const std::string_view part : Split(path, '/')) {
      if (part.ends_with(".service") || part.ends_with(".scope") || part.ends_with(".slice")) {
        Count(unit_names_, part, samples);
      }
      Count(container_names_, ContainerIdIn(part).substr(0, kShortContainerId), samples);
    }
  }

  void AdviseOnPids(std::vector<std::string>& advice) const {
    for (const auto& [tid, hint] : threads_asked_for_) {
      if (advice.size() < kValuesExplained) advice.push_back(hint);
    }
    if (!advice.empty()) return;
    std::vector<std::string> busiest = ByWeight(process_names_);
    busiest.resize(std::min(busiest.size(), kNamesShown));
    const std::span<const int32_t> pids = pids_.filter.pids;
    advice.push_back(fmt::format(
        "--pid {}{} matches no sample: it used no CPU, or is not a process ID of the host; the "
        "busiest in the window: {}",
        fmt::join(pids.first(std::min(pids.size(), kValuesExplained)), ","),
        pids.size() > kValuesExplained ? ",..." : "", fmt::join(busiest, ", ")));
  }

  const Dictionary* dictionary_ = nullptr;
  LoneOption pids_;
  LoneOption comms_;
  LoneOption cgroups_;
  LoneOption units_;
  LoneOption containers_;
  std::map<int32_t, std::string> threads_asked_for_;
  Names process_names_;
  Names comm_names_;
  Names cgroup_names_;
  Names unit_names_;
  Names container_names_;
};

}  // namespace

Result<std::vector<std::string>> ExplainEmptyFilter(const Window& window, const Filter& filter) {
  if (FilterArguments(filter).empty()) return std::vector<std::string>();
  Census census(filter);
  PROFD_TRY(ReadSamples(window, {}, census));
  if (census.empty()) {
    return std::vector<std::string>{"the filter matches no sample: the CPUs were idle"};
  }
  std::vector<std::string> advice = census.Advice();
  if (advice.empty()) {
    advice.emplace_back(
        "the filter matches no sample; a sample must match a value of every option that is given");
  }
  return advice;
}

}  // namespace profd
