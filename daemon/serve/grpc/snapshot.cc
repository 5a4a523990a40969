#include "daemon/serve/grpc/snapshot.h"

#include <fmt/core.h>

#include "daemon/keep/symbols/symbol_store.h"
#include "daemon/serve/grpc/chunk_sink.h"
#include "daemon/serve/grpc/open_window.h"
#include "lib/output/snapshot.h"
#include "lib/query/convert.h"

namespace profd {
namespace {

std::string_view FormatName(ExportFormat format) {
  constexpr std::string_view kNames[] = {"perf", "perf pipe", "pprof", "folded", "html", "bundle"};
  return kNames[static_cast<size_t>(format)];
}

// A file as SnapshotResponse messages: the header, the chunks, the summary.
class FileStream {
 public:
  explicit FileStream(Call& call)
      : call_(call), sink_([this](std::string chunk) { return SendChunk(std::move(chunk)); }) {}

  Sink& sink() { return sink_; }
  uint64_t bytes() const { return bytes_; }

  Status Finish(const v1::SnapshotSummary& summary) {
    PROFD_TRY(sink_.Flush());
    PROFD_TRY(SendHeaderOnce());
    v1::SnapshotResponse response;
    *response.mutable_summary() = summary;
    return call_.Send(response);
  }

 private:
  Status SendHeaderOnce() {
    if (std::exchange(header_sent_, true)) return {};
    v1::SnapshotResponse response;
    response.mutable_header()->set_expected_bytes(sink_.expected_bytes());
    return call_.Send(response);
  }

  Status SendChunk(std::string chunk) {
    PROFD_TRY(SendHeaderOnce());
    bytes_ += chunk.size();
    v1::SnapshotResponse response;
    response.set_chunk(std::move(chunk));
    return call_.Send(response);
  }

  Call& call_;
  ChunkSink sink_;
  uint64_t bytes_ = 0;
  bool header_sent_ = false;
};

Result<Recording> Open(Backend& backend, const Call& call, const v1::SnapshotRequest& request) {
  if (request.capture_id().empty()) {
    return OpenLive(backend, call, request.window(), request.filter());
  }
  PROFD_ASSIGN(const KeptRecording capture, OpenKept(backend, call, request.capture_id()));
  return capture.Select(request.window(), request.filter());
}

Result<v1::SnapshotSummary> Send(SymbolStore& symbols, const Recording& recording,
                                 const v1::SnapshotRequest& request, FileStream& stream) {
  PROFD_ASSIGN(v1::SnapshotSummary summary, WriteSnapshot(recording, request, stream.sink()));
  // A capture has its own tables, which may have more.
  if (recording.capture_id.empty()) {
    for (v1::Binary& binary : *summary.mutable_binaries()) {
      binary.set_only_exported_symbols(binary.kind() == v1::BINARY_KIND_FILE &&
                                       symbols.HasOnlyExports(binary.symbols_key()));
    }
  }
  PROFD_TRY(stream.Finish(summary));
  return summary;
}

}  // namespace

Status Snapshot(Backend& backend, Call& call, const v1::SnapshotRequest& request) {
  // Before the wait for the window's end.
  PROFD_ASSIGN(const ExportFormat format, FromProto(request.format()));
  PROFD_TRY(FromProto(request.labels()));
  PROFD_ASSIGN(const Recording recording, Open(backend, call, request));
  const std::string what =
      fmt::format("{} of {} as {}",
                  recording.capture_id.empty() ? "a snapshot" : "capture " + recording.capture_id,
                  Describe(recording.window), FormatName(format));
  return backend.exports.Run(call, [&](Call& supervised) -> Status {
    FileStream stream(supervised);
    const Result<v1::SnapshotSummary> summary = Send(backend.symbols, recording, request, stream);
    if (summary.ok()) {
      Audit(call.caller().name,
            fmt::format("took {}: {} samples, {} bytes, sha256 {}", what, summary->samples(),
                        summary->bytes(), summary->sha256()));
      return {};
    }
    if (stream.bytes() > 0) {
      Audit(call.caller().name, fmt::format("took up to {} bytes of {}, and then {}",
                                            stream.bytes(), what, summary.error().message));
    }
    return summary.error();
  });
}

}  // namespace profd
