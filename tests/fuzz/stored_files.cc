// Stored files other than segments. The input is the name of a kind of file, and then its content
// without checksums, which are added here so that they hide no decoder.
#include <algorithm>

#include "daemon/keep/captures/capture_record.h"
#include "daemon/keep/history/age_ledger.h"
#include "daemon/keep/history/segment_index.h"
#include "fuzz/fuzz.h"
#include "lib/base/bytes.h"
#include "lib/base/compress.h"
#include "lib/base/file.h"
#include "lib/explain/scan.h"
#include "lib/output/perf_cache_file.h"
#include "lib/symbols/jit_name.h"
#include "lib/symbols/symbolizer.h"
#include "lib/symbols/table_builder.h"
#include "support/paths.h"

namespace profd::fuzz {
namespace {

// What listings and retention compute from a stored span.
void CheckSpan(Nanos begin, Nanos end, Nanos wall_offset) {
  Nanos result = 0;
  Expect(!__builtin_sub_overflow(end, begin, &result) &&
         !__builtin_add_overflow(begin, wall_offset, &result) &&
         !__builtin_add_overflow(end, wall_offset, &result));
}

bool CheckCaptureRecord(const FileFormat& format, std::string_view payload) {
  Accepted(DecodeCapture(payload));
  std::string file = Preamble(format);
  PutFrame(file, payload);
  const Result<CaptureRecord> record = DecodeCapture(file);
  if (!Accepted(record)) return false;
  const std::string encoded = EncodeCapture(*record);
  Expect(EncodeCapture(ValueOf(DecodeCapture(encoded))) == encoded);

  const Capture& capture = record->capture;
  Expect(!NameOf(capture.state).empty() && !NameOf(capture.details.cause).empty() &&
         !NameOf(capture.command.state).empty());
  CheckSpan(capture.begin, capture.end, capture.wall_offset);
  CheckSpan(capture.held_begin, capture.held_end, capture.wall_offset);
  for (const Hole& hole : capture.holes) {
    Expect(!NameOf(hole.cause).empty());
    CheckSpan(hole.begin, hole.end, capture.wall_offset);
  }
  for (const KeptSegment& kept : record->segments)
    CheckSpan(kept.begin, kept.end, kept.wall_offset);
  return true;
}

bool CheckAges(std::string_view payload) {
  std::string file = Preamble(kAgesFormat);
  PutFrame(file, payload);
  const Result<Ages> ages = DecodeAges(file);
  if (!Accepted(ages)) return false;
  for (const auto& [key, age] : *ages) Expect(age >= 0 && age <= kGreatestAge);
  Expect(ValueOf(DecodeAges(EncodeAges(*ages))) == *ages);
  return true;
}

// SQLite's own file format is SQLite's to test, so the input is the rows.
bool CheckCatalog(std::string_view input) {
  std::vector<SegmentInfo> written;
  for (ByteReader in(input); !in.empty();) {
    written.push_back({written.size(), std::to_string(in.Raw<uint8_t>()), in.Raw<Nanos>(),
                       in.Raw<Nanos>(), in.Raw<Nanos>(), in.Raw<Nanos>(), in.Raw<uint64_t>()});
  }
  static const test::TempDir directory;
  const std::string path = directory / "catalog";
  Disk disk;
  Expect(RebuildCatalog(disk, path, written).ok());
  const Result<std::vector<SegmentInfo>> rows = ReadCatalog(path);
  if (!Accepted(rows)) return false;
  Expect(std::ranges::equal(*rows, written, {}, &SegmentInfo::FileName, &SegmentInfo::FileName));

  SegmentIndex index(directory.path());
  for (const SegmentInfo& row : *rows) {
    CheckSpan(row.begin, row.end, row.wall_offset);
    index.Put(row);
  }
  for (const BootSpan& boot : index.Boots()) {
    Expect(index.FindByWallTime(boot.boot_id, -kNever, kNever).size() ==
           index.Find(boot.boot_id, -kNever, kNever).size());
  }
  for (const SegmentInfo& row : index.All()) index.Erase(row);
  Expect(index.totals().segments == 0 && index.totals().bytes == 0 && index.Boots().empty());
  return !rows->empty();
}

// A download announces its size before its first byte.
class SizeCheckingSink final : public Sink {
 public:
  void ExpectSize(uint64_t bytes) override { left_ = bytes; }
  Status Write(std::string_view bytes) override {
    left_ -= bytes.size();
    return {};
  }
  bool is_full() const { return left_ == 0; }

 private:
  uint64_t left_ = 0;
};

bool CheckSymbolTable(std::string_view input) {
  // The names take up the rest of the file, however long a mutation has made it.
  ByteReader in(input);
  auto header = in.Raw<TableHeader>();
  header.names_bytes = in.rest().size() - header.segments * sizeof(CodeSegment) -
                       header.blocks() * sizeof(uint64_t) -
                       (header.symbols + uint64_t{1}) * sizeof(SymbolEntry);
  if (header.version > 1) {
    const auto details = ByteReader(in.rest()).Raw<TableDetails>();
    header.names_bytes -= sizeof details + details.generations * sizeof(Generation);
  }
  std::string file;
  PutRaw(file, header);
  file += in.rest();
  PutRaw(file, Checksum(file));
  Accepted(SymbolTable::Open(FileWith(input)));
  const Result<TablePtr> opened = SymbolTable::Open(FileWith(file));
  if (!Accepted(opened)) return false;
  const SymbolTable& table = **opened;
  Expect(table.Verify().ok());

  const auto check = [](const Result<std::optional<SymbolTable::Function>>& found) {
    Expect(!found.ok() || !*found || (*found)->name.size() <= kMaxSymbolName);
  };
  for (const CodeSegment& segment : table.segments()) {
    check(table.FunctionAtFileOffset(segment.file_offset));
    check(table.FunctionAtFileOffset(segment.file_offset + segment.size - 1));
  }
  uint64_t named = 0;
  const Status listed = table.ForEach([&](const SymbolTable::Symbol& symbol) {
    const uint64_t address = symbol.address + symbol.size / 2;
    check(table.FunctionAt(address));
    Expect(NameJitCode(table, address, 0).function.name.size() <= kMaxSymbolName);
    named += symbol.name.empty() ? 0 : 1;
    return Status();
  });
  if (named != table.details().named) return false;
  SizeCheckingSink elf;
  SizeCheckingSink kallsyms;
  const ModuleTable modules[] = {{"[module]", *opened}};
  Expect(WriteSymbolElf(table, "build id", elf).ok() == listed.ok());
  Expect(WriteKallsyms(table, modules, kallsyms).ok() == listed.ok());
  Expect(!listed.ok() || (elf.is_full() && kallsyms.is_full()));
  return listed.ok();
}

bool CheckSummary(std::string_view unpacked) {
  std::string part = Compress(unpacked);
  const std::array footer = {static_cast<uint32_t>(part.size()), Checksum(part)};
  PutRaw(part, footer);
  const Result<SegmentSummary> summary = DecodeSummary(part);
  if (!Accepted(summary)) return false;
  const Window window{
      .begin = summary->begin,
      .end = summary->end,
      .segments = {{.begin = summary->begin, .end = summary->end, .load_summary = [&] {
                      return *summary;
                    }}}};
  Symbolizer names("", [](const std::string& /*key*/) { return nullptr; });
  return Accepted(explain::ScanWindow(window, {window.begin, window.end}, {}, names));
}

std::string SummarySeed() {
  SegmentSummary summary{0, kMinute};
  for (const Signal signal : {Signal::kCpu, Signal::kResident, Signal::kEnds}) {
    summary.series.push_back({{{"app"}, "/", signal}, {7}, std::vector<float>(summary.steps(), 1)});
    std::fill_n(&summary.series.back().values[30], 10, 900);
  }
  const std::string part = EncodeSummary(summary);
  return ValueOf(Decompress(part.substr(0, part.size() - 2 * sizeof(uint32_t)), kMiB));
}

bool RunStoredFiles(std::string_view input) {
  const std::string_view kind = TakePart(input);
  if (kind == "capture") return CheckCaptureRecord(kFirstCaptureFormat, input);
  if (kind == "capture2") return CheckCaptureRecord(kCaptureFormat, input);
  if (kind == "summary") return CheckSummary(input);
  if (kind == "ages") return CheckAges(input);
  if (kind == "catalog") return CheckCatalog(input);
  return kind == "symbols" && CheckSymbolTable(input);
}

std::string_view PayloadOf(std::string_view file, const FileFormat& format) {
  Expect(TakePreamble(file, format).ok());
  return TakeFrame(file).value();
}

std::vector<std::string> StoredFilesSeeds() {
  constexpr Nanos kWallOffset = 1'700'000'000 * kSecond;
  const std::string capture = EncodeCapture(
      {{.id = "20260301-143210-9f3a1c",
        .details = {.filter = {.pids = {7}, .comms = {"app"}, .cpus = {0}}, .labels = {{"a", "b"}}},
        .state = CaptureState::kComplete,
        .begin = kSecond,
        .end = kMinute,
        .wall_offset = kWallOffset,
        .holes = {{HoleCause::kLostSamples, kSecond, kMinute, 1, 7}}},
       {{kSecond, kMinute, kMinute, kWallOffset, kSecond, 4096}}});
  const std::string first_capture = ValueOf(ReadFile(
      test::SourcePath("tests/fixtures/state-v1/captures/20170714-014140-000001/capture")));

  std::string rows;
  for (const Nanos begin : {kMinute, 2 * kMinute}) {
    rows += 'b';
    for (const Nanos value : {begin, begin + kMinute, kWallOffset, kSecond, Nanos{4096}}) {
      PutRaw(rows, value);
    }
  }

  std::vector<std::string> seeds = {
      JoinParts({"capture", PayloadOf(first_capture, kFirstCaptureFormat)}),
      JoinParts({"capture2", PayloadOf(capture, kCaptureFormat)}),
      JoinParts({"ages", PayloadOf(EncodeAges({{"a", kDay}, {"b", 0}}), kAgesFormat)}),
      JoinParts({"catalog", rows}), JoinParts({"summary", SummarySeed()})};
  for (const uint64_t count : {2U, kSymbolsPerBlock + 1}) {
    SymbolList list{.segments = {{0x1000, 0x200, 16 * count}}};
    for (uint64_t i = 0; i < count; ++i)
      list.symbols.push_back({0x1000 + 16 * i, 0x1010 + 16 * i, "f"});
    const std::string table = ValueOf(EncodeTable(list));
    seeds.push_back(JoinParts({"symbols", table.substr(0, table.size() - sizeof(uint32_t))}));
  }
  return seeds;
}

}  // namespace

Target StoredFilesTarget() { return {"stored_files", RunStoredFiles, StoredFilesSeeds}; }

}  // namespace profd::fuzz
