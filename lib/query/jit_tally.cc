#include "lib/query/jit_tally.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/keep_largest.h"
#include "lib/base/text.h"

namespace profd {
namespace {

constexpr uint64_t kLargePercent = 10;
constexpr size_t kMostProcesses = 4096;
constexpr size_t kProcessesNamed = 3;

std::string RemedyFor(const Dictionary& dictionary, const StoredProcess& process) {
  const auto runs = [&](std::string_view program, std::string_view library) {
    return process.name == program ||
           std::ranges::any_of(process.placements, [&](const Placement& placement) {
             const StoredBinary& binary = dictionary.binaries[dictionary.modules[placement.module]];
             const std::string_view name = BaseName(binary.file.path);
             return name == program || name.starts_with(library);
           });
  };
  std::string remedy = fmt::format("have it write /tmp/perf-{}.map or a jitdump", process.key.pid);
  if (runs("java", "libjvm.so")) {
    remedy = fmt::format(
        "see in `profctl status` why its frames are not read, or run `jcmd {} Compiler.perfmap`, "
        "which names past samples too",
        process.key.pid);
  } else if (runs("node", "libnode.so")) {
    remedy = "start it with --perf-basic-prof";
  } else if (runs("dotnet", "libcoreclr.so")) {
    remedy = "start it with DOTNET_PerfMapEnabled=1";
  } else if (runs("beam.smp", "beam.")) {
    remedy = "start it with +JPperf true";
  }
  return fmt::format("for {} ({}), {}", Printable(process.name), process.key.pid, remedy);
}

}  // namespace

JitFlaws JitFlaws::Of(JitName::Verdict verdict) {
  using enum JitName::Verdict;
  return {verdict == kUnlisted, verdict == kInDoubt, verdict == kUndated};
}

JitFlaws& JitFlaws::operator|=(const JitFlaws& other) {
  return *this = {unlisted || other.unlisted, in_doubt || other.in_doubt, undated || other.undated};
}

void JitTally::AddUnlisted(const Dictionary& dictionary, const StoredProcess& process) {
  ++unlisted_;
  auto found = processes_.find(process.key);
  if (found == processes_.end()) {
    if (processes_.size() == kMostProcesses) return;
    found = processes_.emplace(process.key, Unlisted{RemedyFor(dictionary, process)}).first;
  }
  ++found->second.samples;
}

std::vector<std::string> JitTally::Warnings() const {
  const auto percent = [&](uint64_t part) { return 100 * part / std::max<uint64_t>(samples_, 1); };
  std::vector<std::string> warnings;
  if (percent(unlisted_) >= kLargePercent) {
    std::vector<const Unlisted*> largest;
    for (const auto& [key, process] : processes_) largest.push_back(&process);
    KeepLargest(largest, kProcessesNamed, &Unlisted::samples);
    std::string& text = warnings.emplace_back(fmt::format(
        "{}% of the samples are in or under JIT code without names", percent(unlisted_)));
    for (const Unlisted* process : largest) text += "; " + process->remedy;
  }
  if (percent(in_doubt_) >= kLargePercent) {
    warnings.push_back(fmt::format(
        "{}% of the samples are in or under JIT code without names, because the runtime reused "
        "its address at an unknown moment; a jitdump has exact times (node --perf-prof)",
        percent(in_doubt_)));
  }
  if (undated_ > 0) {
    warnings.push_back(fmt::format(
        "the JIT names in {} of {} samples are undated: their map was written at another time, so "
        "a name is wrong if the runtime reused its address in between",
        undated_, samples_));
  }
  return warnings;
}

}  // namespace profd
