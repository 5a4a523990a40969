#include "client/threads_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "client/console.h"
#include "client/fitting.h"
#include "lib/base/proto_time.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/query/container_message.h"
#include "lib/query/profile.h"

namespace profd::client {
namespace {

constexpr size_t kThreadsNamed = 6;
constexpr size_t kHoldersShown = 3;
constexpr size_t kIdleSteps = 4;

using Group = std::vector<const v1::ThreadState*>;
using ById = std::map<int32_t, const v1::ThreadState*>;

std::string Label(int32_t tid, const std::string& name) {
  return fmt::format("{} ({})", tid, name);
}
std::string Label(const v1::ThreadState& thread) { return Label(thread.tid(), thread.name()); }

std::string Rounded(Nanos time) {
  const Nanos unit = time < 10 * kSecond ? 100 * kMillisecond : kSecond;
  return FormatDuration(time / unit * unit);
}

// "lock for 2s to 5s". A wait that only one pass has seen has no length yet.
std::string DescribeState(const Group& group) {
  const auto [least, most] = std::ranges::minmax(
      group, {}, [](const v1::ThreadState* thread) { return NanosOf(thread->waited()); });
  std::string text = group.front()->reason();
  if (NanosOf(most->waited()) < 100 * kMillisecond) return text;
  const std::string shortest = Rounded(NanosOf(least->waited()));
  const std::string longest = Rounded(NanosOf(most->waited()));
  if (shortest == longest) return fmt::format("{} for {}", text, longest);
  return fmt::format("{} for {} to {}", text, shortest, longest);
}

std::string DescribeProcess(const Group& group) {
  std::set<int32_t> pids;
  for (const v1::ThreadState* thread : group) pids.insert(thread->pid());
  const Container container = ContainerFrom(group.front()->container());
  return fmt::format(
      "{} ({}{})", ProgramLabel(group.front()->process(), group.front()->script()),
      pids.size() == 1 ? fmt::format("pid {}", *pids.begin()) : Counted(pids.size(), "pid"),
      container.named() ? " in " + container.Describe() : "");
}

// Innermost first, as in a debugger.
std::string FormatStack(const v1::ThreadState& thread, std::string_view indent) {
  const auto user_end =
      thread.frames().end() - std::min<int>(thread.kernel_frames(), thread.frames_size());
  std::string text;
  for (auto frame = thread.frames().end(); frame != user_end;) {
    text += fmt::format("{}{} [kernel]\n", indent, *--frame);
  }
  const std::vector<std::string> steps =
      JoinRecursion(std::vector(thread.frames().begin(), user_end));
  for (auto step = steps.rbegin(); step != steps.rend(); ++step)
    text += fmt::format("{}{}\n", indent, *step);
  return text;
}

std::string HolderLabel(const v1::ThreadState& waiter) {
  return (waiter.holder_is_process() ? "process " : "thread ") +
         Label(waiter.holder_tid(), waiter.holder_name());
}

std::string FormatHolders(const Group& group, const ById& threads) {
  std::map<int32_t, Group> waiters;
  for (const v1::ThreadState* thread : group) {
    if (thread->has_holder_tid()) waiters[thread->holder_tid()].push_back(thread);
  }
  std::string text;
  size_t shown = 0;
  for (const auto& [tid, its_waiters] : waiters) {
    if (shown++ == kHoldersShown) {
      return text +
             fmt::format("  and for {}\n", Counted(waiters.size() - kHoldersShown, "other holder"));
    }
    text += "  waiting for " + HolderLabel(*its_waiters.front());
    const auto holder = threads.find(tid);
    if (holder == threads.end()) {
      text += ", whose stack is not known\n";
    } else {
      text += fmt::format(": {}\n{}", DescribeState({holder->second}),
                          FormatStack(*holder->second, "        "));
    }
  }
  return text;
}

std::string FormatGroup(const Group& group, const ById& threads) {
  std::vector<std::string> names;
  for (const v1::ThreadState* thread :
       std::span(group).first(std::min(group.size(), kThreadsNamed))) {
    names.push_back(Label(*thread));
  }
  if (group.size() > names.size())
    names.push_back(fmt::format("{} more", group.size() - names.size()));
  return fmt::format("{} of {}: {}{}\n  {}\n{}{}", Counted(group.size(), "thread"),
                     DescribeProcess(group), DescribeState(group),
                     group.front()->idle() ? ", idle" : "", fmt::join(names, ", "),
                     FormatStack(*group.front(), "    "), FormatHolders(group, threads));
}

std::string FormatIdleGroups(const std::vector<Group>& groups) {
  std::vector<std::vector<std::string>> table = {{"IDLE", "PROCESS", "STATE", "WHERE"}};
  for (const Group& group : groups) {
    const v1::ThreadState& thread = *group.front();
    const size_t user =
        thread.frames_size() - std::min<int>(thread.kernel_frames(), thread.frames_size());
    const auto end = thread.frames().begin() + static_cast<int>(user);
    const std::vector steps(end - static_cast<int>(std::min(user, kIdleSteps)), end);
    table.push_back({FormatCount(group.size()), DescribeProcess(group), DescribeState(group),
                     steps.empty() ? "-" : FitPath(steps, 0)});
  }
  return FormatTable(table);
}

std::string FormatDeadlock(const v1::Deadlock& deadlock, const ById& threads) {
  std::string text = fmt::format("DEADLOCK of {}\n", Counted(deadlock.tids_size(), "thread"));
  for (const int32_t tid : deadlock.tids()) {
    const auto found = threads.find(tid);
    if (found == threads.end()) continue;
    const v1::ThreadState& thread = *found->second;
    text += fmt::format("  {} waits for {}: {}\n", Label(thread), HolderLabel(thread),
                        DescribeState({&thread}));
  }
  return text;
}

// Those that wait come first, then those that run, then the idle; the largest of each first.
std::vector<Group> GroupByStack(const v1::Threads& dump) {
  std::map<std::vector<std::string_view>, Group> by_stack;
  for (const v1::ThreadState& thread : dump.threads()) {
    if (thread.only_holder()) continue;
    std::vector<std::string_view> key = {thread.process(),          thread.script(),
                                         thread.reason(),           thread.idle() ? "idle" : "",
                                         thread.container().name(), thread.container().namespace_(),
                                         thread.container().pod()};
    key.insert(key.end(), thread.frames().begin(), thread.frames().end());
    by_stack[key].push_back(&thread);
  }
  std::vector<Group> groups;
  for (auto& [key, group] : by_stack) groups.push_back(std::move(group));
  std::ranges::stable_sort(groups, std::greater(), [](const Group& group) {
    return std::tuple(!group.front()->idle(), group.front()->has_waited(), group.size());
  });
  return groups;
}

}  // namespace

std::string DescribeThreadCounts(const v1::Threads& dump) {
  size_t running = 0;
  size_t waiting = 0;
  size_t idle = 0;
  for (const v1::ThreadState& thread : dump.threads()) {
    if (!thread.only_holder()) ++(thread.idle() ? idle : thread.has_waited() ? waiting : running);
  }
  return fmt::format("{} running, {} waiting and {} idle{}", Counted(running, "thread"),
                     FormatCount(waiting), FormatCount(idle),
                     dump.threads_omitted() > 0
                         ? fmt::format("; {} more are left out, so give a filter",
                                       FormatCount(dump.threads_omitted()))
                         : "");
}

std::string FormatThreads(const v1::Threads& dump, bool idle_stacks, size_t width) {
  ById threads;
  for (const v1::ThreadState& thread : dump.threads()) threads[thread.tid()] = &thread;
  std::vector<std::string> parts;
  for (const v1::Deadlock& deadlock : dump.deadlocks())
    parts.push_back(FormatDeadlock(deadlock, threads));
  std::vector<Group> groups = GroupByStack(dump);
  // With nothing else to show, idle threads bury nothing.
  idle_stacks = idle_stacks || (!groups.empty() && groups.front().front()->idle());
  std::vector<Group> idle;
  for (Group& group : groups) {
    if (group.front()->idle() && !idle_stacks) {
      idle.push_back(std::move(group));
    } else {
      parts.push_back(FormatGroup(group, threads));
    }
  }
  if (!idle.empty()) parts.push_back(FormatIdleGroups(idle));
  std::string text;
  for (const std::string& part : parts) {
    if (!text.empty()) text += '\n';
    for (const std::string_view line : Split(part, '\n')) text += Printable(line) + '\n';
  }
  return CutLines(text, width);
}

}  // namespace profd::client
