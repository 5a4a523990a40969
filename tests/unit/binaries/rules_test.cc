// Rule tables: their content against binutils, their encoding, and their cache.
#include <fcntl.h>

#include <algorithm>
#include <random>

#include "daemon/record/binaries/table_cache.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "support/check.h"
#include "support/child.h"
#include "support/paths.h"
#include "support/rule_tables.h"
#include "worker/elf/elf_file.h"
#include "worker/elf/jobs.h"

namespace profd::test {
namespace {

using namespace x86_64;
using Kind = UnwindRule::Kind;

// A trusted file, parsed in this process.
class Rules {
 public:
  explicit Rules(const std::string& path)
      : fd_(Must(OpenFile(path, O_RDONLY))), file_(Must(ElfFile::Open(fd_.get()))) {
    const int fd = fd_.get();
    const auto job = std::ranges::find(BinaryJobs(), kUnwindRulesJob, &WorkerJob::name);
    table_ = Must(RuleTable::Parse(Must(job->run({&fd, 1}, ""))));
  }

  const ElfFile& file() const { return file_; }
  UnwindRule At(uint64_t address) const {
    return table_.Find<UnwindRule>(file_.BytesAtAddress(address, 1).data() - file_.bytes().data());
  }

 private:
  UniqueFd fd_;
  ElfFile file_;
  RuleTable table_;
};

TEST(Rules, AgreeWithReadelfOnEveryPlainRow) {
  for (const std::string& path :
       {std::string("/lib64/ld-linux-x86-64.so.2"), WorkloadPath("paths_lld_static"),
        WorkloadPath("paths_debug_frame")}) {
    const Rules rules(path);
    const std::string listing = OutputOf({"readelf", "-wN", "--debug-dump=frames-interp", path});
    size_t compared = 0;
    uint64_t function_end = 0;
    for (const std::string_view line : Split(listing, '\n')) {
      if (const size_t dots = line.find(".."); dots != std::string_view::npos) {
        function_end = ParseInteger<uint64_t>(line.substr(dots + 2), 16).value_or(0);
      }
      std::string_view rest = line;
      const uint64_t address = ParseInteger<uint64_t>(TakeWord(rest), 16).value_or(0);
      const std::string_view cfa = TakeWord(rest);
      if (address == 0 || address >= function_end || !Trim(rest).ends_with("c-8") ||
          !(cfa.starts_with("rsp+") || cfa.starts_with("rbp+"))) {
        continue;
      }
      const UnwindRule rule = rules.At(address);
      ASSERT_EQ(rule.kind, Kind::kOffset) << path << ": " << line;
      ASSERT_EQ((rule.base == kRsp ? "rsp+" : "rbp+") + std::to_string(rule.offset), cfa) << line;
      ++compared;
    }
    EXPECT_GT(compared, 50U) << path;
  }
}

TEST(Rules, CoverEachLinkersPlt) {
  for (const char* name : {"paths_bfd_pie", "paths_gold_pie", "paths_lld_pie"}) {
    const Rules rules(WorkloadPath(name));
    const uint64_t plt = rules.file().FindSection(".plt")->header.sh_addr;
    EXPECT_EQ(rules.At(plt).offset, 16) << name;
    EXPECT_EQ(rules.At(plt + 6).offset, 24) << name;
    const auto frame_size = [&](uint8_t into_entry) {
      const UnwindRule rule = rules.At(plt + 16 + into_entry);
      return rule.offset + (rule.kind == Kind::kPlt && into_entry >= rule.operand ? 8 : 0);
    };
    EXPECT_EQ(frame_size(0), 8) << name;
    EXPECT_EQ(frame_size(10), 8) << name;
    EXPECT_EQ(frame_size(11), 16) << name;
  }
}

TEST(Rules, MarkEntryPoints) {
  for (const std::string& path :
       {std::string("/lib64/ld-linux-x86-64.so.2"), WorkloadPath("paths_gold_static"),
        WorkloadPath("paths_go_stripped")}) {
    const Rules rules(path);
    EXPECT_EQ(rules.At(rules.file().header().e_entry + 7).kind, Kind::kEntry) << path;
  }
}

// Without them libdw works out every row, so this also checks the rows that are taken to be alike.
TEST(Rules, NeedNoSectionHeaders) {
  const TempDir dir;
  for (const std::string& path : {WorkloadPath("paths_bfd_pie"), WorkloadPath("paths_rust"),
                                  std::string("/lib/x86_64-linux-gnu/libc.so.6"),
                                  std::string("/lib/x86_64-linux-gnu/libcrypto.so.3")}) {
    std::string bytes = Must(ReadFile(path));
    auto& header = *reinterpret_cast<Elf64_Ehdr*>(bytes.data());
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    const Rules bare(dir.Write(std::string(BaseName(path)), bytes));
    const Rules whole(path);
    const GElf_Shdr& text = whole.file().FindSection(".text")->header;
    size_t compared = 0;
    for (uint64_t address = text.sh_addr; address < text.sh_addr + text.sh_size; ++address) {
      const UnwindRule rule = bare.At(address);
      if (rule.kind == Kind::kNone) continue;
      ASSERT_TRUE(rule == whole.At(address)) << path << " at " << address;
      ++compared;
    }
    EXPECT_GT(compared, text.sh_size / 2) << path;
  }
}

std::string RandomTable(std::vector<int32_t>& offsets) {
  std::mt19937 random(7);
  std::vector<UnwindRule> rules;
  for (int i = 1; i <= 300; ++i) rules.push_back({.offset = 8 * i, .kind = Kind::kOffset});
  std::vector<RuleSpan> spans;
  while (spans.size() < 400) {
    offsets.resize(offsets.size() + (random() % 4 == 0 ? random() % 700 : 0));
    const auto size = static_cast<uint32_t>(1 + random() % (random() % 9 == 0 ? 1500 : 9));
    spans.push_back({offsets.size(), size, static_cast<uint32_t>(random() % rules.size())});
    offsets.resize(offsets.size() + size, rules[spans.back().rule].offset);
  }
  offsets.resize(offsets.size() + 1000);
  return Must(EncodeRules(spans, rules));
}

TEST(RuleTable, GivesBackEveryByteOfWhatWasEncoded) {
  std::vector<int32_t> offsets(5000);
  const RuleTable table = Must(RuleTable::Parse(RandomTable(offsets)));
  for (size_t i = 0; i < offsets.size(); ++i)
    ASSERT_EQ(table.Find<UnwindRule>(i).offset, offsets[i]) << i;
}

TEST(RuleTable, DistrustsTheWorker) {
  std::vector<int32_t> offsets;
  const std::string good = RandomTable(offsets);
  std::mt19937 random(8);
  for (int i = 0; i < 300; ++i) {
    ASSERT_FALSE(RuleTable::Parse(good.substr(0, random() % good.size())).ok());
    std::string bytes = good;
    bytes[random() % bytes.size()] = static_cast<char>(random());
    const Result<RuleTable> table = RuleTable::Parse(bytes);
    for (size_t at = 0; table.ok() && at < offsets.size(); at += 257) {
      ASSERT_LT(table->Find<UnwindRule>(at).base, kRegisterCount);
    }
  }
}

class TableCacheTest : public testing::Test {
 protected:
  std::shared_ptr<Content> Install(Nanos now) {
    auto content = std::make_shared<Content>();
    content->rules_claimed = true;
    cache_.Install(content, Must(RuleTable::Parse(bytes_)), now);
    return content;
  }

  std::vector<int32_t> offsets_;
  const std::string bytes_ = RandomTable(offsets_);
  TableCache cache_{2 * bytes_.size()};
};

TEST_F(TableCacheTest, DropsTheLeastRecentlyUsed) {
  const auto older = Install(0);
  const auto idle = Install(kSecond);
  older->used = true;
  Install(kMinute);
  EXPECT_EQ(older->state, Image::State::kReady);
  EXPECT_EQ(idle->state, Image::State::kAbsent);
  EXPECT_EQ(idle->table.bytes(), 0U);
  EXPECT_FALSE(idle->rules_claimed);
  EXPECT_EQ(cache_.bytes(), 2 * bytes_.size());
}

TEST_F(TableCacheTest, KeepsIdleTablesOnlyWhileThereAreFew) {
  cache_ = TableCache(1000 * bytes_.size());
  std::vector<std::shared_ptr<Content>> files(600);
  Nanos now = 0;
  for (auto& file : files) file = Install(++now);
  cache_.Tick(4 * kMinute);
  EXPECT_EQ(cache_.bytes(), 600 * bytes_.size());

  files[0]->used = true;
  cache_.Tick(6 * kMinute);
  cache_.Tick(kDay);
  EXPECT_EQ(cache_.bytes(), 512 * bytes_.size());
  for (size_t place = 0; place < files.size(); ++place) {
    const bool dropped = place >= 1 && place <= 88;
    EXPECT_EQ(files[place]->state, dropped ? Image::State::kAbsent : Image::State::kReady) << place;
  }
}

TEST_F(TableCacheTest, DoesNotThrashWhenAllAreInUse) {
  const auto crowded_out = Install(0);
  Install(1);
  Install(2);
  cache_.Tick(5 * kSecond);
  EXPECT_EQ(crowded_out->state, Image::State::kUnavailable);
  cache_.Tick(20 * kSecond);
  EXPECT_EQ(crowded_out->state, Image::State::kAbsent);

  cache_.Postpone(crowded_out, 15 * kSecond, 20 * kSecond);
  cache_.Tick(40 * kSecond);
  EXPECT_EQ(crowded_out->state, Image::State::kUnavailable) << "the pause should have doubled";
}

TEST_F(TableCacheTest, AHugeTableDoesNotDisplaceThoseInUse) {
  const auto in_use = Install(0);
  const RuleSpan spans[] = {{0, 1, 0}, {bytes_.size() * 512, 1, 0}};
  const UnwindRule rule{.offset = 8, .kind = Kind::kOffset};
  const auto huge = std::make_shared<Content>();
  cache_.Install(huge, Must(RuleTable::Parse(Must(EncodeRules(spans, std::array{rule})))), kSecond);
  EXPECT_EQ(in_use->state, Image::State::kReady);
  EXPECT_EQ(huge->state, Image::State::kUnavailable);
  EXPECT_EQ(cache_.bytes(), bytes_.size());
}

}  // namespace
}  // namespace profd::test
