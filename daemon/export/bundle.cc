#include "export/bundle.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/sha256.h"
#include "base/text.h"
#include "export/bundle_archive.h"
#include "export/bundle_manifest.h"
#include "symbols/perf_cache_file.h"
#include "symbols/table_key.h"

namespace profd {
namespace {

constexpr size_t kPerfBuildIdBytes = 20;

// For what has no file of its own, or must not be taken for a file on the reader's machine.
std::string InventBuildId(std::string_view subject) {
  Sha256 hash;
  hash.Add(subject);
  return hash.Finish().substr(0, kPerfBuildIdBytes);
}

// perf's own cache links each ID to a folder named after the binary. Here no path that a profiled
// process chose becomes a path in the archive.
std::string CacheFileOf(const BundledBinary& binary) {
  const std::string hex = ToHex(binary.build_id.substr(0, kPerfBuildIdBytes));
  const std::string entry = fmt::format(".debug/.build-id/{}/{}", hex.substr(0, 2), hex.substr(2));
  // In a folder, perf would look for "kallsyms". Its older layout has the file in the link's place.
  if (binary.kind == BinaryKind::kKernelModule) return entry;
  return entry + (binary.kind == BinaryKind::kVdso ? "/vdso" : "/elf");
}

// Only other modules go into kallsyms, from which perf names a module only if it was loaded at the
// window's start and the kernel is sampled before it.
bool IsIdentifiedModule(const StoredBinary& binary) {
  return binary.file.kind == BinaryKind::kKernelModule && !binary.identity.build_id.empty();
}

class BundleWriter {
 public:
  BundleWriter(const Window& window, Symbolizer& symbolizer, BundleArchive& archive)
      : window_(window), symbolizer_(symbolizer), archive_(archive) {}

  Result<PerfDataResult> AddPerfData(WindowFacts facts, const Filter& filter,
                                     const std::vector<std::string>& command_line) {
    // Where the reader runs the same kernel, perf would prefer /proc/kallsyms to the bundle's,
    // though it lists another boot's modules, and to most users only zeros.
    const std::string kernel_key = KernelKey(window_.boot_id);
    kernel_ = symbolizer_.Table(kernel_key);
    if (kernel_) facts.host.kernel_build_id = InventBuildId(kernel_key);
    kernel_build_id_ = facts.host.kernel_build_id;

    const PerfDataOptions options{
        .command_line = command_line,
        .substitute = [this](const auto&... mapping) { return SubstituteJit(mapping...); }};
    PerfDataResult result;
    PROFD_TRY(archive_.AddFile("perf.data", [&](Sink& sink) -> Status {
      PROFD_ASSIGN(result, WritePerfData(window_, facts, filter, options, sink));
      return {};
    }));
    return result;
  }

  Status AddSymbols(const std::vector<StoredBinary>& binaries) {
    for (const StoredBinary& binary : binaries) {
      if (!HasFileOffsets(binary.file.kind) && !IsIdentifiedModule(binary)) continue;
      if (NameDependsOnProcess(binary)) continue;
      if (jit_paths_.contains(binary.file.path)) continue;
      PROFD_TRY(AddElf(symbolizer_.KeyOf(binary, {}),
                       {binary.file.kind, binary.file.path, binary.identity.build_id,
                        binary.identity.origin == IdOrigin::kContentHash}));
    }
    for (const auto& [key, jit] : jits_) {
      if (!jit.build_id.empty()) PROFD_TRY(AddElf(key, jit));
    }
    return AddKernel(binaries);
  }

  const std::vector<BundledBinary>& listed() const { return listed_; }

 private:
  // All of a process's JIT regions become mappings of one file, whose offsets are addresses.
  std::optional<SubstituteMapping> SubstituteJit(const StoredProcess& process,
                                                 const StoredBinary& binary,
                                                 const Placement& placement) {
    if (!NameDependsOnProcess(binary)) return std::nullopt;
    const auto [entry, added] = jits_.try_emplace(symbolizer_.KeyOf(binary, process));
    BundledBinary& jit = entry->second;
    if (added && symbolizer_.Table(entry->first)) {
      // The map grows, so another window's table must not pass for this one's.
      const std::string id = InventBuildId(fmt::format("{} {}", entry->first, window_.end));
      const std::string path =
          fmt::format("/jit/{}/jit-{}", ToHex(id.substr(0, 4)), process.key.pid);
      jit = {BinaryKind::kAnonymous, path, id, true};
      jit_paths_.insert(path);
    }
    if (jit.build_id.empty()) return std::nullopt;
    return SubstituteMapping{jit.path, jit.build_id, placement.start, placement.end,
                             placement.start};
  }

  Status AddElf(const std::string& key, BundledBinary binary) {
    const TablePtr table = symbolizer_.Table(key);
    if (table && table->header().symbols > 0) {
      binary.symbols = table->header().symbols;
      binary.file = CacheFileOf(binary);
      if (written_.insert(binary.file).second) {
        PROFD_TRY(archive_.AddFile(binary.file, [&](Sink& sink) {
          return WriteSymbolElf(*table, binary.build_id, sink);
        }));
      }
    }
    listed_.push_back(std::move(binary));
    return {};
  }

  Status AddKernel(const std::vector<StoredBinary>& binaries) {
    const std::string file =
        kernel_ ? fmt::format(".debug/[kernel.kallsyms]/{}/kallsyms", ToHex(kernel_build_id_)) : "";
    listed_.push_back({BinaryKind::kKernel, "[kernel.kallsyms]", kernel_build_id_,
                       kernel_ != nullptr, file, kernel_ ? kernel_->header().symbols : 0});
    std::vector<ModuleTable> modules;
    for (const StoredBinary& binary : binaries) {
      if (binary.file.kind != BinaryKind::kKernelModule || IsIdentifiedModule(binary)) continue;
      BundledBinary& module = listed_.emplace_back(
          BundledBinary{binary.file.kind, binary.file.path, binary.identity.build_id});
      if (TablePtr table = symbolizer_.Table(symbolizer_.KeyOf(binary, {}))) {
        module.file = file;
        module.symbols = table->header().symbols;
        modules.push_back({binary.file.path, std::move(table)});
      }
    }
    if (!kernel_) return {};
    return archive_.AddFile(file,
                            [&](Sink& sink) { return WriteKallsyms(*kernel_, modules, sink); });
  }

  const Window& window_;
  Symbolizer& symbolizer_;
  BundleArchive& archive_;
  TablePtr kernel_;
  std::string kernel_build_id_;
  std::map<std::string, BundledBinary> jits_;  // By key; without a build ID if there is no table.
  std::set<std::string> jit_paths_;
  std::set<std::string> written_;
  std::vector<BundledBinary> listed_;
};

}  // namespace

Result<PerfDataResult> WriteBundle(const Window& window, const WindowFacts& facts,
                                   const Filter& filter, Symbolizer& symbolizer,
                                   const BundleOptions& options, Sink& sink) {
  // A file from the future makes tar complain.
  const Nanos wall_time = std::min(window.end + window.wall_offset, WallNow());
  PROFD_ASSIGN(const auto archive, BundleArchive::Open(sink, wall_time));
  BundleWriter writer(window, symbolizer, *archive);
  PROFD_ASSIGN(PerfDataResult result, writer.AddPerfData(facts, filter, options.command_line));
  PROFD_TRY(writer.AddSymbols(result.binaries));
  if (options.write_report) PROFD_TRY(archive->AddFile("report.html", options.write_report));
  PROFD_TRY(archive->AddFile("manifest.json", [&](Sink& file) {
    return file.Write(
        BundleManifest(window, facts, options.labels, result.samples, writer.listed()));
  }));
  PROFD_TRY(archive->Finish());
  return result;
}

}  // namespace profd
