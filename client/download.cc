#include "client/download.h"

#include <fmt/core.h>

#include "client/build_id_cache.h"
#include "client/coverage.h"
#include "lib/base/units.h"

namespace profd::client {

class Downloader::CountingSink final : public Sink {
 public:
  CountingSink(Downloader& downloader, OutputFile& file) : downloader_(downloader), file_(file) {}

  void ExpectSize(uint64_t bytes) override { Count(0, bytes); }

  Status Write(std::string_view bytes) override {
    Count(bytes.size(), 0);
    return file_.Write(bytes);
  }

 private:
  void Count(uint64_t received, uint64_t expected) {
    // Whatever reads a pipe may be drawing on the same terminal.
    if (!file_.in_place()) downloader_.Count(received, expected);
  }

  Downloader& downloader_;
  OutputFile& file_;
};

Downloader::Downloader(Session& session, Destination destination, std::string capture_id)
    : session_(session), destination_(std::move(destination)), capture_id_(std::move(capture_id)) {}

void Downloader::Count(uint64_t received, uint64_t expected) {
  const std::lock_guard lock(mutex_);
  received_ += received;
  expected_ += expected;
  if (MonotonicNow() < next_progress_) return;
  next_progress_ = MonotonicNow() + 100 * kMillisecond;
  std::string line = "Receiving " + FormatSize(received_);
  if (expected_ > 0 && expected_ >= received_) {
    line += fmt::format(" of {} ({}%)", FormatSize(expected_), received_ * 100 / expected_);
  }
  session_.console.ShowProgress(line);
}

Status Downloader::Save(Source& source, HostOutcome& outcome, const Fetch& fetch) {
  const auto file = destination_.Open(session_.signals, outcome.host);
  if (file.ok()) return Save(source, outcome, **file, fetch);
  // Another directory would not help a user whom the daemon refuses too.
  if (file.error().code == Code::kPermissionDenied) PROFD_TRY(source.CheckAccess());
  return file.error();
}

Status Downloader::Save(Source& source, HostOutcome& outcome, OutputFile& file, const Fetch& fetch,
                        const Retry* retry) {
  CountingSink sink(*this, file);
  PROFD_ASSIGN(const v1::SnapshotSummary summary, fetch(sink, retry));
  const v1::Coverage& coverage = summary.coverage();
  const std::string cache = BuildIdCacheDirectory();
  const Retry again{coverage, destination_.fill_buildid_cache && !cache.empty()
                                  ? claims_.Claim(cache, summary)
                                  : std::vector<std::string>()};
  if (!again.derive_build_ids.empty()) {
    if (retry == nullptr && !file.in_place()) {
      PROFD_ASSIGN(const auto other, destination_.Open(session_.signals, outcome.host));
      return Save(source, outcome, *other, fetch, &again);
    }
    session_.console.Warn(fmt::format(
        "{}perf may misname {}, since its cache has another file with that build ID; write to a "
        "file with -o FILE",
        outcome.prefix, Counted(again.derive_build_ids.size(), "file")));
  }
  PROFD_TRY(Deliver(
      session_.console, file,
      fmt::format("{}, {}, {}", Counted(summary.samples(), "sample"), FormatSize(summary.bytes()),
                  DescribeSpan(coverage.held_start(), coverage.held_end())),
      outcome.json));
  outcome.json.AddFieldsOf(summary);
  outcome.complete = coverage.complete();
  WarnOfGaps(session_.console, outcome.prefix, coverage, summary.warnings());
  if (summary.samples() == 0 && summary.warnings().empty()) {
    session_.console.Warn(outcome.prefix + kNoSamples);
  }
  if (destination_.fill_buildid_cache) FillCache(source, summary, outcome);
  return {};
}

void Downloader::FillCache(Source& source, const v1::SnapshotSummary& summary,
                           HostOutcome& outcome) {
  const std::string& prefix = outcome.prefix;
  const std::string directory = BuildIdCacheDirectory();
  if (directory.empty()) return;
  const auto fetch = [&](const auto& request, Sink& sink) {
    return source.DownloadSymbols(request, sink);
  };
  const Result<size_t> added = FillBuildIdCache(directory, summary, capture_id_, fetch);
  if (!added.ok()) {
    if (added.error().system_errno == 0) outcome.complete = false;  // The daemon's failure.
    session_.console.Warn(fmt::format(
        "{}perf may lack some names, since its build-id cache was not filled: {}; a bundle (-o "
        "FILE.tar.zst) needs no cache, and --no-buildid-cache skips this",
        prefix, added.error().message));
  } else if (*added > 0) {
    session_.console.Note(fmt::format("{}Added {} to perf's cache in {}.", prefix,
                                      Counted(*added, "symbol file"), directory));
  }
}

Result<int> Downloader::Conclude(const std::vector<HostOutcome>& outcomes, bool strict) {
  if (destination_.path != kStandardOutput) return client::Conclude(session_, outcomes, strict);
  if (session_.json) session_.console.PrintAside(JsonOfOutcomes(session_, outcomes));
  return ExitStatusOf(outcomes, strict);
}

Status Deliver(Console& console, OutputFile& file, const std::string& description,
               JsonObject& json) {
  PROFD_TRY(file.Commit());
  json.Add("file", file.name());
  if (!file.earlier_renamed_to().empty()) {
    console.Note(
        fmt::format("Renamed the earlier {} to {}.", file.name(), file.earlier_renamed_to()));
    json.Add("earlier_file", file.earlier_renamed_to());
  }
  console.Note(fmt::format("Wrote {}: {}.", file.name(), description));
  return {};
}

}  // namespace profd::client
