#include "lib/output/perf_data.h"

#include <algorithm>
#include <cstdlib>

#include "lib/base/machine.h"
#include "lib/output/perf_body.h"
#include "lib/output/perf_header.h"
#include "lib/symbols/function_filter.h"

namespace profd {
namespace {

// The host's own perf, which has its kernel's version, must be able to read the file.
bool HostPerfIsAtLeast5(long minor, const std::string& kernel_release) {
  char* end = nullptr;
  const long major = std::strtol(kernel_release.c_str(), &end, 10);
  return major != 5 || *end != '.' || std::strtol(end + 1, nullptr, 10) >= minor;
}

// At time 0, so that perf takes it before anything else.
Status WritePrologue(const HostInfo& host, const std::vector<StoredBinary>& modules,
                     PerfRecordWriter& out) {
  // Where its addresses were hidden, the offset of 0 keeps perf from relocating the kernel.
  constexpr uint64_t kKernelHalf = uint64_t{1} << 63;
  const bool hidden = host.kernel_start == 0;
  const std::string_view start = KernelStartSymbol(MachineNamed(host.architecture));
  out.KernelMap(std::string("[kernel.kallsyms]").append(start),
                hidden ? kKernelHalf : host.kernel_start, hidden ? UINT64_MAX : host.kernel_end,
                host.kernel_start);
  for (const StoredBinary& module : modules) {
    out.KernelMap(module.file.path, module.start, module.end, 0);
  }
  return out.EndRound(true);
}

}  // namespace

std::vector<std::string> AllWarnings(const PerfDataResult& result, const Symbolizer& symbolizer) {
  std::vector<std::string> warnings = symbolizer.Warnings();
  std::ranges::copy(result.warnings, std::back_inserter(warnings));
  return warnings;
}

Result<PerfDataResult> WritePerfData(const Window& window, const WindowFacts& facts,
                                     const Filter& filter, const PerfDataOptions& options,
                                     Symbolizer& symbolizer, Sink& sink) {
  PerfFileFacts file{.host = facts.host,
                     .command_line = options.command_line,
                     .cgroups = HostPerfIsAtLeast5(7, facts.host.kernel_release),
                     .clock_data = HostPerfIsAtLeast5(9, facts.host.kernel_release),
                     .reference_time = std::max<Nanos>(facts.held_begin, 0),
                     .wall_offset = window.wall_offset};
  std::ranges::copy_if(facts.events, std::back_inserter(file.events),
                       [&](const EventInfo& event) { return filter.Matches(event); });

  PerfRecordWriter counter(nullptr, file.cgroups);
  KeptSegments kept;
  const auto read_into = [&](PerfBody& visitor) {
    FunctionFilter filtered(filter, symbolizer, visitor);
    return ReadSamples(window, filter, filtered, &kept);
  };
  std::vector<StoredBinary> modules;
  PerfBuildIds build_ids(symbolizer, options.derive_build_ids);
  PerfJit jit(symbolizer, options.jit_files);
  PerfRuntimes runtimes;
  PerfDataResult result;
  {
    PerfBody rehearsal(window, facts, filter, build_ids, jit, runtimes, file.events, counter);
    PROFD_TRY(read_into(rehearsal));
    PROFD_TRY(rehearsal.Finish());
    result = {rehearsal.samples(), rehearsal.SampledBinaries(), {}, rehearsal.Warnings()};
    std::ranges::copy(facts.remarks, std::back_inserter(result.warnings));
    modules = rehearsal.early_modules();
    file.first_sample = rehearsal.first_sample();
    file.last_sample = rehearsal.last_sample();
  }
  for (const ShownBinary& shown : result.binaries) symbolizer.ExpectTableOf(shown.binary);
  PROFD_ASSIGN(const std::vector<StoredBinary> invented, runtimes.Finish(symbolizer));
  // First, since a summary lists only so many.
  for (const StoredBinary& binary : invented) {
    result.binaries.insert(result.binaries.begin(), {binary, binary.identity.build_id});
  }
  for (const auto& [binary, build_id] : result.binaries) {
    file.binaries.emplace_back(binary).identity.build_id = build_id;
  }
  PROFD_TRY(symbolizer.status());
  PROFD_TRY(WritePrologue(facts.host, modules, counter));
  file.data_bytes = counter.bytes();

  const PerfFileFrame frame = options.pipe ? FramePipe(file) : FrameSeekableFile(file);
  sink.ExpectSize(frame.before.size() + file.data_bytes + frame.after.size());
  PROFD_TRY(sink.Write(frame.before));
  PerfRecordWriter out(&sink, file.cgroups);
  PROFD_TRY(WritePrologue(facts.host, modules, out));
  PerfBody body(window, facts, filter, build_ids, jit, runtimes, file.events, out);
  PROFD_TRY(read_into(body));
  PROFD_TRY(body.Finish());
  if (out.bytes() != file.data_bytes) {
    return Error{Code::kUnavailable, "the recording changed on disk while it was read; try again"};
  }
  if (!frame.after.empty()) PROFD_TRY(sink.Write(frame.after));
  result.jit_files = jit.TakeFiles();
  return result;
}

}  // namespace profd
