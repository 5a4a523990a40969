#include "daemon/serve/grpc/proc_tree.h"

#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <utility>

#include "daemon/record/process/proc_status.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

namespace profd {
namespace {

std::string ReadProc(int32_t pid, std::string_view file) {
  return ReadFile(fmt::format("/proc/{}/{}", pid, file)).value_or("");
}

// Words that are not numbers count as 0.
std::vector<int64_t> Numbers(std::string_view text) {
  std::vector<int64_t> numbers;
  for (std::string_view word; !(word = TakeWord(text)).empty();) {
    numbers.push_back(ParseInteger<int64_t>(word).value_or(0));
  }
  return numbers;
}

// Its number in each pid namespace, the host's first.
std::vector<uint32_t> NamespacePids(int32_t pid) {
  return StatusNumbers(ReadProc(pid, "status"), "NSpid");
}

uint64_t ResidentBytes(int32_t pid) { return ResidentBytesIn(ReadProc(pid, "statm")); }

// With that of the children that it has reaped.
Nanos CpuTimeOf(int32_t pid) {
  constexpr size_t kUtime = 11;  // Counted from the field after the name; stime and so on follow.
  const std::string stat = ReadProc(pid, "stat");
  const auto fields = Numbers(std::string_view(stat).substr(stat.rfind(')') + 1));
  if (fields.size() < kUtime + 4) return 0;
  const int64_t ticks =
      fields[kUtime] + fields[kUtime + 1] + fields[kUtime + 2] + fields[kUtime + 3];
  return ticks * (kSecond / sysconf(_SC_CLK_TCK));
}

Nanos UsageOf(int who) {
  rusage usage{};
  getrusage(who, &usage);
  return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * kSecond +
         (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * kMicrosecond;
}

}  // namespace

std::vector<int32_t> ChildrenOf(int32_t pid) {
  std::vector<int32_t> children;
  for (const std::string& tid : ListDirectory(fmt::format("/proc/{}/task", pid)).value_or({})) {
    for (const int64_t child : Numbers(ReadProc(pid, "task/" + tid + "/children"))) {
      children.push_back(static_cast<int32_t>(child));
    }
  }
  return children;
}

Result<int32_t> HostPidOf(int32_t viewer, int32_t pid) {
  const size_t depth = NamespacePids(viewer).size();
  if (depth <= 1) {
    if (!ReadProc(pid, "stat").empty()) return pid;
    return Error{Code::kNotFound, fmt::format("there is no process {}", pid)};
  }
  for (const int32_t child : ChildrenOf(viewer)) {
    const auto pids = NamespacePids(child);
    if (pids.size() >= depth && std::cmp_equal(pids[depth - 1], pid)) return child;
  }
  return Error{Code::kNotFound,
               fmt::format("the caller is in a container, and has no child {} there", pid)};
}

OwnCost MeasureOwnCost() {
  constexpr size_t kMostDescendants = 256;
  OwnCost cost{.cpu_time = UsageOf(RUSAGE_SELF) + UsageOf(RUSAGE_CHILDREN),
               .rss_bytes = ResidentBytes(getpid())};
  std::vector<int32_t> descendants = ChildrenOf(getpid());
  for (size_t i = 0; i < descendants.size() && i < kMostDescendants; ++i) {
    cost.cpu_time += CpuTimeOf(descendants[i]);
    cost.descendants_rss_bytes += ResidentBytes(descendants[i]);
    for (const int32_t child : ChildrenOf(descendants[i])) descendants.push_back(child);
  }
  cost.open_files = ListDirectory("/proc/self/fd").value_or({}).size();
  return cost;
}

}  // namespace profd
