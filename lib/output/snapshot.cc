#include "lib/output/snapshot.h"

#include <fmt/core.h>

#include "lib/base/sha256.h"
#include "lib/base/text.h"
#include "lib/query/convert.h"
#include "lib/query/filter_advice.h"
#include "lib/symbols/table_key.h"

namespace profd {
namespace {

constexpr int kMaxListedBinaries = 4096;
// Keeps the summary under the 4 MiB that gRPC clients accept by default.
constexpr size_t kMaxListedBinaryBytes = 2 * kMiB;

class MeasuringSink final : public Sink {
 public:
  explicit MeasuringSink(Sink& next) : next_(next) {}

  void ExpectSize(uint64_t bytes) override { next_.ExpectSize(bytes); }

  Status Write(std::string_view bytes) override {
    checksum_.Add(bytes);
    bytes_ += bytes.size();
    return next_.Write(bytes);
  }

  void Finish(v1::SnapshotSummary& summary) {
    summary.set_bytes(bytes_);
    summary.set_sha256(ToHex(checksum_.Finish()));
  }

 private:
  Sink& next_;
  Sha256 checksum_;
  uint64_t bytes_ = 0;
};

void ListBinaries(const std::vector<ShownBinary>& binaries, v1::SnapshotSummary& summary) {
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
    *summary.add_binaries() = std::move(message);
  }
  if (omitted > 0) {
    summary.add_warnings(fmt::format(
        "{} binaries are in the file but not in its summary; a bundle has the symbols of all",
        omitted));
  }
}

}  // namespace

Result<ExportFormat> FromProto(v1::Format format) {
  switch (format) {
    case v1::FORMAT_UNSPECIFIED:
    case v1::FORMAT_PERF:
      return ExportFormat::kPerf;
    case v1::FORMAT_PERF_PIPE:
      return ExportFormat::kPerfPipe;
    case v1::FORMAT_PPROF:
      return ExportFormat::kPprof;
    case v1::FORMAT_FOLDED:
      return ExportFormat::kFolded;
    case v1::FORMAT_HTML:
      return ExportFormat::kHtml;
    case v1::FORMAT_BUNDLE:
      return ExportFormat::kBundle;
    default:
      return Error{Code::kInvalidArgument, fmt::format("this profd knows no format {}; upgrade it",
                                                       static_cast<int>(format))};
  }
}

v1::Binary ToProto(const ShownBinary& shown) {
  const auto& [binary, build_id] = shown;
  static_assert(v1::BinaryKind_MAX == static_cast<int>(BinaryKind::kKernelSymbol),
                "the API numbers the kinds alike, and runtimes' functions are shown as files");
  v1::Binary message;
  message.set_kind(static_cast<v1::BinaryKind>(binary.file.kind));
  message.set_path(Printable(binary.file.path));
  if (message.path() != binary.file.path) message.set_raw_path(binary.file.path);
  const Identity& identity = binary.identity;
  message.set_build_id(ToHex(build_id));
  const bool has_none = identity.origin == IdOrigin::kContentHash;
  message.set_derived_build_id(has_none || build_id != identity.build_id);
  if (message.derived_build_id() && !has_none) message.set_own_build_id(ToHex(identity.build_id));
  message.set_digest(ToHex(identity.digest));
  if (HasFileOffsets(binary.file.kind) && !build_id.empty()) {
    message.set_symbols_key(BinaryKey(identity));
  }
  return message;
}

Result<v1::SnapshotSummary> WriteSnapshot(const Recording& recording,
                                          const v1::SnapshotRequest& request, Sink& sink) {
  ExportRequest wanted{
      .filter = recording.filter,
      .capture_id = recording.capture_id,
      .note = recording.note,
      .derive_build_ids = {request.derive_build_ids().begin(), request.derive_build_ids().end()}};
  PROFD_ASSIGN(wanted.format, FromProto(request.format()));
  PROFD_ASSIGN(wanted.labels, FromProto(request.labels()));
  wanted.labels.insert(recording.labels.begin(), recording.labels.end());

  const Window& window = recording.window;
  const auto symbolizer = recording.new_symbolizer();
  // --function may name an inlined one, whatever the format.
  if (wanted.filter.inlined && !wanted.filter.functions.empty()) {
    PROFD_TRY(symbolizer->LoadLines(window, wanted.filter));
  }
  MeasuringSink measured(sink);
  PROFD_ASSIGN(const WindowFacts facts, ReadFacts(window, recording.filter));
  PROFD_ASSIGN(const ExportResult result, Export(window, facts, wanted, *symbolizer, measured));

  v1::SnapshotSummary summary;
  measured.Finish(summary);
  *summary.mutable_coverage() = ToCoverage(window, WithLostNames(facts, symbolizer->lacking()));
  DeclareNotKept(recording, *summary.mutable_coverage());
  *summary.mutable_host() = ToProto(facts.host);
  *summary.mutable_labels() = ToProto(wanted.labels);
  summary.set_samples(result.samples);
  if (result.samples == 0) {
    PROFD_ASSIGN(const auto advice,
                 ExplainEmptyFilter(window, recording.filter, recording.kept_with, *symbolizer));
    summary.mutable_warnings()->Add(advice.begin(), advice.end());
  }
  for (const std::string& warning : result.warnings) summary.add_warnings(Printable(warning));
  ListBinaries(result.binaries, summary);
  *summary.mutable_now() = ToTimestamp(WallNow());
  return summary;
}

}  // namespace profd
