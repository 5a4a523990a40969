#include "lib/query/top_tasks.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "lib/query/key_of_largest.h"

namespace profd {
namespace {

// With less than this share of the total, a process, thread or parent shares a row.
constexpr double kOwnRowShare = 0.01;
// Only a few sources are listed, so a storm from many subshells must add up to one.
constexpr double kOwnSourceShare = 0.1;

struct TaskAmount {
  uint64_t weight = 0;
  uint64_t execs = 0;

  void Add(const TaskAmount& other) {
    weight += other.weight;
    execs += other.execs;
  }
  auto operator<=>(const TaskAmount&) const = default;
};

// A process, a thread or a parent. With both IDs at kSeveral, all the small ones of its kind.
struct Member {
  static constexpr int32_t kSeveral = -1;

  std::string_view name;
  std::string_view script;
  std::string_view process;  // Of a thread.
  int32_t pid = 0;
  int32_t tid = 0;

  auto operator<=>(const Member&) const = default;
};

// Some of a member's samples or execs.
struct Part {
  Member member;
  TaskAmount amount;
  std::string_view user;
  std::string_view child;               // Of a parent.
  const Profile::Task* task = nullptr;  // Null for execs.
};

// The one value that all of those had which are known.
class Consensus {
 public:
  void Add(std::string_view value) {
    if (value.empty()) return;
    differ_ = differ_ || (!value_.empty() && value_ != value);
    value_ = value;
  }
  std::string_view value() const { return differ_ ? "" : value_; }

 private:
  std::string_view value_;
  bool differ_ = false;
};

bool HasShare(uint64_t part, uint64_t whole, double share) {
  return part > 0 && static_cast<double>(part) >= share * static_cast<double>(whole);
}

struct RowSum {
  TaskAmount amount;
  std::set<int32_t> pids;
  std::set<int32_t> tids;
  std::map<std::string_view, TaskAmount> children;
  WaitMix waits;
};

TopTally TallyOf(const Member& member, std::string_view user, const RowSum& sum) {
  const auto only = [](const std::set<int32_t>& ids) { return ids.size() == 1 ? *ids.begin() : 0; };
  return {.name = member.name,
          .process = sum.children.empty() ? member.process : KeyOfLargest(sum.children),
          .script = member.script,
          .user = user,
          .pid = only(sum.pids),
          .tid = only(sum.tids),
          .processes = static_cast<uint32_t>(sum.pids.size()),
          .threads = static_cast<uint32_t>(sum.tids.size()),
          .self = sum.amount.weight,
          .total = sum.amount.weight,
          .execs = sum.amount.execs,
          .waits = sum.waits};
}

std::vector<TopTally> TallyMembers(const std::vector<Part>& parts, double own_share) {
  TaskAmount whole;
  std::map<Member, std::pair<TaskAmount, Consensus>> members;
  for (const Part& part : parts) {
    whole.Add(part.amount);
    auto& [amount, user] = members[part.member];
    amount.Add(part.amount);
    user.Add(part.user);
  }

  std::map<std::pair<Member, std::string_view>, RowSum> sums;
  for (const Part& part : parts) {
    const auto& [amount, user] = members.at(part.member);
    Member row = part.member;
    if (!HasShare(amount.weight, whole.weight, own_share) &&
        !HasShare(amount.execs, whole.execs, own_share)) {
      row.pid = row.tid = Member::kSeveral;
    }
    RowSum& sum = sums[{row, user.value()}];
    sum.amount.Add(part.amount);
    if (part.task != nullptr) sum.waits.Add(*part.task, part.amount.weight);
    sum.pids.insert(part.member.pid);
    if (!part.member.process.empty()) sum.tids.insert(part.member.tid);
    if (!part.child.empty()) sum.children[part.child].Add(part.amount);
  }
  std::vector<TopTally> tallies;
  for (const auto& [key, sum] : sums) tallies.push_back(TallyOf(key.first, key.second, sum));
  return tallies;
}

// Calls visit(task, weight) for each task that has samples.
template <typename Visit>
void ForEachTask(const Profile& profile, Visit&& visit) {
  std::vector<uint64_t> weights(profile.tasks.size());
  for (const Profile::Row& row : profile.rows) weights[row.task] += row.weight;
  for (size_t task = 0; task < weights.size(); ++task) {
    if (weights[task] > 0) visit(profile.tasks[task], weights[task]);
  }
}

std::vector<Part> ProcessParts(const Profile& profile) {
  std::vector<Part> parts;
  ForEachTask(profile, [&](const Profile::Task& task, uint64_t weight) {
    parts.push_back(
        {{task.process, task.script, "", task.pid}, {weight}, task.user, task.child, &task});
  });
  return parts;
}

std::vector<Part> WithExecs(std::vector<Part> parts, const Profile& profile) {
  for (const auto& [source, count] : profile.execs) {
    parts.push_back(
        {{source.parent, source.script, "", source.pid}, {0, count}, "", source.program});
  }
  return parts;
}

// A row for each key, with the program that has most of it. `key_of` gives a task's as a tuple,
// whose first part is the row's name.
template <typename KeyOf>
std::vector<TopTally> TallyByKey(const Profile& profile, KeyOf key_of) {
  struct Sum {
    TopTally tally;
    std::map<std::pair<std::string_view, std::string_view>, uint64_t> programs;
  };
  std::map<std::invoke_result_t<KeyOf, Profile::Task>, Sum> sums;
  ForEachTask(profile, [&](const Profile::Task& task, uint64_t weight) {
    Sum& sum = sums[key_of(task)];
    sum.tally.container =
        sum.programs.empty() ? task.container : CommonPart(sum.tally.container, task.container);
    sum.tally.total = sum.tally.self += weight;
    sum.tally.waits.Add(task, weight);
    sum.programs[{task.process, task.script}] += weight;
  });
  std::vector<TopTally> tallies;
  for (auto& [key, sum] : sums) {
    sum.tally.name = std::get<0>(key);
    std::tie(sum.tally.process, sum.tally.script) = KeyOfLargest(sum.programs);
    tallies.push_back(std::move(sum.tally));
  }
  return tallies;
}

std::string_view Or(std::string_view name, std::string_view if_empty) {
  return name.empty() ? if_empty : name;
}

std::vector<TopTally> TallyBy(const Profile& profile, std::string Profile::Task::* field) {
  return TallyByKey(profile, [&](const Profile::Task& task) {
    return std::tuple(Or(task.*field, kUnknownName));
  });
}

}  // namespace

std::vector<TopTally> TallyProcesses(const Profile& profile) {
  return TallyMembers(ProcessParts(profile), kOwnRowShare);
}

std::vector<TopTally> TallyThreads(const Profile& profile) {
  std::vector<Part> parts;
  ForEachTask(profile, [&](const Profile::Task& task, uint64_t weight) {
    parts.push_back({{task.thread, task.script, task.process, task.pid, task.tid},
                     {weight},
                     task.user,
                     "",
                     &task});
  });
  return TallyMembers(parts, kOwnRowShare);
}

std::vector<TopTally> TallyParents(const Profile& profile) {
  return TallyMembers(WithExecs(ProcessParts(profile), profile), kOwnRowShare);
}

std::vector<TopTally> TallyExecSources(const Profile& profile) {
  return TallyMembers(WithExecs({}, profile), kOwnSourceShare);
}

std::vector<TopTally> TallyUsers(const Profile& profile) {
  std::vector<TopTally> tallies = TallyBy(profile, &Profile::Task::user);
  for (TopTally& tally : tallies) {
    if (tally.name != kUnknownName) tally.user = tally.name;
  }
  return tallies;
}

std::vector<TopTally> TallyCgroups(const Profile& profile) {
  return TallyBy(profile, &Profile::Task::cgroup);
}

std::vector<TopTally> TallyContainers(const Profile& profile) {
  return TallyByKey(profile, [](const Profile::Task& task) {
    const Container& container = task.container;
    return std::tuple(Or(container.Label(), "[no container]"), container.Pod(), container.image);
  });
}

std::vector<TopTally> TallyPods(const Profile& profile) {
  std::vector<TopTally> tallies = TallyByKey(profile, [](const Profile::Task& task) {
    return std::tuple(std::string_view(), task.container.Pod());
  });
  for (TopTally& tally : tallies) {
    if (!tally.container.pod_name.empty()) continue;
    tally.name = "[no pod]";
    tally.container = {};
  }
  return tallies;
}

std::vector<TopTally> TallyReasons(const Profile& profile) {
  return TallyBy(profile, &Profile::Task::reason);
}

}  // namespace profd
