#include "lib/output/bundle_recording.h"

#include <fmt/core.h>

#include "lib/output/bundle_index.h"
#include "lib/output/excerpt.h"
#include "lib/recording/segment_file.h"
#include "lib/symbols/table_key.h"

namespace profd {
namespace {

class RecordingWriter {
 public:
  RecordingWriter(Symbolizer& symbolizer, BundleArchive& archive)
      : symbolizer_(symbolizer), archive_(archive) {}

  Status AddSegments(BundleIndex& index) {
    for (SegmentRef& ref : index.window.segments) {
      PROFD_ASSIGN(const std::optional<Segment> excerpt,
                   MakeExcerpt(index.window, ref, index.filter, symbolizer_, used_));
      if (excerpt) {
        NoteRefusal(limits_.AdmitSegment(*excerpt));
        PROFD_TRY(AddFile(fmt::format("{}{}", index.file_ends.size(), kSegmentEnding),
                          EncodeSegment(*excerpt)));
      }
      index.file_ends.push_back(excerpt ? excerpt->end() : 0);
      ref.end = std::min(ref.end, index.window.end);
    }
    return {};
  }

  Status AddTables(BundleIndex& index) {
    used_.erase("");
    for (const auto& [key, jit_addresses] : used_) {
      const FoundTable found = symbolizer_.Find(key);
      // A table that is late now will never reach the bundle.
      const bool lost = found.lost || found.late;
      if (found.table || lost) index.tables[key] = {found.table != nullptr, lost, found.checked};
      if (found.table)
        PROFD_TRY(AddTable(key + std::string(kTableEnding), *found.table, jit_addresses));
    }
    return symbolizer_.status();
  }

  Status AddLines(BundleIndex& index) {
    const std::map<std::string, LineTable>& tables = symbolizer_.lines().tables();
    for (const auto& [binary_key, unused] : used_) {
      const std::string key = LinesKey(ParseBinaryKey(binary_key).value_or(Identity()));
      const auto lines = tables.find(key);
      if (lines == tables.end() || lines->second.empty()) continue;
      index.tables[key] = {.has_file = true};
      PROFD_ASSIGN(const std::string bytes, EncodeTable(lines->second.ToSymbols()));
      PROFD_TRY(AddFile(key + std::string(kTableEnding), bytes));
    }
    std::ranges::move(symbolizer_.lines().Warnings(false), std::back_inserter(warnings_));
    return {};
  }

  Status AddFile(std::string_view name, std::string_view bytes) {
    return AddFile(name, bytes.size(), [&](Sink& sink) { return sink.Write(bytes); });
  }

  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  // A file's table stays whole, since perf's cache may get it under the file's build ID.
  Status AddTable(const std::string& name, const SymbolTable& table,
                  const std::set<uint64_t>& jit_addresses) {
    if (jit_addresses.empty()) {
      return AddFile(name, table.bytes(), [&](Sink& sink) { return table.CopyTo(sink); });
    }
    PROFD_ASSIGN(const std::string bytes, MakeJitExcerpt(table, jit_addresses));
    return AddFile(name, bytes);
  }

  Status AddFile(std::string_view name, uint64_t size, const std::function<Status(Sink&)>& write) {
    NoteRefusal(limits_.AdmitFile(name, size));
    return archive_.AddFile(fmt::format("{}/{}", kRecordingFolder, name), [&](Sink& sink) {
      sink.ExpectSize(size);
      return write(sink);
    });
  }

  void NoteRefusal(const Status& admitted) {
    if (admitted.ok() || std::exchange(refused_, true)) return;
    warnings_.push_back("perf reads this bundle, but `profctl -i` will not, since " +
                        admitted.error().message);
  }

  Symbolizer& symbolizer_;
  BundleArchive& archive_;
  UsedTables used_;
  RecordingLimits limits_;
  bool refused_ = false;
  std::vector<std::string> warnings_;
};

}  // namespace

Result<std::vector<std::string>> AddRecording(const Window& window, const ExportRequest& request,
                                              Symbolizer& symbolizer, BundleArchive& archive) {
  BundleIndex index{.window = window,
                    .filter = request.filter,
                    .labels = request.labels,
                    .capture_id = request.capture_id,
                    .note = request.note};
  RecordingWriter writer(symbolizer, archive);
  PROFD_TRY(symbolizer.LoadLines(window, request.filter.Measuring(Measure::kEverything)));
  PROFD_TRY(writer.AddSegments(index));
  PROFD_TRY(writer.AddTables(index));
  PROFD_TRY(writer.AddLines(index));
  PROFD_TRY(writer.AddFile(kIndexFile, EncodeBundleIndex(index)));
  return writer.warnings();
}

}  // namespace profd
