#include "client/bundle_source.h"

#include <fcntl.h>
#include <unistd.h>

#include "client/command.h"
#include "lib/base/file.h"
#include "lib/base/proto_time.h"
#include "lib/base/text.h"
#include "lib/browse/browse.h"
#include "lib/explain/explain.h"
#include "lib/output/bundle_reader.h"
#include "lib/output/snapshot.h"
#include "lib/output/symbol_download.h"

namespace profd::client {
namespace {

class DescriptorSink final : public Sink {
 public:
  explicit DescriptorSink(int fd) : fd_(fd) {}
  Status Write(std::string_view bytes) override { return WriteAll(fd_, bytes); }

 private:
  int fd_;
};

// A daemon's recording comes here as a bundle. It is filtered here too, so that a capture's own
// filter can be told from the request's.
Result<Recording> Fetch(Source& source, const v1::SummarizeRequest& request) {
  v1::SnapshotRequest snapshot;
  *snapshot.mutable_window() = request.window();
  snapshot.set_capture_id(request.capture_id());
  snapshot.set_format(v1::FORMAT_BUNDLE);
  PROFD_ASSIGN(const UniqueFd file, NewMemfd("bundle"));
  DescriptorSink sink(file.get());
  PROFD_ASSIGN(const v1::SnapshotSummary summary, source.Snapshot(snapshot, sink));
  lseek(file.get(), 0, SEEK_SET);
  Result<KeptRecording> kept = ReadBundle(file.get());
  if (!kept.ok() && kept.error().code == Code::kFailedPrecondition) {
    return Error{Code::kUnimplemented, "this profd is too old for --baseline-input; upgrade it"};
  }
  if (!kept.ok()) return kept.error().Within("the window, which is fetched as a bundle");
  Recording& whole = kept->whole;
  const Window& window = whole.window;
  whole.not_kept_before = window.begin + window.wall_offset - NanosOf(summary.coverage().start());
  whole.not_kept_after = NanosOf(summary.coverage().end()) - window.end - window.wall_offset;
  kept->kind = "capture";  // Nothing else has a filter to refuse the request's by.
  return kept->Select({}, request.filter());
}

}  // namespace

Result<std::shared_ptr<BundleSource>> BundleSource::Open(const std::string& path) {
  const bool piped = path == "-";
  if (piped && isatty(STDIN_FILENO) == 1) {
    return UsageError("will not read a bundle from a terminal; name its file");
  }
  UniqueFd file;
  if (!piped) {
    PROFD_ASSIGN(file, OpenFile(path, O_RDONLY));
  }
  const std::string name = piped ? "standard input" : Printable(path);
  Result<KeptRecording> recording = ReadBundle(piped ? STDIN_FILENO : file.get());
  if (!recording.ok()) return recording.error().Within(name);
  return std::make_shared<BundleSource>(name, *std::move(recording));
}

std::unique_ptr<BundleSource> BundleSource::StoppedBy(std::stop_token stop) const {
  auto copy = std::make_unique<BundleSource>(name_, recording_);
  copy->recording_.whole.window.cancelled = [stop = std::move(stop)] {
    return stop.stop_requested();
  };
  return copy;
}

template <typename T>
Result<T> BundleSource::Explained(Result<T> result) const {
  if (result.ok()) return result;
  const Error& error = result.error();
  if (error.code == Code::kDataLoss) return error.Within(name_ + ": the bundle is damaged");
  // Its exit status would say that a daemon is unreachable.
  if (error.code == Code::kUnavailable) return Error{Code::kInternal, error.message};
  return error;
}

Result<v1::SummarizeResponse> BundleSource::Summarize(const v1::SummarizeRequest& request) {
  return Explained(recording_.Summarize(request));
}

Result<v1::ExplainResponse> BundleSource::Explain(const v1::ExplainRequest& request) {
  return Explained(profd::Explain(recording_, request));
}

Result<v1::Sheet> BundleSource::Browse(const v1::BrowseRequest& request) {
  PROFD_ASSIGN(const Recording part, recording_.Select(request.window(), request.filter()));
  return Explained(profd::Browse({&part, 1}, request));
}

Result<v1::SnapshotSummary> BundleSource::Snapshot(const v1::SnapshotRequest& request, Sink& sink) {
  PROFD_ASSIGN(const Recording part, recording_.Select(request.window(), request.filter()));
  return Explained(WriteSnapshot(part, request, sink));
}

Status BundleSource::DownloadSymbols(const v1::DownloadSymbolsRequest& request, Sink& sink) {
  // A bundle that claimed thousands of kernels would get a copy of its table for each.
  if (request.kind() == v1::BINARY_KIND_KERNEL && std::exchange(kernel_downloaded_, true)) {
    return Error{Code::kNotFound, "a bundle has one kernel"};
  }
  PROFD_ASSIGN(const auto file, SymbolDownload::Find(*recording_.whole.new_symbolizer(), request));
  return file.WriteTo(sink);
}

Result<v1::SummarizeResponse> BundleSource::DiffOf(Source& source,
                                                   const v1::SummarizeRequest& request) const {
  const auto* bundle = dynamic_cast<const BundleSource*>(&source);
  PROFD_ASSIGN(const Recording other,
               bundle != nullptr ? bundle->recording_.Select(request.window(), request.filter())
                                 : Fetch(source, request));
  Result<v1::SummarizeResponse> diff = recording_.DiffOf(other, request);
  const bool in_baseline = !diff.ok() && diff.error().message.starts_with("baseline");
  return (bundle == nullptr || in_baseline ? this : bundle)->Explained(std::move(diff));
}

}  // namespace profd::client
