#include "daemon/serve/grpc/download_symbols.h"

#include "daemon/keep/captures/capture_service.h"
#include "daemon/keep/symbols/symbol_store.h"
#include "daemon/record/pipeline/recorder.h"
#include "daemon/serve/grpc/chunk_sink.h"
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

Status DownloadSymbols(Backend& backend, Call& call, const v1::DownloadSymbolsRequest& request) {
  PROFD_ASSIGN(const std::string build_id, CheckedBuildId(request));
  if (!request.symbols_key().empty() && !ParseBinaryKey(request.symbols_key())) {
    return Error{Code::kInvalidArgument, "symbols_key is not one from a snapshot's summary"};
  }
  const bool kernel = request.kind() == v1::BINARY_KIND_KERNEL;
  std::string boot_id =
      request.boot_id().empty() ? backend.recorder.host().boot_id : request.boot_id();
  OpenCapture capture;
  if (!request.capture_id().empty()) {
    PROFD_ASSIGN(capture, backend.captures.Open(request.capture_id()));
    boot_id = capture.window.boot_id;
  }

  return backend.exports.Run(call, [&](Call& supervised) -> Status {
    const auto symbolizer = backend.symbols.NewSymbolizer(boot_id, capture.symbols_directory);
    std::string key = kernel ? KernelKey(boot_id) : request.symbols_key();
    if (key.empty()) key = KeyOfPerfBuildId(*symbolizer, build_id);
    const FoundTable found = symbolizer->Find(key);
    PROFD_TRY(symbolizer->status());
    const TablePtr& table = found.table;
    if (!table && found.late) {
      return Error{Code::kFailedPrecondition,
                   "the daemon is still reading a binary's symbols; ask again later"};
    }
    if (!table || table->details().named == 0) {
      return Error{Code::kNotFound,
                   kernel ? "no kernel symbols are held for that boot"
                          : "no symbols are held for build ID " + ToHex(build_id) +
                                ": it has none, was never sampled, or passed symbols.disk"};
    }
    Audit(call.caller().name,
          kernel ? "took the kernel's symbols" : "took the symbols of build ID " + ToHex(build_id));
    ChunkSink sink([&](std::string chunk) {
      v1::DownloadSymbolsResponse response;
      response.set_chunk(std::move(chunk));
      return supervised.Send(response);
    });
    // Without modules: perf keeps this file for every boot of the kernel, and theirs move.
    PROFD_TRY(kernel ? WriteKallsyms(*table, {}, sink) : WriteSymbolElf(*table, build_id, sink));
    return sink.Flush();
  });
}

}  // namespace profd
