#include "lib/output/bundle_reader.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "lib/base/text.h"
#include "lib/output/bundle_index.h"
#include "lib/output/bundle_unpacker.h"
#include "lib/recording/segment_file.h"
#include "lib/symbols/exported_tables.h"
#include "lib/symbols/symbolizer.h"

namespace profd {
namespace {

constexpr uint64_t kLargestManifest = 64 * kMiB;
constexpr int kDeepestManifest = 16;

struct BundledTable {
  BundleIndex::Table facts;
  std::string bytes;
};
using Tables = std::map<std::string, BundledTable>;

// A table takes a descriptor while it is open, so each is opened only when it is asked for.
class BundledTables final : public TableSource {
 public:
  BundledTables(std::shared_ptr<const Tables> tables, std::shared_ptr<ExportedTables> exported)
      : tables_(std::move(tables)), exported_(std::move(exported)) {}

  void Keep(const std::string& key, const TablePtr& table) override { exported_->Add(key, table); }

  Result<FoundTable> Find(const std::string& key) override {
    const auto entry = tables_->find(key);
    if (entry == tables_->end()) return FoundTable{exported_->Find(key)};
    const auto& [facts, bytes] = entry->second;
    FoundTable found{.lost = facts.lost, .checked = facts.checked};
    if (facts.has_file) {
      PROFD_ASSIGN(found.table, TableFromBytes(bytes));
    }
    return found;
  }

  Result<bool> IsLost(const std::string& key) override {
    const auto entry = tables_->find(key);
    return entry != tables_->end() && entry->second.facts.lost;
  }

  Result<std::vector<std::string>> KeysStartingWith(const std::string& prefix) override {
    std::vector<std::string> keys;
    for (auto entry = tables_->lower_bound(prefix);
         entry != tables_->end() && entry->first.starts_with(prefix); ++entry) {
      if (entry->second.facts.has_file) keys.push_back(entry->first);
    }
    return keys;
  }

 private:
  std::shared_ptr<const Tables> tables_;
  std::shared_ptr<ExportedTables> exported_;
};

Error NewerBundle() {
  return {Code::kUnimplemented, "a newer profd wrote this bundle; upgrade profctl to read it"};
}

Error InFile(std::string_view name, const Error& error) {
  if (IsNewerFormat(error)) return NewerBundle();
  if (error.code != Code::kDataLoss) return error;
  return DamagedBundle(fmt::format("{}/{}: {}", kRecordingFolder, Printable(name), error.message));
}

Error Missing(std::string_view name) {
  return DamagedBundle(fmt::format("{}/{} is missing", kRecordingFolder, Printable(name)));
}

// 0 if the text has none.
uint64_t VersionInManifest(const std::string& text) {
  using Json = nlohmann::json;
  const auto only_version = [](int depth, Json::parse_event_t event, const Json& parsed) {
    // The parser would keep state for each level, and nothing else stops it.
    if (depth > kDeepestManifest) throw std::length_error("nested too deeply");
    return depth <= 1 && (event != Json::parse_event_t::key || parsed == "version") &&
           (depth > 0 || event != Json::parse_event_t::array_start);
  };
  try {
    return Json::parse(text, only_version).at("version").get<uint64_t>();
  } catch (const std::exception&) {
    return 0;
  }
}

// Takes the files in any order and under any folder, since people pack bundles again.
class BundleContent {
 public:
  Status Add(BundleUnpacker& unpacker, const BundleUnpacker::File& file) {
    const std::vector<std::string_view> path = Split(file.path, '/');
    if (path.empty()) return {};
    const std::string name(path.back());
    if (name == "manifest.json") return AddManifest(unpacker, file);
    const bool known =
        name == kIndexFile || name.ends_with(kSegmentEnding) || name.ends_with(kTableEnding);
    // Other systems' tar adds hidden files.
    if (!known || name.starts_with('.') || path.size() < 2 || path.end()[-2] != kRecordingFolder) {
      return {};
    }
    if (!names_.insert(name).second) {
      return DamagedBundle(fmt::format("it has {}/{} twice", kRecordingFolder, Printable(name)));
    }
    PROFD_TRY(limits_.AdmitFile(name, file.size));
    PROFD_ASSIGN(std::string bytes, unpacker.Read(file));
    const Status added = AddFile(name, std::move(bytes));
    return added.ok() ? added : InFile(name, added.error());
  }

  bool has_index() const { return index_.has_value(); }

  Result<KeptRecording> Finish() {
    if (!index_ && manifest_version_ == 1U) {
      return Error{Code::kFailedPrecondition,
                   "this is a version 1 bundle, which has no segments for profctl to read. perf "
                   "still reads it: unpack it with `tar -xf`, and run `perf --buildid-dir .debug "
                   "report`"};
    }
    if (!index_ && names_.empty() && manifest_version_.value_or(0) == 0) {
      return NotABundle("it has no recording");
    }
    if (!index_) return Missing(kIndexFile);
    if (manifest_version_.value_or(kBundleFormat.version) != kBundleFormat.version) {
      return DamagedBundle("manifest.json is unreadable, or has the wrong version");
    }
    PROFD_TRY(AttachSegments(*index_));
    PROFD_ASSIGN(const auto tables, TakeTables(*index_));
    const auto new_symbolizer = [tables, exported = std::make_shared<ExportedTables>(),
                                 boot_id = index_->window.boot_id] {
      return std::make_unique<Symbolizer>(boot_id,
                                          std::make_unique<BundledTables>(tables, exported));
    };
    return KeptRecording{"bundle",
                         {index_->window, index_->filter, new_symbolizer, index_->labels,
                          index_->capture_id, index_->note}};
  }

 private:
  Status AddManifest(BundleUnpacker& unpacker, const BundleUnpacker::File& file) {
    if (manifest_version_) return DamagedBundle("it has manifest.json twice");
    if (file.size > kLargestManifest)
      return TooLarge("manifest.json has", FormatSize(kLargestManifest));
    PROFD_ASSIGN(const std::string text, unpacker.Read(file));
    manifest_version_ = VersionInManifest(text);
    return *manifest_version_ > kBundleFormat.version ? NewerBundle() : Status();
  }

  Status AddFile(const std::string& name, std::string bytes) {
    if (name == kIndexFile) {
      PROFD_ASSIGN(index_, DecodeBundleIndex(bytes));
    } else if (name.ends_with(kSegmentEnding)) {
      PROFD_ASSIGN(SegmentFile file, DecodeSegment(bytes));
      if (!file.whole) return Error{Code::kDataLoss, "a block is damaged"};
      PROFD_TRY(limits_.AdmitSegment(file.segment));
      segments_[name] = std::move(file.segment);
    } else {
      PROFD_ASSIGN(const TablePtr table, TableFromBytes(bytes));
      PROFD_TRY(table->Verify());
      tables_[name] = std::move(bytes);
    }
    return {};
  }

  Status AttachSegments(BundleIndex& index) {
    for (size_t i = 0; i < index.window.segments.size(); ++i) {
      SegmentRef& ref = index.window.segments[i];
      ref.load = []() -> Result<Segment> { return Error{Code::kDataLoss, "damaged on the host"}; };
      if (index.file_ends[i] == 0) continue;
      const std::string name = fmt::format("{}{}", i, kSegmentEnding);
      const auto found = segments_.find(name);
      if (found == segments_.end()) return Missing(name);
      const Segment& segment = found->second;
      if (segment.header->begin != ref.begin || segment.end() != index.file_ends[i]) {
        return InFile(name, {Code::kDataLoss, "it is not the segment that the index lists"});
      }
      ref.load = PinSegment(segment).load;
    }
    return {};
  }

  Result<std::shared_ptr<const Tables>> TakeTables(const BundleIndex& index) {
    auto tables = std::make_shared<Tables>();
    for (const auto& [key, facts] : index.tables) {
      const std::string name = key + std::string(kTableEnding);
      if (facts.has_file && !tables_.contains(name)) return Missing(name);
      (*tables)[key] = {facts, std::move(tables_[name])};
    }
    return tables;
  }

  RecordingLimits limits_;
  std::set<std::string> names_;
  std::optional<uint64_t> manifest_version_;
  std::optional<BundleIndex> index_;
  std::map<std::string, Segment> segments_;  // By their files' names.
  std::map<std::string, std::string> tables_;
};

}  // namespace

Result<KeptRecording> ReadBundle(int fd) {
  PROFD_ASSIGN(const auto unpacker, BundleUnpacker::Open(fd));
  BundleContent content;
  // What follows the index in profd's own order is for perf, and many times as large.
  while (!content.has_index() || !unpacker->sealed()) {
    PROFD_ASSIGN(const auto file, unpacker->Next());
    if (!file) break;
    PROFD_TRY(content.Add(*unpacker, *file));
  }
  PROFD_TRY(unpacker->Finish());
  return content.Finish();
}

}  // namespace profd
