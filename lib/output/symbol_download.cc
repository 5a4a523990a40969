#include "lib/output/symbol_download.h"

#include "lib/base/text.h"
#include "lib/output/perf_build_ids.h"
#include "lib/output/perf_cache_file.h"
#include "lib/symbols/table_key.h"

namespace profd {
namespace {

constexpr size_t kLongestBuildId = 64;

Result<std::string> CheckedBuildId(const v1::DownloadSymbolsRequest& request) {
  switch (request.kind()) {
    case v1::BINARY_KIND_KERNEL:
      return "";
    case v1::BINARY_KIND_UNSPECIFIED:
    case v1::BINARY_KIND_FILE:
    case v1::BINARY_KIND_VDSO:
      break;
    default:
      return Error{Code::kInvalidArgument,
                   "kind must be a file, the vdso or the kernel; for the names of JIT code and "
                   "of kernel modules, ask Snapshot for a bundle"};
  }
  const std::optional<std::string> build_id = FromHex(Trim(request.build_id()));
  if (!build_id || build_id->empty() || build_id->size() > kLongestBuildId) {
    return Error{Code::kInvalidArgument,
                 "build_id must be 2 to 128 hex digits, as in a snapshot's summary"};
  }
  return *build_id;
}

}  // namespace

Result<SymbolDownload> SymbolDownload::Find(Symbolizer& symbolizer,
                                            const v1::DownloadSymbolsRequest& request) {
  PROFD_ASSIGN(const std::string build_id, CheckedBuildId(request));
  if (!request.symbols_key().empty() && !ParseBinaryKey(request.symbols_key())) {
    return Error{Code::kInvalidArgument, "symbols_key is not one from a snapshot's summary"};
  }
  const bool kernel = request.kind() == v1::BINARY_KIND_KERNEL;
  std::string key = kernel ? KernelKey(symbolizer.boot_id()) : request.symbols_key();
  if (key.empty()) key = KeyOfPerfBuildId(symbolizer, build_id);
  const FoundTable found = symbolizer.Find(key);
  PROFD_TRY(symbolizer.status());
  if (!found.table && found.late) {
    return Error{Code::kFailedPrecondition,
                 "the daemon is still reading a binary's symbols; ask again later"};
  }
  if (!found.table || found.table->details().named == 0) {
    return Error{Code::kNotFound,
                 kernel ? "no kernel symbols are held for that boot"
                        : "no symbols are held for build ID " + ToHex(build_id) +
                              ": it has none, was never sampled, or passed symbols.disk"};
  }
  return SymbolDownload{found.table, build_id};
}

Status SymbolDownload::WriteTo(Sink& sink) const {
  // Without modules: perf keeps this file for every boot of the kernel, and theirs move.
  return build_id.empty() ? WriteKallsyms(*table, {}, sink)
                          : WriteSymbolElf(*table, build_id, sink);
}

}  // namespace profd
