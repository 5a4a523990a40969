#include "lib/output/bundle.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "lib/base/text.h"
#include "lib/output/bundle_archive.h"
#include "lib/output/bundle_manifest.h"
#include "lib/output/bundle_recording.h"
#include "lib/output/perf_cache_file.h"
#include "lib/symbols/symbol_table.h"
#include "lib/symbols/table_key.h"

namespace profd {
namespace {

// perf's own cache links each ID to a folder named after the binary. Here no path that a profiled
// process chose becomes a path in the archive.
std::string CacheFileOf(const BundledBinary& binary) {
  const std::string hex = ToHex(binary.perf_build_id.substr(0, kPerfBuildIdBytes));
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

  Result<PerfDataResult> AddPerfData(WindowFacts facts, const ExportRequest& request) {
    // Where the reader runs the same kernel, perf would prefer /proc/kallsyms to the bundle's,
    // though it lists another boot's modules, and to most users only zeros.
    const std::string kernel_key = KernelKey(window_.boot_id);
    kernel_ = symbolizer_.Find(kernel_key).table;
    if (kernel_) facts.host.kernel_build_id = DeriveBuildId(kernel_key);
    kernel_build_id_ = facts.host.kernel_build_id;

    const PerfDataOptions options{.command_line = CommandLineOf(request), .jit_files = true};
    PerfDataResult result;
    PROFD_TRY(archive_.AddFile("perf.data", [&](Sink& sink) -> Status {
      PROFD_ASSIGN(result,
                   WritePerfData(window_, facts, request.filter, options, symbolizer_, sink));
      return {};
    }));
    return result;
  }

  Status AddSymbols(const PerfDataResult& written) {
    for (const ShownBinary& shown : written.binaries) {
      const StoredBinary& binary = shown.binary;
      if (!HasFileOffsets(binary.file.kind) && !IsIdentifiedModule(binary)) continue;
      if (!NameDependsOnProcess(binary)) PROFD_TRY(AddElf(shown, symbolizer_.TableOf(binary, {})));
    }
    for (const JitFile& jit : written.jit_files) {
      PROFD_ASSIGN(const std::string bytes, EncodeTable(jit.symbols));
      PROFD_ASSIGN(const TablePtr table, TableFromBytes(bytes));
      PROFD_TRY(AddElf({jit.binary, jit.binary.identity.build_id}, table));
    }
    PROFD_TRY(AddKernel(written.binaries));
    return symbolizer_.status();
  }

  const std::vector<BundledBinary>& listed() const { return listed_; }

 private:
  static BundledBinary Describe(const ShownBinary& shown) {
    const auto& [file, identity, start, end] = shown.binary;
    return {file.kind, file.path, identity.build_id, identity.origin == IdOrigin::kContentHash,
            shown.build_id};
  }

  Status AddElf(const ShownBinary& shown, const TablePtr& table) {
    BundledBinary binary = Describe(shown);
    if (table && table->details().named > 0) {
      binary.symbols = table->details().named;
      binary.file = CacheFileOf(binary);
      if (written_.insert(binary.file).second) {
        PROFD_TRY(archive_.AddFile(binary.file, [&](Sink& sink) {
          return WriteSymbolElf(*table, binary.perf_build_id, sink);
        }));
      }
    }
    listed_.push_back(std::move(binary));
    return {};
  }

  Status AddKernel(const std::vector<ShownBinary>& binaries) {
    const std::string file =
        kernel_ ? fmt::format(".debug/[kernel.kallsyms]/{}/kallsyms", ToHex(kernel_build_id_)) : "";
    listed_.push_back({BinaryKind::kKernel, "[kernel.kallsyms]", kernel_build_id_,
                       kernel_ != nullptr, kernel_build_id_, file,
                       kernel_ ? kernel_->header().symbols : 0});
    std::vector<ModuleTable> modules;
    for (const ShownBinary& shown : binaries) {
      const StoredBinary& binary = shown.binary;
      if (binary.file.kind != BinaryKind::kKernelModule || IsIdentifiedModule(binary)) continue;
      BundledBinary& module = listed_.emplace_back(Describe(shown));
      if (TablePtr table = symbolizer_.TableOf(binary, {})) {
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
  std::set<std::string> written_;
  std::vector<BundledBinary> listed_;
};

}  // namespace

Result<PerfDataResult> WriteBundle(const Window& window, const WindowFacts& facts,
                                   const ExportRequest& request,
                                   std::span<const v1::Finding> findings, Symbolizer& symbolizer,
                                   const std::function<Status(Sink&)>& write_report, Sink& sink) {
  // A file from the future makes tar complain.
  const Nanos wall_time = std::min(window.end + window.wall_offset, WallNow());
  PROFD_ASSIGN(const auto archive, BundleArchive::Open(sink, wall_time));
  // First, so that a reader of it need not unpack the rest.
  PROFD_ASSIGN(const auto remarks, AddRecording(window, request, symbolizer, *archive));
  BundleWriter writer(window, symbolizer, *archive);
  PROFD_ASSIGN(PerfDataResult result, writer.AddPerfData(facts, request));
  std::ranges::copy(remarks, std::back_inserter(result.warnings));
  PROFD_TRY(writer.AddSymbols(result));
  PROFD_TRY(archive->AddFile("report.html", write_report));
  const BundleContents contents{result.samples, writer.listed(), AllWarnings(result, symbolizer),
                                findings};
  PROFD_TRY(archive->AddFile("manifest.json", [&](Sink& file) {
    return file.Write(
        BundleManifest(window, WithLostNames(facts, symbolizer.lacking()), request, contents));
  }));
  PROFD_TRY(archive->Finish());
  return result;
}

}  // namespace profd
