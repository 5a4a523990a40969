#include "daemon/serve/grpc/download_symbols.h"

#include "daemon/keep/symbols/symbol_store.h"
#include "daemon/record/pipeline/recorder.h"
#include "daemon/serve/grpc/chunk_sink.h"
#include "daemon/serve/grpc/open_window.h"
#include "lib/base/text.h"
#include "lib/output/symbol_download.h"

namespace profd {

Status DownloadSymbols(Backend& backend, Call& call, const v1::DownloadSymbolsRequest& request) {
  const std::string boot_id =
      request.boot_id().empty() ? backend.recorder.host().boot_id : request.boot_id();
  Recording source{.new_symbolizer = [&] { return backend.symbols.NewSymbolizer(boot_id); }};
  if (!request.capture_id().empty()) {
    PROFD_ASSIGN(const KeptRecording capture, OpenKept(backend, call, request.capture_id()));
    source = capture.whole;
  }

  return backend.exports.Run(call, [&](Call& supervised) -> Status {
    PROFD_ASSIGN(const auto file, SymbolDownload::Find(*source.new_symbolizer(), request));
    Audit(call.caller().name, file.build_id.empty()
                                  ? "took the kernel's symbols"
                                  : "took the symbols of build ID " + ToHex(file.build_id));
    ChunkSink sink([&](std::string chunk) {
      v1::DownloadSymbolsResponse response;
      response.set_chunk(std::move(chunk));
      return supervised.Send(response);
    });
    PROFD_TRY(file.WriteTo(sink));
    return sink.Flush();
  });
}

}  // namespace profd
