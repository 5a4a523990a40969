#include "lib/query/diff.h"

#include <algorithm>
#include <array>
#include <map>
#include <string_view>

#include "lib/query/message_lists.h"
#include "lib/query/messages.h"
#include "lib/query/noise.h"
#include "lib/query/stack_order.h"

namespace profd {
namespace {

// Of the suspects that explain a change about as well as the best, the innermost is named.
constexpr double kAboutAsWell = 0.85;
// A change is too small to matter if it is below both of these.
constexpr double kLeastShareOfTotal = 0.01;
constexpr double kLeastCores = 0.05;
// A callee is named only if it has this share of the change.
constexpr double kLeastCalleeShare = 0.1;
// With fewer samples nothing can pass the test, so it does not count as a test.
constexpr uint64_t kFewestSamples = 8;
constexpr size_t kMostSuspectsAProcess = 200;
constexpr size_t kLongestCallPath = 32;
// Windows that are no further apart count as adjacent.
constexpr Nanos kAdjacent = 10 * kMillisecond;

enum Side : uint8_t { kBaseline, kWindow };

// Time moves from one kind of wait to another within a process, so each reason is compared apart.
struct Program {
  std::string_view process;
  std::string_view script;
  std::string_view reason;

  auto operator<=>(const Program&) const = default;
};

struct Amount {
  std::array<uint64_t, 2> weight{};
  uint64_t samples = 0;

  void Add(const Amount& other, int sign = 1) {
    // Unsigned arithmetic wraps, so this subtracts too.
    const auto factor = static_cast<uint64_t>(sign);
    weight[kBaseline] += factor * other.weight[kBaseline];
    weight[kWindow] += factor * other.weight[kWindow];
    samples += factor * other.samples;
  }
};

// One stack of one program.
struct StackRows {
  uint32_t node = 0;
  Amount amount;
  std::span<const Profile::Row* const> rows;
};

// A set of a process's stacks that may have changed.
struct Suspect {
  enum class Kind : uint8_t { kProcess, kWithCallees, kSelf };

  Kind kind = Kind::kProcess;
  uint32_t function = 0;
  Amount amount;
  Amount whole;          // With what other changes have taken out of it.
  double depth_sum = 0;  // Over its samples.
  bool cleared = false;

  double depth() const { return depth_sum / static_cast<double>(amount.samples); }
};

// The two windows, and the scales on which they are compared.
class Comparison {
 public:
  Comparison(const Profile& profile, size_t baseline_slices)
      : profile_(profile), baseline_slices_(baseline_slices) {
    std::array<double, 2> samples{};
    for (const Profile::Row& row : profile.rows) {
      samples[SideOf(row.slice)] += static_cast<double>(row.samples);
      whole_.Add(AmountOf(row));
    }
    for (const Side side : {kBaseline, kWindow}) {
      recorded_[side] = RecordedTime(Half(std::span(profile.slices), side));
      const auto weight = static_cast<double>(whole_.weight[side]);
      draw_weight_[side] = (weight > 0 ? weight / samples[side] : event().sample_weight) *
                           static_cast<double>(profile.resolution);
    }
    least_delta_ = kLeastShareOfTotal * std::max(Rate(whole_, kBaseline), Rate(whole_, kWindow));
    if (event().clock) least_delta_ = std::min(least_delta_, kLeastCores);
  }

  const Amount& whole() const { return whole_; }

  Amount AmountOf(const Profile::Row& row) const {
    Amount amount{.samples = row.samples};
    amount.weight[SideOf(row.slice)] = row.weight;
    return amount;
  }

  v1::Usage UsageOf(const Amount& amount, Side side) const {
    return MakeUsage(event(), amount.weight[side], whole_.weight[side], recorded_[side]);
  }

  double Delta(const Amount& amount) const {
    return Rate(amount, kWindow) - Rate(amount, kBaseline);
  }

  // The size of the evidence for a change, or 0 if the change is too small to matter.
  double Strength(const Amount& amount) const {
    if (amount.samples < kFewestSamples || std::abs(Delta(amount)) < least_delta_) return 0;
    const Observed baseline = Observe(amount.weight[kBaseline], recorded_[kBaseline], kBaseline);
    const Observed window = Observe(amount.weight[kWindow], recorded_[kWindow], kWindow);
    return std::abs(Evidence(baseline, window)) / Overcount(amount);
  }

  // Bursts are judged on the quieter side. On the other they may be the very change.
  double BurstinessOf(const Amount& amount, std::span<const Observed> series) const {
    const Side quieter = Delta(amount) > 0 ? kBaseline : kWindow;
    return std::max(Burstiness(Half(series, quieter)) / Overcount(amount), 1.0);
  }

  std::vector<Observed> SeriesOf(std::span<const StackRows> stacks) const {
    std::vector<uint64_t> weights(profile_.slices.size());
    for (const StackRows& stack : stacks) {
      for (const Profile::Row* row : stack.rows) weights[row->slice] += row->weight;
    }
    std::vector<Observed> series;
    for (size_t slice = 0; slice < weights.size(); ++slice) {
      series.push_back(Observe(weights[slice], profile_.slices[slice].recorded, SideOf(slice)));
    }
    return series;
  }

  void SetTimes(std::span<const Observed> series, v1::Change& change) const {
    const std::vector<Slice>& slices = profile_.slices;
    const Slice& last = slices[baseline_slices_ - 1];
    const Nanos gap = slices[baseline_slices_].wall_begin - (last.wall_begin + last.length);
    // A baseline that comes later says nothing of when a change in the window began.
    const size_t earliest = gap < -kAdjacent ? baseline_slices_ : 1;
    const Episode episode = FindEpisode(series, change.delta() > 0, earliest, baseline_slices_);
    if (episode.begin != baseline_slices_ || std::abs(gap) <= kAdjacent) {
      SetNanos(change.mutable_began(), slices[episode.begin].wall_begin);
    }
    if (episode.end < slices.size()) {
      SetNanos(change.mutable_ended(), slices[episode.end].wall_begin);
    }
  }

  double DetectionLimit(double threshold) const {
    Amount fresh{.samples = kFewestSamples};
    const Observed none = Observe(0, recorded_[kBaseline], kBaseline);
    for (double draws = 1; draws < 1e9; draws = std::ceil(draws * 1.02)) {
      fresh.weight[kWindow] = static_cast<uint64_t>(draws * draw_weight_[kWindow]);
      const Observed some = Observe(fresh.weight[kWindow], recorded_[kWindow], kWindow);
      if (Evidence(none, some) >= threshold) break;
    }
    return std::max(Delta(fresh), least_delta_);
  }

 private:
  const Profile::Event& event() const { return profile_.events.front(); }
  Side SideOf(size_t slice) const { return slice < baseline_slices_ ? kBaseline : kWindow; }

  template <typename T>
  std::span<T> Half(std::span<T> both, Side side) const {
    return side == kBaseline ? both.first(baseline_slices_) : both.subspan(baseline_slices_);
  }

  double Rate(const Amount& amount, Side side) const {
    const double per_second = static_cast<double>(amount.weight[side]) / ToSeconds(recorded_[side]);
    return event().clock ? per_second / kSecond : per_second;
  }

  // At half the frequency, a second yields half the samples, and so is half the exposure.
  Observed Observe(uint64_t weight, Nanos recorded, Side side) const {
    return {static_cast<double>(weight) / draw_weight_[side],
            ToSeconds(recorded) / draw_weight_[side]};
  }

  // Samples of unusually long periods are fewer than their weight suggests, and prove less.
  double Overcount(const Amount& amount) const {
    double draws = 0;
    for (const Side side : {kBaseline, kWindow}) {
      draws += static_cast<double>(amount.weight[side]) / draw_weight_[side];
    }
    return std::max(
        draws * static_cast<double>(profile_.resolution) / static_cast<double>(amount.samples),
        1.0);
  }

  const Profile& profile_;
  size_t baseline_slices_;
  Amount whole_;
  std::array<Nanos, 2> recorded_{};
  std::array<double, 2> draw_weight_{};  // Of one independent sample.
  double least_delta_ = 0;
};

// Explains the changes of one program after another. It takes the set of stacks with the
// strongest evidence, reports it, removes it, and looks again at the rest.
class ChangeFinder {
 public:
  ChangeFinder(const Profile& profile, const Comparison& comparison)
      : profile_(profile), comparison_(comparison), depths_(profile.nodes.size()) {
    identity_ = RankFunctionsByName(profile);
    places_.resize(identity_.size());
    last_visit_.resize(identity_.size());
    for (uint32_t node = 1; node < depths_.size(); ++node) {
      depths_[node] = depths_[profile.nodes[node].parent] + 1;
    }
  }

  size_t CountTests(std::span<const StackRows> stacks) {
    ListSuspects(stacks);
    return std::ranges::count_if(
        suspects_, [](const Suspect& suspect) { return suspect.amount.samples >= kFewestSamples; });
  }

  void Explain(const Program& program, std::vector<StackRows> stacks, double threshold,
               v1::Diff& diff) {
    ListSuspects(stacks);
    for (size_t tried = 0; tried < kMostSuspectsAProcess; ++tried) {
      Suspect* suspect = ChooseSuspect(threshold);
      if (suspect == nullptr) return;
      const auto others_end = std::partition(stacks.begin(), stacks.end(), [&](const auto& stack) {
        return Innermost(*suspect, stack.node) == 0;
      });
      const std::span<const StackRows> own(others_end, stacks.end());
      const std::vector<Observed> series = comparison_.SeriesOf(own);
      if (comparison_.Strength(suspect->amount) <
          threshold * comparison_.BurstinessOf(suspect->amount, series)) {
        ClearWithTwins(*suspect);
        continue;
      }
      v1::Change& change = *diff.add_changes();
      change.set_process(std::string(program.process));
      change.set_script(std::string(program.script));
      change.set_reason(std::string(program.reason));
      Describe(*suspect, own, change);
      comparison_.SetTimes(series, change);
      for (const StackRows& stack : own) Charge(stack, -1);
      stacks.erase(others_end, stacks.end());
    }
  }

 private:
  uint32_t IdentityAt(uint32_t node) const { return identity_[profile_.nodes[node].function]; }

  void ListSuspects(std::span<const StackRows> stacks) {
    for (const Suspect& old : suspects_) {
      if (old.kind != Suspect::Kind::kProcess) places_[identity_[old.function]] = 0;
    }
    suspects_.assign(1, {});
    for (const StackRows& stack : stacks) Charge(stack, 1);
  }

  // Adds the stack to each suspect that it belongs to, or with -1 takes it back.
  void Charge(const StackRows& stack, int sign) {
    const auto charge = [&](size_t place, double depth) {
      suspects_[place].amount.Add(stack.amount, sign);
      if (sign > 0) suspects_[place].whole.Add(stack.amount);
      suspects_[place].depth_sum += sign * depth * static_cast<double>(stack.amount.samples);
    };
    charge(0, 0);
    ++visit_;
    for (uint32_t node = stack.node; node != 0; node = profile_.nodes[node].parent) {
      if (std::exchange(last_visit_[IdentityAt(node)], visit_) == visit_) continue;
      uint32_t& place = places_[IdentityAt(node)];
      if (place == 0) {
        place = suspects_.size();
        suspects_.push_back({Suspect::Kind::kWithCallees, profile_.nodes[node].function});
        suspects_.push_back({Suspect::Kind::kSelf, profile_.nodes[node].function});
      }
      charge(place, depths_[node]);
      if (node == stack.node) charge(place + 1, depths_[node]);
    }
  }

  Suspect* ChooseSuspect(double threshold) {
    std::vector<std::pair<Suspect*, double>> strong;
    double best = 0;
    for (Suspect& suspect : suspects_) {
      const double strength = suspect.cleared ? 0 : comparison_.Strength(suspect.amount);
      if (strength >= threshold) strong.emplace_back(&suspect, strength);
      best = std::max(best, strength);
    }
    std::erase_if(strong, [&](const auto& entry) { return entry.second < kAboutAsWell * best; });
    if (strong.empty()) return nullptr;
    // A tie goes by name, so that the page's diff.js gives the same answer.
    const auto merit = [&](const auto& entry) {
      const Suspect& suspect = *entry.first;
      return std::tuple(std::lround(suspect.depth()), std::lround(entry.second),
                        identity_[suspect.function]);
    };
    return std::ranges::max(strong, {}, merit).first;
  }

  // A chain of callers has the same samples, and need not be tried one by one.
  void ClearWithTwins(const Suspect& cleared) {
    for (Suspect& suspect : suspects_) {
      suspect.cleared |= suspect.amount.weight == cleared.amount.weight &&
                         suspect.amount.samples == cleared.amount.samples;
    }
  }

  // The node at which the stack belongs to the suspect, or 0 if it does not.
  uint32_t Innermost(const Suspect& suspect, uint32_t node) const {
    if (suspect.kind == Suspect::Kind::kProcess) return node;
    for (; node != 0; node = profile_.nodes[node].parent) {
      if (IdentityAt(node) == identity_[suspect.function]) return node;
      if (suspect.kind == Suspect::Kind::kSelf) break;
    }
    return 0;
  }

  void Describe(const Suspect& suspect, std::span<const StackRows> stacks,
                v1::Change& change) const {
    *change.mutable_baseline() = comparison_.UsageOf(suspect.amount, kBaseline);
    *change.mutable_window() = comparison_.UsageOf(suspect.amount, kWindow);
    change.set_delta(comparison_.Delta(suspect.amount));
    if (suspect.whole.samples != suspect.amount.samples) {
      *change.mutable_whole_baseline() = comparison_.UsageOf(suspect.whole, kBaseline);
      *change.mutable_whole_window() = comparison_.UsageOf(suspect.whole, kWindow);
    }

    // Each part's share of the change, and a node that stands for it.
    using Shares = std::map<uint32_t, std::pair<double, uint32_t>>;
    Shares paths;
    Shares callees;
    const auto add = [](Shares& shares, uint32_t key, double share, uint32_t node) {
      shares[key] = {shares[key].first + share, node};
    };
    const auto largest = [](const Shares& shares) {
      return std::ranges::max_element(shares, {}, &Shares::value_type::second)->second;
    };
    const bool whole_process = suspect.kind == Suspect::Kind::kProcess;
    for (const StackRows& stack : stacks) {
      const double share = comparison_.Delta(stack.amount) / change.delta();
      const uint32_t node = Innermost(suspect, stack.node);
      add(paths, node, share, node);
      if (whole_process || node != stack.node) {
        add(callees, IdentityAt(stack.node), share, stack.node);
      }
    }

    change.set_with_callees(!callees.empty());
    if (!callees.empty() && largest(callees).first >= kLeastCalleeShare) {
      const Profile::Node& leaf = profile_.nodes[largest(callees).second];
      change.set_hottest_callee(profile_.functions[leaf.function].name);
    }
    if (whole_process) return;
    const Profile::Function& function = profile_.functions[suspect.function];
    change.set_function(function.name);
    change.set_binary(profile_.binaries[function.binary].name);
    auto& path = *change.mutable_call_path();
    profile_.ForEachFunction(largest(paths).second, [&](uint32_t index) {
      if (path.size() < int{kLongestCallPath}) *path.Add() = profile_.functions[index].name;
    });
    std::reverse(path.pointer_begin(), path.pointer_end());
  }

  const Profile& profile_;
  const Comparison& comparison_;
  std::vector<uint32_t> depths_;
  std::vector<uint32_t> identity_;    // By function.
  std::vector<uint32_t> places_;      // By identity: its two suspects, or 0.
  std::vector<uint64_t> last_visit_;  // By identity.
  uint64_t visit_ = 0;
  std::vector<Suspect> suspects_;  // The first is the whole process.
};

// Each task's program. If one window was recorded without users and scripts, as by an older profd,
// a script in the other is no change.
std::vector<Program> ProgramsOf(const Profile& profile, size_t baseline_slices) {
  std::array<bool, 2> has_samples{};
  std::array<bool, 2> has_details{};
  for (const Profile::Row& row : profile.rows) {
    const Profile::Task& task = profile.tasks[row.task];
    const Side side = row.slice < baseline_slices ? kBaseline : kWindow;
    has_samples[side] = true;
    has_details[side] |= !task.user.empty() || !task.script.empty();
  }
  std::vector<Program> programs;
  for (const Profile::Task& task : profile.tasks) {
    programs.push_back(
        {task.process, has_details == has_samples ? task.script : std::string_view(), task.reason});
  }
  return programs;
}

// The stacks of each program. They refer to `rows`, which this sorts.
std::vector<std::vector<StackRows>> GroupStacks(const Comparison& comparison,
                                                const std::vector<Program>& programs,
                                                std::vector<const Profile::Row*>& rows) {
  const std::vector<uint32_t> name_ranks =
      RankBy(programs.size(), [&](uint32_t task) { return programs[task]; });
  const auto key = [&](const Profile::Row* row) {
    return std::pair(name_ranks[row->task], row->node);
  };
  std::ranges::sort(rows, {}, key);
  std::vector<std::vector<StackRows>> processes;
  for (size_t begin = 0, end = 0; begin < rows.size(); begin = end) {
    Amount amount;
    for (; end < rows.size() && key(rows[end]) == key(rows[begin]); ++end) {
      amount.Add(comparison.AmountOf(*rows[end]));
    }
    if (begin == 0 || key(rows[begin - 1]).first != key(rows[begin]).first)
      processes.emplace_back();
    processes.back().push_back({rows[begin]->node, amount, {&rows[begin], end - begin}});
  }
  return processes;
}

}  // namespace

v1::Diff MakeDiff(const Profile& profile, size_t baseline_slices, const v1::DiffOptions& options) {
  const Comparison comparison(profile, baseline_slices);
  v1::Diff diff;
  diff.set_event(profile.events.front().name);
  diff.set_in_cores(profile.events.front().in_cores());
  diff.set_in_threads(profile.events.front().in_threads());
  *diff.mutable_baseline() = comparison.UsageOf(comparison.whole(), kBaseline);
  *diff.mutable_window() = comparison.UsageOf(comparison.whole(), kWindow);

  std::vector<const Profile::Row*> rows;
  for (const Profile::Row& row : profile.rows) rows.push_back(&row);
  const std::vector<Program> programs = ProgramsOf(profile, baseline_slices);
  std::vector<std::vector<StackRows>> processes = GroupStacks(comparison, programs, rows);
  ChangeFinder finder(profile, comparison);
  size_t tests = 0;
  for (const auto& stacks : processes) tests += finder.CountTests(stacks);
  const double threshold = EvidenceThreshold(
      options.false_alarm_rate() > 0 ? options.false_alarm_rate() : kDefaultFalseAlarmRate, tests);
  diff.set_detection_limit(comparison.DetectionLimit(threshold));

  for (auto& stacks : processes) {
    const Program& program = programs[stacks.front().rows.front()->task];
    finder.Explain(program, std::move(stacks), threshold, diff);
  }
  OrderChanges(diff, options.limit());
  return diff;
}

void OrderChanges(v1::Diff& diff, uint32_t limit) {
  auto& changes = *diff.mutable_changes();
  if (changes.empty()) return;
  // The largest growth is what people come for, so it stays however much else shrank.
  const double most = std::ranges::max_element(changes, {}, &v1::Change::delta)->delta();
  const auto rank = [&](const v1::Change& change) {
    return std::pair(most > 0 && change.delta() == most, std::abs(change.delta()));
  };
  const size_t dropped = KeepLargest(changes, limit == 0 ? kDefaultChanges : limit, rank);
  diff.set_changes_omitted(diff.changes_omitted() + dropped);
  SortLargestFirst(changes, &v1::Change::delta);
}

}  // namespace profd
