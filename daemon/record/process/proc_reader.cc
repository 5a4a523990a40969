#include "daemon/record/process/proc_reader.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "daemon/record/process/file_names.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

namespace profd {
namespace {

// From the kernel's sched.h.
constexpr uint32_t kExiting = 0x4;
constexpr uint32_t kWorkqueueWorker = 0x20;
constexpr uint32_t kKernelThread = 0x200000;
constexpr size_t kNameLength = 15;

// A century at the 100 Hz of /proc's clock, which callers can turn into nanoseconds.
constexpr uint64_t kLatestStartTicks = 36500 * kDay / (kSecond / 100);
constexpr size_t kMostThreadsTried = 8;
// A hostile process can have 65,530 mappings, each with a path of any length.
constexpr size_t kMostPathBytes = size_t{32} << 20;
constexpr size_t kLongestLine = size_t{1} << 20;

std::vector<int32_t> NumbersIn(const std::string& directory) {
  std::vector<int32_t> numbers;
  for (const std::string& name : ListDirectory(directory).value_or({})) {
    if (const auto number = ParseInteger<int32_t>(name)) numbers.push_back(*number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

template <typename T>
bool ParseHexPair(std::string_view text, char separator, T& first, T& second) {
  const size_t split = text.find(separator);
  if (split == std::string_view::npos) return false;
  const auto left = ParseInteger<T>(text.substr(0, split), 16);
  const auto right = ParseInteger<T>(text.substr(split + 1), 16);
  first = left.value_or(0);
  second = right.value_or(0);
  return left && right;
}

// As the kernel's records would have it: relative to the process's root, and of bounded length.
void NormalizePath(std::string_view root, std::string& path) {
  if (root.size() > 1 && path.starts_with(root) && path[root.size()] == '/') {
    path.erase(0, root.size());
  }
  if (path.size() >= PATH_MAX) {
    path = fmt::format("{}/{}", kPathTooLong, BaseName(path).substr(0, NAME_MAX));
  }
}

struct Permission {
  size_t position;
  char letter;
};
constexpr Permission kExecutable{2, 'x'};
constexpr Permission kNotWritable{1, '-'};

std::optional<ScannedMapping> ParseLine(std::string_view line, Permission wanted) {
  const std::string_view range = TakeWord(line);
  const std::string_view permissions = TakeWord(line);
  if (permissions.size() != 4 || permissions[wanted.position] != wanted.letter) return std::nullopt;
  ScannedMapping mapping;
  const auto offset = ParseInteger<uint64_t>(TakeWord(line), 16);
  const std::string_view device = TakeWord(line);
  const auto inode = ParseInteger<uint64_t>(TakeWord(line));
  if (!offset || !inode || !ParseHexPair(range, '-', mapping.start, mapping.end) ||
      !ParseHexPair(device, ':', mapping.major, mapping.minor)) {
    return std::nullopt;
  }
  mapping.file_offset = *offset;
  mapping.inode = *inode;
  line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
  // No record announces this page, and nothing runs in it.
  if (line == "[vsyscall]") return std::nullopt;
  constexpr std::string_view kNewline = "\\012";
  for (size_t at = 0; (at = line.find(kNewline)) != std::string_view::npos;) {
    mapping.path.append(line.substr(0, at)) += '\n';
    line.remove_prefix(at + kNewline.size());
  }
  mapping.path += line;
  return mapping;
}

// A line at a time, since most mappings are not executable and the file can be huge.
Result<std::vector<ScannedMapping>> ReadMappings(const std::string& task, Permission wanted) {
  PROFD_ASSIGN(const UniqueFd file, OpenFile(task + "/maps", O_RDONLY));
  char chunk[16384];
  const ssize_t root_length = readlink((task + "/root").c_str(), chunk, PATH_MAX);
  const std::string root(chunk, std::max<ssize_t>(root_length, 0));
  std::vector<ScannedMapping> mappings;
  std::string text;
  for (size_t path_bytes = 0; path_bytes < kMostPathBytes && text.size() < kLongestLine;) {
    const ssize_t got = read(file.get(), chunk, sizeof chunk);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return SystemError("cannot read a process's mappings");
    if (got == 0) break;
    text.append(chunk, got);
    const size_t whole_lines = text.rfind('\n') + 1;
    for (const auto line : Split(std::string_view(text).substr(0, whole_lines), '\n')) {
      std::optional<ScannedMapping> mapping = ParseLine(line, wanted);
      if (!mapping) continue;
      NormalizePath(root, mapping->path);
      path_bytes += mapping->path.size();
      mappings.push_back(*std::move(mapping));
    }
    text.erase(0, whole_lines);
  }
  return mappings;
}

}  // namespace

std::optional<TaskStat> ParseTaskStat(std::string_view text) {
  // The name may hold anything, parentheses and newlines too.
  const size_t open = text.find('(');
  const size_t close = text.rfind(')');
  if (open >= close || close == std::string_view::npos) return std::nullopt;
  const auto fields = Split(text.substr(close + 1), ' ');
  if (fields.size() < 20) return std::nullopt;
  TaskStat stat{std::string(text.substr(open + 1, std::min(close - open - 1, kNameLength))),
                ParseInteger<int32_t>(fields[1]).value_or(0),
                ParseInteger<uint32_t>(fields[6]).value_or(0),
                ParseInteger<uint64_t>(Trim(fields[19])).value_or(0)};
  if (fields.size() > 23) stat.start_of_code = ParseInteger<uint64_t>(fields[23]).value_or(0);
  if (fields.size() > 46) {
    stat.start_of_arguments = ParseInteger<uint64_t>(fields[45]).value_or(0);
    stat.end_of_arguments = ParseInteger<uint64_t>(fields[46]).value_or(0);
  }
  if (stat.start_ticks > kLatestStartTicks) return std::nullopt;
  // /proc appends what a worker did last, which is not part of its name and soon untrue.
  if ((stat.flags & kWorkqueueWorker) != 0 && !stat.name.starts_with("kworker/R")) {
    stat.name = stat.name.substr(0, stat.name.find_first_of("-+"));
  }
  return stat;
}

std::optional<ScannedMapping> ParseMapsLine(std::string_view line) {
  return ParseLine(line, kExecutable);
}

std::string ParseCgroupPath(std::string_view text) {
  // Where there are several hierarchies, container runtimes use all of them, and systemd only its
  // own and the unified one.
  constexpr std::string_view kPreferred[] = {"perf_event", "", "name=systemd", "cpu"};
  std::string best;
  size_t best_rank = std::size(kPreferred);
  for (std::string_view line : Split(text, '\n')) {
    line.remove_prefix(line.find(':') + 1);
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos) continue;
    const auto controllers =
        colon == 0 ? std::vector<std::string_view>{""} : Split(line.substr(0, colon), ',');
    const std::string_view path = line.substr(colon + 1);
    const size_t rank = std::ranges::find_first_of(kPreferred, controllers) - kPreferred;
    if (best.empty()) best = "/";
    if (path == "/" || rank >= best_rank) continue;
    best = path;
    best_rank = rank;
  }
  return best;
}

std::vector<int32_t> ListProcesses(const SystemRoots& roots) { return NumbersIn(roots.proc); }

ScannedProcess ScanProcess(const SystemRoots& roots, int32_t pid) {
  ScannedProcess scan{.pid = pid, .began = MonotonicNow()};
  const Nanos slept = BootNow() - MonotonicNow();
  const std::string tasks = fmt::format("{}/{}/task/", roots.proc, pid);
  bool kernel_thread = false;
  for (const int32_t tid : NumbersIn(tasks)) {
    auto stat = ParseTaskStat(ReadFile(fmt::format("{}{}/stat", tasks, tid)).value_or(""));
    if (!stat) continue;
    scan.threads.push_back({tid, std::move(stat->name), (stat->flags & kExiting) != 0});
    scan.program_at = std::max(scan.program_at, stat->start_of_code);
    if (tid != pid) continue;
    scan.parent_pid = stat->parent_pid;
    scan.born = static_cast<Nanos>(stat->start_ticks) * (kSecond / sysconf(_SC_CLK_TCK)) - slept;
    kernel_thread = (stat->flags & kKernelThread) != 0;
  }
  // A main thread that has ended shows no mappings, and any other may end while they are read.
  size_t tried = 0;
  for (const ScannedThread& thread : scan.threads) {
    if (thread.exiting) continue;
    if (kernel_thread || !scan.mappings.empty() || ++tried > kMostThreadsTried) break;
    auto mappings = ReadMappings(tasks + std::to_string(thread.tid), kExecutable);
    scan.denied = !mappings.ok() && mappings.error().code == Code::kPermissionDenied;
    if (mappings.ok()) scan.mappings = *std::move(mappings);
  }
  scan.ended = MonotonicNow();
  return scan;
}

std::vector<ScannedMapping> ReadOnlyMappings(const SystemRoots& roots, int32_t tid) {
  return ReadMappings(fmt::format("{}/{}", roots.proc, tid), kNotWritable).value_or({});
}

std::string ReadCgroupPath(const SystemRoots& roots, int32_t pid, int32_t tid) {
  const std::string task = fmt::format("{}/{}/task/{}", roots.proc, pid, tid);
  const std::string path = ParseCgroupPath(ReadFile(task + "/cgroup").value_or(""));
  // Version 1 shows an exiting task in the root cgroup.
  const auto stat = ParseTaskStat(ReadFile(task + "/stat").value_or(""));
  return stat && (stat->flags & kExiting) == 0 ? path : "";
}

}  // namespace profd
