// The text of /proc and /sys. The input is the name of a kind of file, and then its content.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "daemon/record/process/cgroups.h"
#include "daemon/record/process/kernel_reader.h"
#include "daemon/record/process/proc_reader.h"
#include "daemon/record/process/proc_status.h"
#include "daemon/record/process/script_name.h"
#include "daemon/watch/host_files.h"
#include "fuzz/symbol_checks.h"
#include "lib/base/bytes.h"
#include "lib/base/text.h"
#include "support/paths.h"
#include "worker/names/kallsyms.h"

namespace profd::fuzz {
namespace {

// Its fields after the name are those of a running task.
std::string StatLine(std::string_view name) {
  return fmt::format("7 ({}) R 1 7 7 0 -1 4194304 0 0 0 0 5 2 0 0 20 0 1 0 4242 9000 3\n", name);
}

// Stands for /proc, /sys and the cgroup mount. Each file of the input's kind shows the input.
class KernelFiles {
 public:
  KernelFiles() {
    directory_.Write("cgroup.controllers", "");
    directory_.Write("fs/cgroup/cgroup.controllers", "");
    directory_.Write("8/task/8/stat", StatLine("mapper"));
    for (const char* name :
         {"7/task/7/stat", "8/task/8/maps", "8/task/8/cgroup", "self/cgroup", "kallsyms", "stat",
          "pressure", "a/cpu.max", "a/cpuset.cpus.effective"}) {
      std::filesystem::remove(directory_.Write(name, ""));
      std::filesystem::create_symlink(PathOf(content_), directory_ / name);
    }
    std::filesystem::create_symlink("/jail", directory_ / "8/task/8/root");
  }

  void Show(std::string_view text) const {
    Expect(ftruncate(content_.get(), 0) == 0);
    Expect(text.empty() || pwrite(content_.get(), text.data(), text.size(), 0) == std::ssize(text));
  }
  const std::string& path() const { return directory_.path(); }
  SystemRoots roots() const { return {path(), path()}; }

 private:
  test::TempDir directory_;
  UniqueFd content_ = FileWith("");
};

bool IsOrdered(const std::vector<KernelRange>& ranges) {
  return std::ranges::all_of(ranges, [](const auto& range) { return range.start <= range.end; }) &&
         std::ranges::adjacent_find(
             ranges, [](const auto& a, const auto& b) { return a.end > b.start; }) == ranges.end();
}

// Users choose only names. Whatever they choose must come back, and disturb no other field.
bool CheckChosenName(std::string_view name) {
  name = name.substr(0, name.find('\0'));
  const std::optional<TaskStat> stat = ParseTaskStat(StatLine(name.substr(0, 15)));
  Expect(stat && stat->name == name.substr(0, 15) && stat->parent_pid == 1 &&
         stat->start_ticks == 4242);

  std::string escaped;
  for (const char c : name) escaped += c == '\n' ? "\\012" : std::string(1, c);
  const auto mapping = ParseMapsLine("1000-2000 r-xp 00003000 fd:01 77     /" + escaped);
  Expect(mapping && mapping->start == 0x1000 && mapping->inode == 77);
  // The kernel shows a newline and its escape alike.
  Expect(mapping->path.substr(1) == name || name.find("\\012") != std::string_view::npos);

  const std::string cgroup = "/" + std::string(name.substr(0, name.find('\n')));
  Expect(ParseCgroupPath("2:cpu,cpuacct:/\n0::" + cgroup + "\n") == cgroup);
  return true;
}

bool CheckKallsyms(std::string_view text, const KernelFiles& files) {
  const KernelLayout layout = ReadKernelLayout(files.roots());
  Expect(IsOrdered(layout.generated_code));
  const Result<SymbolList> list = ReadKernelSymbols(FileWith(text).get());
  if (!Accepted(list)) return false;
  CheckedTableOf(*list);
  const CodeSegment& code = list->segments.at(0);
  for (const RawSymbol& symbol : list->symbols) {
    Expect(code.Contains(symbol.start) && code.Contains(symbol.end - 1));
  }
  return layout.text.start != 0;
}

// A script is a bounded piece of one word, and no word after it can change it.
bool CheckCommandLine(std::string_view text) {
  const std::string_view binary = TakePart(text);
  const std::string_view name = TakePart(text);
  const std::string script = ScriptOf({binary, name, text});
  Expect(script.size() <= kLongestScriptName && script.find('\0') == std::string::npos &&
         text.find(script) != std::string_view::npos);
  const size_t first_word = text.find('\0');
  if (first_word != std::string_view::npos && name == BaseName(binary).substr(0, 15)) {
    using namespace std::string_literals;
    const std::string with_code = std::string(text).insert(first_word, "\0--eval\0x"s);
    Expect(ScriptOf({binary, name, with_code}).empty());
    Expect(script.empty() || ScriptOf({binary, name, std::string(text) + "\0x\0"s}) == script);
  }
  return !script.empty();
}

bool RunProcText(std::string_view text) {
  static const KernelFiles files;
  const std::string_view kind = TakePart(text);
  files.Show(text);
  if (kind == "name") return CheckChosenName(text);
  if (kind == "cmdline") return CheckCommandLine(text);
  if (kind == "kallsyms") return CheckKallsyms(text, files);
  if (kind == "maps") return !ScanProcess(files.roots(), 8).mappings.empty();
  if (kind == "task stat") {
    const std::optional<TaskStat> stat = ParseTaskStat(text);
    Expect(!stat || stat->start_ticks < kNever / (kSecond / 100));
    return !ScanProcess(files.roots(), 7).threads.empty();
  }
  if (kind == "status") return !StatusNumbers(text, "NSpid").empty();
  if (kind == "notes") return !BuildIdInNotes(text).empty();
  if (kind == "stat") {
    CounterFile stat(files.path() + "/stat");
    return Accepted(ReadCpuTimes(stat));
  }
  if (kind == "pressure") return Accepted(ReadStallTime(files.path() + "/pressure"));
  if (kind == "vmstat") return FindKeyed(text, "oom_kill").has_value();
  if (kind == "cgroup") {
    UnifiedHierarchyForSamples(files.roots());
    return !ReadCgroupPath(files.roots(), 8, 8).empty();
  }
  if (kind == "modules") {
    const std::vector<KernelRange> modules = ParseModules(text);
    Expect(IsOrdered(modules));
    return !modules.empty();
  }
  if (kind == "cpu.max") {
    const CgroupTree tree({files.path(), files.path()});
    Expect(tree.Allowance("/a") > 0);
    return tree.Quota("/a").has_value();
  }
  return false;
}

std::string CommandLineSeed(std::string_view binary, std::string_view name, std::string words) {
  std::ranges::replace(words, ' ', '\0');
  return JoinParts({"cmdline", binary, name, words + '\0'});
}

std::vector<std::string> ProcTextSeeds() {
  std::string notes;
  for (const uint32_t word : {4, 2, 6, 0x6e6558, 1, 4, 4, 3, 0x554e47, 0x1234}) PutRaw(notes, word);
  return {
      JoinParts({"name", "a) S 9 (\nb\\01 :c (deleted)"}),
      JoinParts(
          {"kallsyms",
           "0000000000000000 A fixed_percpu_data\nffffffff81000000 T _stext\n"
           "ffffffff81000000 T _text\nffffffff81000040 t handle_softirqs.cold\n"
           "ffffffff81000080 W weak\nffffffff81000090 d data\n"
           "ffffffff81000100 T __irqentry_text_start\nffffffff81000200 T __irqentry_text_end\n"
           "ffffffff81000300 T _etext\nffffffffc0000000 t ext4_read\t[ext4]\n"
           "ffffffffc0100000 t bpf_prog_1\t[bpf]\n"
           "ffffffffc0100400 t ftrace_trampoline\t[__builtin__ftrace]\n"}),
      JoinParts({"maps",
                 "1000-2000 r-xp 00001000 fd:01 77    /jail/bin/a\\012b (deleted)\n"
                 "2000-3000 rw-p 00000000 00:00 0     [heap]\n3000-4000 rwxp 00000000 00:00 0\n"
                 "ffffffffff600000-ffffffffff601000 --xp 00000000 00:00 0  [vsyscall]\n"}),
      JoinParts({"task stat", StatLine("app")}),
      JoinParts(
          {"task stat",
           "7 (kworker/0:1-events) I 2 0 0 0 -1 69238880 0 0 0 0 0 9 0 0 20 0 1 0 300000000000"}),
      JoinParts({"status", "Name:\tapp\nUid:\t1\t2\t3\t4\nNSpid:\t700\t7\nThreads:\t1\n"}),
      CommandLineSeed("python3.11", "python3.11", "python3 -uW ignore -Xdev -m a.b x"),
      CommandLineSeed("java", "java", "java -Da=b -cp c --add-opens=d -jar e/f.jar @g"),
      CommandLineSeed("node", "node", "node --require a --no-warnings -- b.js"),
      CommandLineSeed("bash", "bash", "-bash -eo pipefail +x - a.sh"),
      CommandLineSeed("perl", "perl", "perl -0777 -i.bak -I lib a.pl"),
      CommandLineSeed("guile", "job", "/bin/guile -s ./job x"),
      JoinParts({"notes", notes}),
      JoinParts({"stat", "cpu  10 2 30 400 5 6 7 8 0 0\ncpu0 1 2 3\n"}),
      JoinParts({"pressure", "some avg10=0.00 avg60=0.10 avg300=0.00 total=1234\nfull total=1\n"}),
      JoinParts({"vmstat", "pgfault 12\noom_kill 3\n"}),
      JoinParts({"cgroup", "5:perf_event:/\n4:cpu,cpuacct:/a\n1:name=systemd:/b:c\n0::/d.slice\n"}),
      JoinParts({"modules",
                 "ext4 983040 1 - Live 0xffffffffc0000000\n"
                 "jbd2 16384 1 ext4, Live 0xffffffffc0010000 (E)\n"}),
      JoinParts({"cpu.max", "50000 100000\n"})};
}

}  // namespace

Target ProcTextTarget() { return {"proc_text", RunProcText, ProcTextSeeds}; }

}  // namespace profd::fuzz
