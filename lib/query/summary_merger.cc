#include "lib/query/summary_merger.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "lib/base/keep_largest.h"
#include "lib/query/container_message.h"
#include "lib/query/diff.h"
#include "lib/query/message_lists.h"
#include "lib/query/messages.h"
#include "lib/query/top.h"
#include "lib/query/top_workloads.h"

namespace profd {
namespace {

using HostShares = google::protobuf::RepeatedPtrField<v1::HostShare>;

// `of_part` is how much of the part's time is added, and `of_sum` how much of the sum's that is.
void AddUsage(v1::Usage& sum, const v1::Usage& part, double of_part = 1, double of_sum = 1) {
  sum.set_samples(sum.samples() + std::llround(of_part * static_cast<double>(part.samples())));
  sum.set_cores(sum.cores() + of_sum * part.cores());
  sum.set_threads(sum.threads() + of_sum * part.threads());
  sum.set_per_second(sum.per_second() + of_sum * part.per_second());
}

void SetPercent(v1::Usage& usage, const v1::Usage& whole) {
  usage.set_percent(PercentOf(RateOf(usage), RateOf(whole)));
}

// Until FinishShares, `percent` holds the host's amount. Hosts come one at a time.
void AddShare(HostShares& shares, const std::string& host, double amount) {
  if (shares.empty() || shares.rbegin()->host() != host) shares.Add()->set_host(host);
  shares.rbegin()->set_percent(shares.rbegin()->percent() + amount);
}

void FinishShares(HostShares& shares) {
  double whole = 0;
  for (const v1::HostShare& share : shares) whole += share.percent();
  for (v1::HostShare& share : shares) share.set_percent(PercentOf(share.percent(), whole));
  SortLargestFirst(shares, &v1::HostShare::percent);
}

template <typename Signs>
void KeepHighest(Signs& highest, const Signs& other) {
  const google::protobuf::Reflection& reflection = *Signs::GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> signs;
  reflection.ListFields(other, &signs);
  for (const auto* sign : signs) {
    reflection.SetDouble(
        &highest, sign,
        std::max(reflection.GetDouble(highest, sign), reflection.GetDouble(other, sign)));
  }
}

// A limit means something only beside the memory of the same host.
void KeepHighestOfCgroup(v1::CgroupVitalSigns& highest, v1::CgroupVitalSigns other) {
  if (other.memory_bytes() > highest.memory_bytes()) {
    highest.clear_memory_limit_bytes();
  } else {
    other.clear_memory_limit_bytes();
  }
  KeepHighest(highest, other);
}

// Hosts hold different parts of the window, so their steps are laid over a common row of steps.
void MergeTimelines(const std::vector<OfHost<v1::Top>>& tops, v1::Top& merged) {
  Nanos begin = kNever;
  Nanos end = 0;
  int points = 0;
  for (const auto& [host, top] : tops) {
    if (top.timeline().empty()) continue;
    begin = std::min(begin, NanosOf(top.timeline(0).start()));
    end = std::max(end, NanosOf(top.timeline().rbegin()->start()) + NanosOf(top.step()));
    points = std::max(points, top.timeline_size());
  }
  if (end <= begin) return;
  const Nanos step = (end - begin + points - 1) / points;
  SetNanos(merged.mutable_step(), step);
  for (int i = 0; i < points; ++i)
    SetNanos(merged.add_timeline()->mutable_start(), begin + i * step);

  for (const auto& [host, top] : tops) {
    std::vector<double> recorded(points);
    for (const v1::TimelinePoint& point : top.timeline()) {
      const Nanos start = NanosOf(point.start()) - begin;
      const Nanos length = NanosOf(top.step());
      for (Nanos i = std::max<Nanos>(start / step, 0); i < points && i * step < start + length;
           ++i) {
        const double overlap =
            ToSeconds(std::min(start + length, (i + 1) * step) - std::max(start, i * step));
        v1::TimelinePoint& sum = *merged.mutable_timeline(static_cast<int>(i));
        AddUsage(*sum.mutable_usage(), point.usage(), overlap / ToSeconds(length),
                 overlap / ToSeconds(step));
        recorded[i] += point.recorded() * overlap / ToSeconds(step);
        sum.set_recorded(std::min(std::max(sum.recorded(), recorded[i]), 1.0));
        KeepHighest(*sum.mutable_vitals(), point.vitals());
        if (!merged.cgroup().empty() && point.has_cgroup_vitals()) {
          KeepHighestOfCgroup(*sum.mutable_cgroup_vitals(), point.cgroup_vitals());
        }
      }
    }
  }
  for (v1::TimelinePoint& point : *merged.mutable_timeline()) {
    point.mutable_usage()->set_percent(PercentOf(static_cast<double>(point.usage().samples()),
                                                 static_cast<double>(merged.total().samples())));
  }
}

// The line takes its details from the host on which it is largest.
template <typename Line>
struct MergedLine {
  Line line;
  double largest = -1;

  bool IsLargest(double amount) {
    return amount > std::exchange(largest, std::max(largest, amount));
  }
};

// What must be the same for two hosts' rows to be one. Of the other rows, `process` and `script`
// only say who ran the most.
std::vector<std::string> KeyOf(const v1::TopRow& row, v1::Grouping by) {
  switch (by) {
    case v1::GROUPING_PROCESS:
    case v1::GROUPING_PARENT:
      return {row.name(), row.script(), row.user()};
    case v1::GROUPING_THREAD:
      return {row.name(), row.process(), row.script(), row.user()};
    case v1::GROUPING_CONTAINER: {
      const v1::Container& container = row.container();
      return {row.name(), container.namespace_(), container.pod(), container.image()};
    }
    case v1::GROUPING_STACK: {
      std::vector<std::string> key = {row.process(), row.script()};
      key.insert(key.end(), row.frames().begin(), row.frames().end());
      return key;
    }
    default:
      return {row.name(), row.binary(), row.file(), std::to_string(row.line())};
  }
}

using TopRows = google::protobuf::RepeatedPtrField<v1::TopRow>;

class RowMerger {
 public:
  explicit RowMerger(v1::Grouping by) : by_(by) {}

  void Add(const std::string& host, const TopRows& rows) {
    for (const v1::TopRow& row : rows) Add(host, row, rows_[KeyOf(row, by_)]);
  }

  // Gives the hottest, and returns how many others there are.
  size_t Finish(const v1::Usage& whole, bool by_total, size_t limit, TopRows& hottest) {
    std::vector<v1::TopRow*> order;
    for (auto& [key, row] : rows_) order.push_back(&row.line);
    const size_t others = KeepLargest(order, limit, [&](const v1::TopRow* row) {
      const double total = RateOf(row->total());
      return std::tuple(by_total ? total : 0, RateOf(row->self()), total, row->execs());
    });
    for (v1::TopRow* row : order) {
      SetPercent(*row->mutable_self(), whole);
      SetPercent(*row->mutable_total(), whole);
      FinishShares(*row->mutable_hosts());
      *hottest.Add() = std::move(*row);
    }
    return others;
  }

 private:
  static void Add(const std::string& host, const v1::TopRow& row, MergedLine<v1::TopRow>& merged) {
    v1::TopRow& sum = merged.line;
    if (sum.hosts().empty()) {
      sum = row;
      sum.clear_hosts();
    } else {
      sum.clear_pid();
      sum.clear_tid();
      SetContainer(sum, CommonPart(ContainerFrom(sum.container()), ContainerFrom(row.container())));
      sum.set_processes(sum.processes() + row.processes());
      sum.set_threads(sum.threads() + row.threads());
      sum.set_execs(sum.execs() + row.execs());
      sum.set_holders(sum.holders() + row.holders());
      AddUsage(*sum.mutable_self(), row.self());
      AddUsage(*sum.mutable_total(), row.total());
    }
    if (merged.IsLargest(RateOf(row.total()))) {
      sum.set_process(row.process());
      sum.set_script(row.script());
      sum.set_reason(row.reason());
      sum.set_holder(row.holder().empty() ? "" : row.holder() + " on " + host);
    }
    AddShare(*sum.mutable_hosts(), host, RateOf(row.total()));
  }

  v1::Grouping by_;
  std::map<std::vector<std::string>, MergedLine<v1::TopRow>> rows_;
};

void MergeExecs(const std::vector<OfHost<v1::Top>>& tops, v1::Top& merged) {
  std::map<std::pair<std::string, std::string>, MergedLine<v1::ExecSource>> sums;
  for (const auto& [host, top] : tops) {
    merged.set_execs(merged.execs() + top.execs());
    for (const v1::ExecSource& source : top.exec_sources()) {
      auto& sum = sums[{source.name(), source.script()}];
      const uint64_t earlier = sum.line.execs();
      if (sum.IsLargest(static_cast<double>(source.execs()))) sum.line = source;
      sum.line.set_execs(earlier + source.execs());
      if (earlier > 0) sum.line.clear_pid();
    }
  }
  std::vector<v1::ExecSource> sources;
  for (auto& [key, sum] : sums) sources.push_back(std::move(sum.line));
  KeepLargest(sources, kMostExecSources, &v1::ExecSource::execs);
  for (v1::ExecSource& source : sources) *merged.add_exec_sources() = std::move(source);
}

void AddChange(MergedLine<v1::Change>& merged, const std::string& host, const v1::Change& change) {
  v1::Change& sum = merged.line;
  if (sum.hosts().empty()) {
    sum = change;
  } else {
    if (sum.has_whole_window() || change.has_whole_window()) {
      const auto whole_of = [](const v1::Change& part) {
        return part.has_whole_window() ? std::pair(part.whole_baseline(), part.whole_window())
                                       : std::pair(part.baseline(), part.window());
      };
      std::tie(*sum.mutable_whole_baseline(), *sum.mutable_whole_window()) = whole_of(sum);
      AddUsage(*sum.mutable_whole_baseline(), whole_of(change).first);
      AddUsage(*sum.mutable_whole_window(), whole_of(change).second);
    }
    AddUsage(*sum.mutable_baseline(), change.baseline());
    AddUsage(*sum.mutable_window(), change.window());
    sum.set_delta(sum.delta() + change.delta());
    sum.set_with_callees(sum.with_callees() || change.with_callees());
    if (!change.has_began()) sum.clear_began();
    if (sum.has_began() && NanosOf(change.began()) < NanosOf(sum.began())) {
      *sum.mutable_began() = change.began();
    }
    if (!change.has_ended()) sum.clear_ended();
    if (sum.has_ended() && NanosOf(change.ended()) > NanosOf(sum.ended())) {
      *sum.mutable_ended() = change.ended();
    }
  }
  if (merged.IsLargest(std::abs(change.delta()))) {
    *sum.mutable_call_path() = change.call_path();
    sum.set_hottest_callee(change.hottest_callee());
  }
  AddShare(*sum.mutable_hosts(), host, std::abs(change.delta()));
}

}  // namespace

v1::Top MergeTops(const std::vector<OfHost<v1::Top>>& tops, const v1::TopOptions& options) {
  v1::Top merged;
  merged.set_event(tops.front().summary.event());
  merged.set_in_cores(tops.front().summary.in_cores());
  merged.set_in_threads(tops.front().summary.in_threads());
  merged.set_by(tops.front().summary.by());
  RowMerger rows(merged.by());
  RowMerger matched(v1::GROUPING_FUNCTION);
  uint32_t most_omitted = 0;
  for (const auto& [host, top] : tops) {
    AddUsage(*merged.mutable_total(), top.total());
    merged.set_idle_threads(merged.idle_threads() + top.idle_threads());
    if (top.has_idle()) AddUsage(*merged.mutable_idle(), top.idle());
    merged.set_samples_taken(merged.samples_taken() + top.samples_taken());
    if (NanosOf(top.recorded()) > NanosOf(merged.recorded())) {
      *merged.mutable_recorded() = top.recorded();
    }
    most_omitted = std::max(most_omitted, top.rows_omitted());
    rows.Add(host, top.rows());
    matched.Add(host, top.matched());
  }
  SetPercent(*merged.mutable_total(), merged.total());
  MergeWorkloads(tops, merged);
  MergeTimelines(tops, merged);
  MergeExecs(tops, merged);

  const size_t limit = options.limit() == 0 ? kDefaultTopRows : options.limit();
  merged.set_rows_omitted(most_omitted + rows.Finish(merged.total(), options.sort_by_total(), limit,
                                                     *merged.mutable_rows()));
  matched.Finish(merged.total(), true, kMostMatched, *merged.mutable_matched());
  return merged;
}

v1::Diff MergeDiffs(const std::vector<OfHost<v1::Diff>>& diffs, uint32_t limit) {
  v1::Diff merged;
  merged.set_event(diffs.front().summary.event());
  merged.set_in_cores(diffs.front().summary.in_cores());
  merged.set_in_threads(diffs.front().summary.in_threads());
  std::map<std::pair<std::vector<std::string>, bool>, MergedLine<v1::Change>> changes;
  for (const auto& [host, diff] : diffs) {
    AddUsage(*merged.mutable_baseline(), diff.baseline());
    AddUsage(*merged.mutable_window(), diff.window());
    merged.set_changes_omitted(merged.changes_omitted() + diff.changes_omitted());
    merged.set_detection_limit(std::max(merged.detection_limit(), diff.detection_limit()));
    for (const v1::Change& change : diff.changes()) {
      const std::vector names = {change.process(), change.script(), change.function(),
                                 change.binary(), change.reason()};
      AddChange(changes[{names, change.delta() > 0}], host, change);
    }
  }
  SetPercent(*merged.mutable_baseline(), merged.baseline());
  SetPercent(*merged.mutable_window(), merged.window());
  for (auto& [key, change] : changes) {
    SetPercent(*change.line.mutable_baseline(), merged.baseline());
    SetPercent(*change.line.mutable_window(), merged.window());
    if (change.line.has_whole_window()) {
      SetPercent(*change.line.mutable_whole_baseline(), merged.baseline());
      SetPercent(*change.line.mutable_whole_window(), merged.window());
    }
    FinishShares(*change.line.mutable_hosts());
    *merged.add_changes() = std::move(change.line);
  }
  OrderChanges(merged, limit);
  return merged;
}

}  // namespace profd
