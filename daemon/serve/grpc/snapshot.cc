#include "daemon/serve/grpc/snapshot.h"

#include <fmt/core.h>

#include "daemon/keep/symbols/symbol_store.h"
#include "daemon/serve/grpc/chunk_sink.h"
#include "daemon/serve/grpc/open_window.h"
#include "lib/base/sha256.h"
#include "lib/base/text.h"
#include "lib/output/snapshot_messages.h"
#include "lib/query/convert.h"

namespace profd {
namespace {

constexpr int kMaxListedBinaries = 4096;
// Keeps the summary under the 4 MiB that gRPC clients accept by default.
constexpr size_t kMaxListedBinaryBytes = 2 * kMiB;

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

  // Adds the size and the checksum to the summary, and sends it.
  Status Finish(v1::SnapshotSummary& summary) {
    PROFD_TRY(sink_.Flush());
    PROFD_TRY(SendHeaderOnce());
    summary.set_bytes(bytes_);
    summary.set_sha256(ToHex(checksum_.Finish()));
    *summary.mutable_now() = ToTimestamp(WallNow());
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
    checksum_.Add(chunk);
    bytes_ += chunk.size();
    v1::SnapshotResponse response;
    response.set_chunk(std::move(chunk));
    return call_.Send(response);
  }

  Call& call_;
  ChunkSink sink_;
  Sha256 checksum_;
  uint64_t bytes_ = 0;
  bool header_sent_ = false;
};

// `symbols` is null for a capture, which has its own.
void ListBinaries(const std::vector<ShownBinary>& binaries, SymbolStore* symbols,
                  v1::SnapshotSummary& summary) {
  size_t bytes = 0;
  size_t omitted = 0;
  for (const ShownBinary& binary : binaries) {
    v1::Binary message = ToProto(binary);
    const size_t size = message.ByteSizeLong();
    if (summary.binaries_size() == kMaxListedBinaries || bytes + size > kMaxListedBinaryBytes) {
      ++omitted;
      continue;
    }
    bytes += size;
    message.set_only_exported_symbols(symbols != nullptr &&
                                      message.kind() == v1::BINARY_KIND_FILE &&
                                      symbols->HasOnlyExports(message.symbols_key()));
    *summary.add_binaries() = std::move(message);
  }
  if (omitted > 0) {
    summary.add_warnings(fmt::format(
        "{} binaries are in the file but not in its summary; a bundle has the symbols of all",
        omitted));
  }
}

Result<v1::SnapshotSummary> WriteFile(const Window& window, const ExportRequest& request,
                                      Symbolizer& symbolizer, SymbolStore* symbols,
                                      FileStream& stream) {
  PROFD_ASSIGN(const WindowFacts facts, ReadFacts(window));
  PROFD_ASSIGN(const ExportResult result,
               Export(window, facts, request, symbolizer, stream.sink()));
  v1::SnapshotSummary summary;
  *summary.mutable_coverage() = ToCoverage(window, WithLostNames(facts, symbolizer.lacking()));
  *summary.mutable_host() = ToProto(facts.host);
  *summary.mutable_labels() = ToProto(request.labels);
  summary.set_samples(result.samples);
  for (const std::string& warning : result.warnings) summary.add_warnings(Printable(warning));
  ListBinaries(result.binaries, symbols, summary);
  PROFD_TRY(stream.Finish(summary));
  return summary;
}

}  // namespace

Status Snapshot(Backend& backend, Call& call, const v1::SnapshotRequest& request) {
  ExportRequest wanted;
  PROFD_ASSIGN(wanted.format, FromProto(request.format()));
  PROFD_ASSIGN(wanted.filter, FromProto(request.filter()));
  PROFD_ASSIGN(wanted.labels, FromProto(request.labels()));
  wanted.derive_build_ids = {request.derive_build_ids().begin(), request.derive_build_ids().end()};
  for (const auto config = backend.config.Get(); const auto& label : config->labels) {
    wanted.labels.insert(label);
  }
  PROFD_ASSIGN(Window window, OpenWindow(backend, call, request.window(), wanted.filter));
  return StreamExport(backend, call, std::move(window), wanted, "a snapshot");
}

Status StreamExport(Backend& backend, Call& call, Window window, const ExportRequest& request,
                    const std::string& subject, const std::string& symbols_directory) {
  window.cancelled = [&call] { return call.cancelled(); };
  return backend.exports.Run(call, [&](Call& supervised) -> Status {
    FileStream stream(supervised);
    const auto symbolizer = backend.symbols.NewSymbolizer(window.boot_id, symbols_directory);
    const Result<v1::SnapshotSummary> summary =
        WriteFile(window, request, *symbolizer,
                  symbols_directory.empty() ? &backend.symbols : nullptr, stream);
    const std::string what =
        fmt::format("{} of {} as {}", subject, Describe(window), FormatName(request.format));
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
