// Bundles as profctl reads them: what they hold, and what is refused.
#include <fcntl.h>

#include "lib/base/compress.h"
#include "lib/base/file.h"
#include "lib/output/bundle_index.h"
#include "lib/output/bundle_reader.h"
#include "lib/output/snapshot.h"
#include "lib/recording/segment_file.h"
#include "support/check.h"
#include "support/child.h"
#include "support/complaint.h"
#include "support/paths.h"
#include "support/varied_host.h"

namespace profd::test {
namespace {

std::string Written(const Recording& recording, v1::Format format) {
  v1::SnapshotRequest request;
  request.set_format(format);
  StringSink sink;
  Must(WriteSnapshot(recording, request, sink));
  return sink.bytes();
}

class BundleReader : public testing::Test {
 protected:
  BundleReader() { Unpack(); }

  void Unpack() {
    bundle_ = Written(recording_, v1::FORMAT_BUNDLE);
    dir_.Write("b.tar.zst", bundle_);
    Shell("rm -rf files && mkdir files && tar -xf b.tar.zst -C files");
  }

  std::string Shell(const std::string& script) {
    return OutputOf({"sh", "-ec", script}, dir_.path());
  }

  Result<KeptRecording> ReadPath(const std::string& path) {
    return ReadBundle(Must(OpenFile(path, O_RDONLY)).get());
  }
  Result<KeptRecording> Read(std::string_view bytes) {
    return ReadPath(dir_.Write("input", bytes));
  }

  // After the script has changed its files.
  Result<KeptRecording> Repacked(const std::string& script = ":") {
    Shell("(cd files && " + script + ") && tar --zstd --sparse -cf again files");
    return ReadPath(dir_ / "again");
  }

  BundleIndex Index() {
    return Must(DecodeBundleIndex(Must(ReadFile(dir_ / "files/recording/index"))));
  }

  const VariedHost host_{7, 40};
  Recording recording_{.window = host_.Whole(),
                       .new_symbolizer = [this] { return host_.NewSymbolizer(); }};
  TempDir dir_;
  std::string bundle_;
};

TEST_F(BundleReader, GivesThePerfDataOfTheOriginal) {
  recording_.labels = {{"team", "a"}};
  recording_.capture_id = "20260301-143210-9f3a1c";
  recording_.note = "p99 doubled";
  Unpack();
  EXPECT_TRUE(Written(Must(Read(bundle_)).whole, v1::FORMAT_PERF) ==
              Written(recording_, v1::FORMAT_PERF));
}

TEST_F(BundleReader, FindsNothingThatTheFilterOrTheWindowLeftOut) {
  recording_.filter = {.tids = {201}, .no_kernel = true};
  recording_.window.begin = 101 * kSecond;
  recording_.window.end = 110 * kSecond;
  recording_.window.segments.resize(1);
  Unpack();
  // Dictionaries are compressed once more.
  std::string everything = Shell("tar -tf b.tar.zst && tar -xOf b.tar.zst --exclude '*kallsyms*'");
  Window window = Must(Read(bundle_)).whole.window;
  for (const auto& block : Must(window.segments.at(0).load()).blocks) {
    if (!block->dictionary.empty()) everything += Must(Decompress(block->dictionary, kMiB));
  }
  for (const char* kept : {"helper1", "script1.py", "prog1_f0", "old_jit1_f"}) {
    EXPECT_NE(everything.find(kept), everything.npos) << kept;
  }
  for (const char* other :
       {"proc0", "helper2", "script0", "user0", "unit0", "prog0", "jit0", "kernel_f", "jit1_f6"}) {
    EXPECT_EQ(everything.find(other), everything.npos) << other;
  }

  Recording all = Must(Read(bundle_)).whole;
  all.filter = {};
  all.window.begin = VariedHost::kBegin;
  all.window.end = VariedHost::kEnd;
  EXPECT_EQ(Written(all, v1::FORMAT_FOLDED), Written(recording_, v1::FORMAT_FOLDED));
}

TEST_F(BundleReader, DeclaresWhatWasMissingOnTheHost) {
  std::vector<SegmentRef>& segments = recording_.window.segments = host_.Whole().segments;
  segments[0].load = []() -> Result<Segment> { return Error{Code::kDataLoss, "damaged"}; };
  segments[1].load = [this] {
    Segment cut = host_.segments[1];
    cut.blocks.pop_back();
    return cut;
  };
  Unpack();
  const std::vector<Hole> holes = Must(ReadFacts(Must(Read(bundle_)).whole.window)).holes;
  EXPECT_EQ(holes, Must(ReadFacts(recording_.window)).holes);
  EXPECT_EQ(std::ranges::count(holes, HoleCause::kDamaged, &Hole::cause), 2);
}

TEST_F(BundleReader, ReadsOneThatWasPackedAgain) {
  const auto read = Repacked("echo notes >README && echo junk >recording/._0.seg");
  EXPECT_EQ(Written(Must(read).whole, v1::FORMAT_FOLDED), Written(recording_, v1::FORMAT_FOLDED));
}

TEST_F(BundleReader, RefusesOneThatIsCutShort) {
  for (const size_t size :
       {size_t{5}, size_t{200}, bundle_.size() / 2, bundle_.size() - 30, bundle_.size() - 1}) {
    EXPECT_TRUE(Complains(Read(bundle_.substr(0, size)), "damaged: it is cut short")) << size;
  }
}

TEST_F(BundleReader, NoticesAFlippedBitAnywhereBeforeTheSeal) {
  for (size_t at = 0; at + 20 < bundle_.size(); at += 1 + bundle_.size() / 200) {
    std::string flipped = bundle_;
    flipped[at] = static_cast<char>(flipped[at] ^ 1 << at % 8);
    EXPECT_TRUE(Complains(Read(flipped), "damaged")) << at;
  }
}

TEST_F(BundleReader, NamesTheFileThatIsDamagedOrMissing) {
  const std::string spoil = "printf XXXX | dd conv=notrunc bs=1 seek=150 status=none of=recording/";
  const std::string table = KernelKey(VariedHost::kBoot) + ".sym";
  const std::pair<std::string, std::string> cases[] = {
      {spoil + "1.seg", "recording/1.seg"},
      {spoil + "index", "recording/index"},
      {spoil + table, table},
      {"cp recording/0.seg recording/1.seg", "1.seg: it is not the segment that the index lists"},
      {"rm recording/2.seg", "recording/2.seg is missing"},
      {"rm recording/" + table, table + " is missing"},
      {"rm -r recording", "recording/index is missing"},
      {"rm recording/0.seg && ln -s 1.seg recording/0.seg", "recording/0.seg is missing"},
      {"mkdir other && cp -r recording other", "twice"},
      {"echo '[[{' >manifest.json", "manifest.json"}};
  for (const auto& [script, message] : cases) {
    Unpack();
    EXPECT_TRUE(Complains(Repacked(script), message)) << script;
  }
}

TEST_F(BundleReader, RefusesASegmentThatLostWholeBlocks) {
  Segment cut = Must(ReadSegmentFile(dir_ / "files/recording/0.seg")).segment;
  cut.blocks.pop_back();
  dir_.Write("files/recording/0.seg", EncodeSegment(cut));
  EXPECT_TRUE(Complains(Repacked(), "0.seg: it is not the segment"));
}

TEST_F(BundleReader, SaysThatPerfReadsVersionOne) {
  EXPECT_TRUE(Complains(
      Repacked(R"(rm -r recording && sed -i 's/"version": 2/"version": 1/' manifest.json)"),
      "version 1 bundle, which has no segments for profctl to read. perf still"));
}

TEST_F(BundleReader, AsksForAnUpgradeToReadANewerOne) {
  EXPECT_TRUE(
      Complains(Repacked(R"(sed -i 's/"version": 2/"version": 3/' manifest.json)"), "upgrade"));
  Unpack();
  dir_.Write("files/recording/index", Preamble({kBundleFormat.magic, 3}));
  EXPECT_TRUE(Complains(Repacked(), "upgrade"));
}

TEST_F(BundleReader, SaysWhatAnotherFileIs) {
  EXPECT_TRUE(Complains(Read(""), "it is empty"));
  EXPECT_TRUE(Complains(ReadPath(dir_ / "files"), "it is a directory"));
  EXPECT_TRUE(Complains(ReadPath(dir_ / "files/perf.data"), "it is a perf.data file"));
  EXPECT_TRUE(Complains(ReadPath(dir_ / "files/report.html"), "it is no .tar.zst"));
  EXPECT_TRUE(Complains(Read(Compress(std::string(5000, 'x'))), "no tar archive"));
  EXPECT_TRUE(Complains(Repacked("rm -r recording manifest.json"), "it has no recording"));
}

TEST_F(BundleReader, RefusesOversizedFilesByTheirHeaders) {
  for (const char* script : {"truncate -s 33M recording/0.seg", "truncate -s 257M recording/x.sym",
                             "truncate -s 65M manifest.json", "truncate -s 9G perf.data"}) {
    Unpack();
    EXPECT_TRUE(Complains(Repacked(script), "too large")) << script;
  }
}

TEST_F(BundleReader, RefusesBlocksThatWouldUnpackToTooMuch) {
  const auto with_blocks = [&](size_t count, std::string Block::* part, size_t bytes) {
    Segment bomb{host_.segments[0].header};
    Block block{bomb.header->begin, bomb.header->begin};
    block.*part = Compress(std::string(bytes, 0));
    bomb.blocks.assign(count, std::make_shared<Block>(block));
    dir_.Write("files/recording/0.seg", EncodeSegment(bomb));
    return Repacked();
  };
  EXPECT_TRUE(Complains(with_blocks(1, &Block::samples, 33 * kMiB), "unpacks to more than 32 MiB"));
  EXPECT_TRUE(Complains(with_blocks(33, &Block::dictionary, kMiB), "unpacks to more than 32 MiB"));
  EXPECT_TRUE(Complains(with_blocks(1025, &Block::samples, kMiB), "unpacks to more than 1 GiB"));
}

TEST_F(BundleReader, RefusesAManifestThatIsNestedDeeply) {
  dir_.Write("files/manifest.json",
             R"({"version":2,"a":)" + std::string(100, '[') + std::string(100, ']') + "}");
  EXPECT_TRUE(Complains(Repacked(), "manifest.json"));
}

TEST_F(BundleReader, RefusesTimesThatCannotBe) {
  const BundleIndex good = Index();
  const std::function<void(Window&)> changes[] = {
      [](Window& w) { w.begin = -kNever; },
      [](Window& w) { w.end = kNever; },
      [](Window& w) { w.wall_offset = kNever; },
      [](Window& w) { w.begin = w.end; },
      [](Window& w) { w.segments[1].run_started = -kNever; },
      [](Window& w) { std::swap(w.segments[0], w.segments[1]); },
      [](Window& w) { w.segments.clear(); }};
  for (const auto& change : changes) {
    BundleIndex index = good;
    change(index.window);
    EXPECT_FALSE(DecodeBundleIndex(EncodeBundleIndex(index)).ok());
  }
}

}  // namespace
}  // namespace profd::test
