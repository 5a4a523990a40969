// Bundles of synthetic recordings, read by stock perf: what a test host's kernel cannot provide.
#include "lib/output/bundle.h"

#include <map>

#include <fmt/core.h>
#include "../symbols/tables.h"
#include "lib/base/text.h"
#include "lib/output/perf_data.h"
#include "lib/symbols/table_key.h"
#include "support/child.h"
#include "support/paths.h"
#include "support/perf_script.h"
#include "support/recording.h"

namespace profd::test {
namespace {

constexpr uint64_t kModuleStart = 0xffffffffc0100000;
constexpr uint64_t kJitStart = 0x7f0000000000;

class Bundle : public testing::Test {
 protected:
  void AddTable(const std::string& key, uint64_t start, std::string_view name) {
    tables_[key] = TableOf({.source = SymbolSource::kSymtab,
                            .segments = {{start, start, 0x1000}},
                            .symbols = {{start + 0x100, start + 0x200, name}}});
  }

  void AddFrame(int32_t pid, const StoredBinary& binary, uint64_t offset, uint64_t mapped_at = 0) {
    DictionaryWriter& d = writer_.dictionary();
    const uint32_t process = d.InternProcess({.key = {pid, 1}, .name = "app"});
    const uint32_t index = d.InternBinary(binary);
    const FrameKey frame{InKernel(binary.file.kind)
                             ? d.InternSharedModule(index)
                             : d.InternMapping(process, index, mapped_at, mapped_at + 0x1000, 0),
                         offset};
    const uint32_t thread = d.InternThread({process, pid, "app", d.InternCgroup({1, "/"})});
    writer_.Add(
        Sample{time_ += kMillisecond, 10 * kMillisecond, thread, d.InternStack({&frame, 1})});
  }

  void AddModuleFrame(const std::string& name, uint64_t start, const std::string& function,
                      bool identified = true) {
    const std::string id = identified ? (function + std::string(20, '.')).substr(0, 20) : "";
    tables_[ModuleKey("boot-a", name, start, id)] =
        TableOf({.source = SymbolSource::kKallsyms,
                 .segments = {{start, 0, 0x1000}},
                 .symbols = {{start + 0x100, start + 0x200, function}}});
    const Identity identity{identified ? IdOrigin::kBuildIdNote : IdOrigin::kNone, id};
    AddFrame(1, {{BinaryKind::kKernelModule, name}, identity, start, start + 0x1000},
             start + 0x110);
  }

  Status Write(Sink& sink) {
    writer_.Seal(time_ + kSecond);
    const Window window = WindowOver({writer_.sealed()});
    Symbolizer symbolizer("boot-a", [&](const std::string& key) { return tables_[key]; });
    const auto report = [](Sink& page) { return page.Write("<html>"); };
    PROFD_TRY(WriteBundle(window, Must(ReadFacts(window)), {.labels = {{"team", "\"a\"\n"}}}, {},
                          symbolizer, report, sink));
    return {};
  }

  // The leaf of each sample, as perf names it.
  Argv Names() {
    StringSink sink;
    Must(Write(sink));
    OutputOf({"tar", "-xf", dir_.Write("bundle.tar.zst", sink.bytes())}, dir_.path());
    Argv names;
    for (const ScriptSample& sample : PerfScript(dir_ / "perf.data")) {
      names.push_back(sample.frames.at(0).symbol);
    }
    return names;
  }

  TempDir dir_;
  SegmentWriter writer_{SyntheticHeader(kSecond)};
  Nanos time_ = kSecond;
  std::map<std::string, TablePtr> tables_;
};

TEST_F(Bundle, NamesModulesWhetherOrNotTheKernelIsSampledFirst) {
  AddTable(KernelKey("boot-a"), kKernelStart, "schedule");
  AddModuleFrame("[ext4]", kModuleStart, "ext4_read");
  AddFrame(1, {{BinaryKind::kKernel}}, kKernelStart + 0x110);
  AddModuleFrame("[nf_tables]", kModuleStart + 0x10000, "nft_do_chain");
  AddModuleFrame("[plain]", kModuleStart + 0x20000, "without_id", false);
  EXPECT_EQ(Names(), (Argv{"ext4_read", "schedule", "nft_do_chain", "without_id"}));
}

TEST_F(Bundle, NamesTheModuleThatHeldAnAddressAtTheTime) {
  AddTable(KernelKey("boot-a"), kKernelStart, "schedule");
  AddFrame(1, {{BinaryKind::kKernel}}, kKernelStart + 0x110);
  AddModuleFrame("[first]", kModuleStart, "in_first");
  AddModuleFrame("[second]", kModuleStart, "in_second");
  AddModuleFrame("[first]", kModuleStart + 0x10000, "in_first");
  EXPECT_EQ(Names(), (Argv{"schedule", "in_first", "in_second", "in_first"}));
}

TEST_F(Bundle, KeepsProcessesApartThatJitAtOneAddress) {
  AddTable(JitKey("boot-a", {1, 1}), kJitStart, "JS:*one /a b.js:1");
  AddTable(JitKey("boot-a", {2, 1}), kJitStart, "long Two.run(int)");
  for (const int32_t pid : {1, 2, 4'190'000}) {
    AddFrame(pid, {{BinaryKind::kAnonymous, "//anon"}}, kJitStart + 0x110, kJitStart);
  }
  EXPECT_EQ(Names(), (Argv{"JS:*one /a b.js:1", "long Two.run(int)", "[unknown]"}));
}

TEST_F(Bundle, NamesTheJitCodeThatHeldAnAddressAtTheTime) {
  const auto at = [](int milliseconds) { return kSecond + milliseconds * kMillisecond; };
  tables_[JitKey("boot-a", {1, 1})] =
      TableOf({.symbols = {{kJitStart, kJitStart + 0x200, "first"},
                           {kJitStart + 0x100, kJitStart + 0x180, "second"}},
               .generations = {{.order = 0}, {.after = at(2), .by = at(3), .order = 1}}});
  for (const uint64_t offset : {0x110, 0x110, 0x110, 0x10, 0x110, 0x300}) {
    AddFrame(1, {{BinaryKind::kAnonymous, "//anon"}}, kJitStart + offset, kJitStart);
  }
  EXPECT_EQ(Names(), (Argv{"first", "[unknown]", "second", "first", "second", "[unknown]"}));
}

TEST_F(Bundle, GivesFilesThatShareABuildIdTheirOwnNames) {
  const std::string id(20, 'i');
  int32_t pid = 0;
  for (const std::string name : {"one", "two"}) {
    const Identity identity{IdOrigin::kBuildIdNote, id, name + std::string(13, '.')};
    AddTable(BinaryKey(identity), 0, name);
    AddFrame(++pid, {{BinaryKind::kFile, "/app"}, identity}, 0x110, 0x400000);
  }
  EXPECT_EQ(Names(), (Argv{"one", "two"}));
  EXPECT_EQ(OutputOf({"jq", "-c", ".binaries[:2] | map([.build_id, .build_id == .perf_build_id])",
                      dir_ / "manifest.json"}),
            fmt::format("[[\"{0}\",true],[\"{0}\",false]]\n", ToHex(id)));
}

TEST_F(Bundle, TakesBuildIdsOfAnyLengthAndNoPathFromAProcess) {
  Argv expected;
  for (const size_t length : {8, 16, 20, 32}) {
    const std::string id(length, static_cast<char>(length));
    AddTable(KeyOfId(id), 0, expected.emplace_back("f" + std::to_string(length)));
    AddFrame(static_cast<int32_t>(length),
             {{BinaryKind::kFile, "/../../x \xff\t" + std::string(3000, 'y')},
              {IdOrigin::kBuildIdNote, id}},
             0x110, 0x400000);
  }
  EXPECT_EQ(Names(), expected);
  EXPECT_EQ(OutputOf({"tar", "-tf", dir_ / "bundle.tar.zst"}).find(".."), std::string::npos);
  EXPECT_EQ(OutputOf({"jq", "-c", "[.version, .samples, .labels.team, .binaries[0].symbols]",
                      dir_ / "manifest.json"}),
            R"([2,4,"\"a\"\\x0a",1])"
            "\n");
}

TEST_F(Bundle, RemembersABoundedNumberOfBinariesAndKeepsEverySample) {
  constexpr size_t kFiles = 6000;
  for (size_t i = 0; i < kFiles; ++i) {
    AddFrame(1, {{BinaryKind::kFile, "/" + std::to_string(i) + std::string(4000, 'x')}}, 0x110,
             0x400000);
  }
  writer_.Seal(time_ + kSecond);
  const Window window = WindowOver({writer_.sealed()});
  StringSink sink;
  Symbolizer nameless("boot-a", [](const std::string&) { return nullptr; });
  const PerfDataResult result =
      Must(WritePerfData(window, Must(ReadFacts(window)), {}, {}, nameless, sink));
  EXPECT_EQ(result.samples, kFiles);
  EXPECT_LT(result.binaries.size(), kFiles);
  EXPECT_NE(sink.bytes().find("/" + std::to_string(kFiles - 1) + "xxx"), std::string::npos);
}

TEST_F(Bundle, ReportsTheSinksOwnError) {
  class FullSink final : public Sink {
    Status Write(std::string_view /*bytes*/) override { return Error{Code::kCancelled, "gone"}; }
  } sink;
  AddFrame(1, {{BinaryKind::kKernel}}, kKernelStart);
  const Status status = Write(sink);
  ASSERT_FALSE(status.ok());
  EXPECT_EQ(status.error().message, "gone");
}

// The perf of an old kernel is not at hand, so this one tells what the header holds.
TEST(PerfPipe, HasTheWallClockOnlyIfTheHostsPerfKnowsIt) {
  for (const auto& [release, known] : {std::pair{"5.4.0-216-generic", false},
                                       {"5.8.18", false},
                                       {"5.10.0", true},
                                       {"6.1", true}}) {
    SegmentHeader header = SyntheticHeader(kSecond);
    header.host.kernel_release = release;
    SegmentWriter writer(header);
    AddSample(writer, {.time = kSecond});
    writer.Seal(2 * kSecond);
    const Window window = WindowOver({writer.sealed()});
    StringSink sink;
    Symbolizer nameless("boot-a", [](const std::string&) { return nullptr; });
    Must(WritePerfData(window, Must(ReadFacts(window)), {}, {.pipe = true}, nameless, sink));
    const TempDir dir;
    const std::string shown = OutputOf({"sh", "-c", R"(cat "$0" | perf script --header -i -)",
                                        dir.Write("pipe.data", sink.bytes())});
    EXPECT_EQ(shown.find("reference time") != std::string::npos, known) << release << shown;
  }
}

}  // namespace
}  // namespace profd::test
