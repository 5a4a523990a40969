// Bundles, from the file to every answer. The input is a .tar.zst, a tar, or the files of the
// recording, whose checksums are then put right so that they hide no decoder.
#include <algorithm>

#include "fuzz/fuzz.h"
#include "fuzz/segment_parts.h"
#include "lib/base/bytes.h"
#include "lib/base/compress.h"
#include "lib/base/text.h"
#include "lib/browse/browse.h"
#include "lib/explain/explain.h"
#include "lib/output/bundle_archive.h"
#include "lib/output/bundle_index.h"
#include "lib/output/bundle_reader.h"
#include "lib/output/bundle_unpacker.h"
#include "lib/output/snapshot.h"
#include "lib/recording/segment_file.h"
#include "support/varied_host.h"

namespace profd::fuzz {
namespace {

constexpr std::string_view kFileMark = "<FILE>";

std::string Dismantled(std::string_view name, std::string_view bytes) {
  if (name.ends_with(kSegmentEnding))
    return DismantleSegment(ValueOf(DecodeSegment(bytes)).segment);
  if (name.ends_with(kTableEnding))
    return std::string(bytes.substr(0, bytes.size() - sizeof(uint32_t)));
  Expect(TakePreamble(bytes, kBundleFormat).ok());
  return std::string(TakeFrame(bytes).value_or(""));
}

std::string Assembled(std::string_view name, std::string_view content) {
  if (name.ends_with(kSegmentEnding)) return AssembleSegment(content);
  std::string file;
  if (name.ends_with(kTableEnding)) {
    PutRaw(file = content, Checksum(content));
  } else {
    PutFrame(file = Preamble(kBundleFormat), content);
  }
  return file;
}

std::string BundleOf(std::string_view files) {
  StringSink bundle;
  const auto archive = ValueOf(BundleArchive::Open(bundle, 0));
  while (!files.empty()) {
    std::string_view file = TakePart(files, kFileMark);
    const std::string name = "recording/" + Printable(TakePart(file));
    // It refuses some names.
    std::ignore =
        archive->AddFile(name, [&](Sink& sink) { return sink.Write(Assembled(name, file)); });
  }
  std::ignore = archive->Finish();
  return bundle.bytes();
}

bool AskEverything(const KeptRecording& bundle) {
  bool answered = true;
  v1::SummarizeRequest request;
  for (int by = v1::GROUPING_FUNCTION; by <= v1::Grouping_MAX; ++by) {
    request.mutable_top()->set_by(static_cast<v1::Grouping>(by));
    if (by == v1::GROUPING_REASON) request.mutable_filter()->set_measure(v1::MEASURE_WAITS);
    answered &= Accepted(bundle.Summarize(request));
    request.clear_filter();
  }
  request.mutable_threads();
  answered &= Accepted(bundle.Summarize(request));
  request.mutable_top()->set_callers("*1");
  answered &= Accepted(bundle.Summarize(request));
  request.mutable_diff();
  answered &= Accepted(bundle.DiffOf(bundle.whole, request));
  request.mutable_window()->mutable_last()->set_seconds(10);
  request.mutable_filter()->add_functions("*f*");
  request.mutable_filter()->set_no_kernel(true);
  answered &= Accepted(bundle.Summarize(request));

  answered &= Accepted(Explain(bundle, {}));
  answered &= Accepted(Browse({&bundle.whole, 1}, {}));

  // A bundle has perf.data and the page in it.
  for (const v1::Format format : {v1::FORMAT_PPROF, v1::FORMAT_FOLDED, v1::FORMAT_BUNDLE}) {
    v1::SnapshotRequest snapshot;
    snapshot.set_format(format);
    StringSink sink;
    answered &= Accepted(WriteSnapshot(bundle.whole, snapshot, sink));
  }
  return answered;
}

bool RunBundle(std::string_view input) {
  const std::string_view kind = TakePart(input);
  const std::string bytes = kind == "files" ? BundleOf(input)
                            : kind == "tar" ? Compress(input)
                                            : std::string(input);
  const Result<KeptRecording> bundle = ReadBundle(FileWith(bytes).get());
  return Accepted(bundle) && AskEverything(*bundle);
}

std::vector<std::string> BundleSeeds() {
  const test::VariedHost host(1, 3);
  v1::SnapshotRequest request;
  request.set_format(v1::FORMAT_BUNDLE);
  StringSink bundle;
  ValueOf(WriteSnapshot(
      {host.Whole(), {.comms = {"proc*"}}, [&] { return host.NewSymbolizer(); }, {{"team", "a"}}},
      request, bundle));

  std::string files;
  const UniqueFd fd = FileWith(bundle.bytes());
  const auto unpacker = ValueOf(BundleUnpacker::Open(fd.get()));
  for (std::string name; name != kIndexFile;) {
    const BundleUnpacker::File file = ValueOf(unpacker->Next()).value();
    name = BaseName(file.path);
    (files += JoinParts({name, Dismantled(name, ValueOf(unpacker->Read(file)))})) += kFileMark;
  }
  const std::string small = BundleOf(files);
  return {JoinParts({"files", files}), JoinParts({"tar", ValueOf(DecompressStart(small, kMiB))}),
          JoinParts({"bundle", small})};
}

}  // namespace

Target BundleTarget() { return {"bundle", RunBundle, BundleSeeds}; }

}  // namespace profd::fuzz
