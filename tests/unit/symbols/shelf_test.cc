// Where tables are kept, and who gives way.
#include <sys/resource.h>

#include <filesystem>
#include <fstream>

#include "daemon/keep/symbols/table_shelf.h"
#include "lib/base/file.h"
#include "support/child.h"
#include "support/footprint.h"
#include "support/paths.h"
#include "tables.h"

namespace profd::test {
namespace {

namespace fs = std::filesystem;

SymbolUsage UsageOf(const TableShelf& shelf) {
  SymbolUsage usage;
  shelf.Describe(usage);
  return usage;
}

// Fails one change, counted from the first, and perhaps all after it.
class FailingDisk final : public Disk {
 public:
  Status Write(const WritableFile& file, uint64_t offset, std::string_view bytes) override {
    PROFD_TRY(Step());
    return Disk::Write(file, offset, bytes);
  }
  Status Sync(const WritableFile& /*file*/) override { return Step(); }
  Status SyncDirectory(const std::string& /*path*/) override { return Step(); }
  Status Rename(const std::string& from, const std::string& to) override {
    PROFD_TRY(Step());
    return Disk::Rename(from, to);
  }
  Status Remove(const std::string& path) override {
    if (on_remove) on_remove();
    return Disk::Remove(path);
  }

  std::function<void()> on_remove;
  int fail_at = -1;
  bool broken = false;
  int steps = 0;

 private:
  Status Step() {
    return steps++ == fail_at || broken ? SystemError("cannot write", ENOSPC) : Status();
  }
};

class Shelf : public testing::Test {
 protected:
  std::unique_ptr<TableShelf> Open(uint64_t budget = kMiB) {
    auto shelf = std::make_unique<TableShelf>(dir_ / "symbols", budget, disk_);
    shelf->Tidy();
    return shelf;
  }

  TempDir dir_;
  std::shared_ptr<FailingDisk> disk_ = std::make_shared<FailingDisk>();
};

TEST_F(Shelf, EvictsTheLongestUnusedAndSaysSo) {
  const auto shelf = Open(3 * DiskFootprint(1));
  for (const char* key : {"a", "b", "c"}) shelf->Put(key, NumberedTable(5));
  shelf->Tidy();
  EXPECT_TRUE(UsageOf(*shelf).warnings.empty());
  shelf->Touch("a");
  shelf->Put("d", NumberedTable(5));
  shelf->Tidy();
  EXPECT_TRUE(Must(shelf->Find("a")) && !Must(shelf->Find("b")) && Must(shelf->Find("c")) &&
              Must(shelf->Find("d")));
  EXPECT_EQ(TreeFootprint(dir_ / "symbols"), 3 * DiskFootprint(1));
  EXPECT_EQ(UsageOf(*shelf).disk_bytes, 3 * DiskFootprint(1));
  EXPECT_TRUE(Warns(UsageOf(*shelf), "raise symbols.disk"));

  shelf->SetBudget(0);  // Stores no more, and destroys nothing.
  shelf->Put("e", NumberedTable(5));
  shelf->Tidy();
  EXPECT_EQ(TreeFootprint(dir_ / "symbols"), 3 * DiskFootprint(1));
  EXPECT_TRUE(Must(shelf->Find("a")) && Must(shelf->Find("e")));
}

TEST_F(Shelf, StoresWhatWaitedOnceTheBudgetAllows) {
  const auto shelf = Open(0);
  shelf->Put("a", NumberedTable(5));
  shelf->Tidy();
  EXPECT_FALSE(Open()->Has("a"));
  shelf->SetBudget(kMiB);
  shelf->Tidy();
  EXPECT_TRUE(Open()->Has("a"));
}

// With one small table of root's, and the rest of one user's, numbered in order of use.
class CrowdedShelf : public Shelf {
 protected:
  static constexpr int kRoom = 1024;

  CrowdedShelf() {
    shelf_->Put("of-root", table_);
    for (int i = 1; i < kRoom; ++i) Add(i);
  }

  void Add(int number) {
    shelf_->Put(std::to_string(number), table_, 2000);
    shelf_->Tidy();
  }

  const TablePtr table_ = NumberedTable(5);
  std::unique_ptr<TableShelf> shelf_ = Open(kRoom * DiskFootprint(1));
};

TEST_F(CrowdedShelf, DropsAFewOfTheLongestUnusedAtOnce) {
  EXPECT_EQ(UsageOf(*shelf_).evicted_total, 0);
  for (int i = kRoom; i < kRoom + 3; ++i) {
    Add(i);
    EXPECT_EQ(UsageOf(*shelf_).evicted_total, 3);
  }
  for (int i = 1; i < kRoom + 3; ++i) EXPECT_EQ(shelf_->Has(std::to_string(i)), i > 3) << i;
  EXPECT_TRUE(shelf_->Has("of-root"));
}

TEST_F(CrowdedShelf, DropsNoRecentTableAlongWithAnOldOne) {
  for (const auto& [number, age] : {std::pair(7, "40 days ago"), {8, "2 days ago"}}) {
    const std::string key = std::to_string(number);
    OutputOf({"touch", "-d", age, TablePath(dir_ / "symbols", key, 2000)});
    shelf_ = Open(kRoom * DiskFootprint(1));
    Add(kRoom + number);
    EXPECT_FALSE(shelf_->Has(key));
    EXPECT_EQ(UsageOf(*shelf_).evicted_total, 1) << age;
  }
}

TEST_F(CrowdedShelf, SparesATableThatIsUsedWhileOthersGo) {
  disk_->on_remove = [&] {
    shelf_->Touch("2");
    shelf_->ShareWith("3", 1000);
  };
  Add(kRoom);
  EXPECT_TRUE(!shelf_->Has("1") && shelf_->Has("2") && shelf_->Has("3"));
}

TEST_F(CrowdedShelf, StopsDroppingWhenTheBudgetIsRaised) {
  disk_->on_remove = [&] { shelf_->SetBudget(kGiB); };
  Add(kRoom);
  EXPECT_EQ(UsageOf(*shelf_).evicted_total, 1);
}

TEST_F(Shelf, RemembersUseAcrossRestarts) {
  auto shelf = Open();
  for (const char* key : {"older", "newer"}) shelf->Put(key, NumberedTable(5));
  shelf->Tidy();
  OutputOf({"touch", "-d", "2 hours ago", TablePath(dir_ / "symbols", "older")});
  OutputOf({"touch", "-d", "1 hour ago", TablePath(dir_ / "symbols", "newer")});
  shelf = Open();
  shelf->Touch("older");
  ASSERT_LE(shelf->tidying_due(), MonotonicNow());
  shelf->Tidy();
  shelf = Open(DiskFootprint(1));
  EXPECT_TRUE(Must(shelf->Find("older")) && !Must(shelf->Find("newer")));
}

TEST_F(Shelf, LosesNothingWhicheverStepFails) {
  for (int step = 0;; ++step) {
    fs::remove_all(dir_ / "symbols");
    const auto shelf = Open();
    shelf->Put("a", NumberedTable(5));
    shelf->Tidy();
    shelf->Put("a", NumberedTable(6));
    shelf->Put("b", NumberedTable(4000));
    disk_->fail_at = disk_->steps + step;
    shelf->Tidy();
    if (disk_->steps <= disk_->fail_at) break;
    EXPECT_TRUE(Warns(UsageOf(*shelf), "in memory only"));
    EXPECT_EQ(Must(shelf->Find("a"))->header().symbols, 6);
    EXPECT_TRUE(Must(Open()->Find("a")));

    shelf->Tidy();
    EXPECT_TRUE(UsageOf(*shelf).warnings.empty());
    EXPECT_EQ(UsageOf(*shelf).memory_bytes, 0);
    EXPECT_EQ(Must(Open()->Find("a"))->header().symbols, 6);
    EXPECT_EQ(Must(Open()->Find("b"))->header().symbols, 4000);
  }
}

TEST_F(Shelf, BoundsItsMemoryWhileTheDiskFails) {
  const auto shelf = Open(kGiB);
  disk_->broken = true;
  const TablePtr large = NumberedTable(1000, std::string(2000, 'x'));
  for (int i = 0; i < 20; ++i) {
    shelf->Put(std::to_string(i), large);
    shelf->Tidy();
    EXPECT_LE(UsageOf(*shelf).memory_bytes, kMaxTablesInMemory);
  }
  EXPECT_TRUE(Must(shelf->Find("19")) && !Must(shelf->Find("0")));
}

TEST_F(Shelf, DropsADamagedTableAndLeavesANewerFormatAlone) {
  auto shelf = Open();
  shelf->Put("a", NumberedTable(5));
  shelf->Tidy();
  const std::string path = TablePath(dir_ / "symbols", "a");
  std::string bytes = Must(ReadFile(path));
  bytes[bytes.size() - 6] = 'X';
  std::ofstream(path) << bytes;
  const std::string newer = dir_.Write("symbols/a.sym3", "from the future");
  shelf = Open();
  EXPECT_FALSE(Must(shelf->Find("a")));
  EXPECT_FALSE(shelf->Has("a") || fs::exists(path));
  Open(1);
  EXPECT_EQ(Must(ReadFile(newer)), "from the future");
}

TEST_F(Shelf, ReplacesAFileWhateverItsVersionAndAccount) {
  for (const char* name : {"symbols/a.sym1", "symbols/a@0.sym2", "symbols/a@bad.sym2"}) {
    SCOPED_TRACE(name);
    auto shelf = Open();
    shelf->Put("a", NumberedTable(5));
    shelf->Tidy();
    fs::rename(TablePath(dir_ / "symbols", "a"), dir_ / name);

    shelf = Open();
    ASSERT_TRUE(Must(shelf->Find("a")));
    shelf->Put("a", NumberedTable(6));
    shelf->Tidy();
    EXPECT_EQ(Must(ListDirectory(dir_ / "symbols")), std::vector<std::string>{"a.sym2"});
  }
}

TEST_F(Shelf, OneUsersTablesPushOutOnlyThatUsers) {
  constexpr uint64_t kBudget = 10 * DiskFootprint(1);
  auto shelf = Open(kBudget);
  shelf->Put("of-root", NumberedTable(5));
  shelf->Put("of-another", NumberedTable(5), 1000);
  for (int i = 0; i < 40; ++i) {
    shelf->Put("flood" + std::to_string(i), NumberedTable(i % 2 == 0 ? 5 : 500), 2000);
    shelf->Tidy();
    if (i % 10 == 0) shelf = Open(kBudget);
  }
  shelf->Put("nearly-all", NumberedTable(1700), 2000);
  shelf->Tidy();
  EXPECT_LE(TreeFootprint(dir_ / "symbols"), kBudget);
  shelf = Open(kBudget);
  EXPECT_TRUE(Must(shelf->Find("of-root")) && Must(shelf->Find("of-another")));
}

TEST_F(Shelf, ATableThatASecondUserNeedsIsNoLongerTheFirstOnes) {
  auto shelf = Open(4 * DiskFootprint(1));
  shelf->Put("library", NumberedTable(5), 2000);
  shelf->Tidy();
  shelf->ShareWith("library", 1000);
  shelf->Tidy();
  shelf = Open(4 * DiskFootprint(1));
  for (int i = 0; i < 10; ++i) {
    shelf->Put(std::to_string(i), NumberedTable(5), 2000);
    shelf->Tidy();
  }
  EXPECT_TRUE(Must(shelf->Find("library")));
}

TEST_F(Shelf, WhoeverHasTheMostMakesRoomForANewUser) {
  const auto shelf = Open(4 * DiskFootprint(1));
  for (const char* key : {"a", "b", "c", "d"}) shelf->Put(key, NumberedTable(5), 2000);
  shelf->Tidy();
  shelf->Put("new", NumberedTable(5), 1000);
  shelf->Tidy();
  EXPECT_TRUE(Must(Open()->Find("new")) && !Must(Open()->Find("a")));
}

TEST_F(Shelf, OneUsersTablesPushNobodyElsesOutOfMemory) {
  const auto shelf = Open(kGiB);
  disk_->broken = true;
  shelf->Put("of-root", NumberedTable(5));
  for (int i = 0; i < 300; ++i) shelf->Put(std::to_string(i), NumberedTable(5), 2000);
  EXPECT_TRUE(Must(shelf->Find("of-root")) && !Must(shelf->Find("0")));
}

TEST_F(Shelf, RemembersWhichJitCodeHadNames) {
  const std::string had = JitKey("boot", {1, 1});
  const std::string had_none = JitKey("boot", {2, 1});
  const auto shelf = Open();
  shelf->Put(had, NumberedTable(5));
  shelf->Put(had_none, TableOf({}));
  shelf->Tidy();
  Open(1);
  EXPECT_TRUE(Open()->Dropped(had));
  EXPECT_FALSE(Open()->Dropped(had_none) || Open()->Has(had_none));
}

TEST_F(Shelf, TakesALackOfDescriptorsForNeitherDamageNorAbsence) {
  const auto shelf = Open();
  shelf->Put("a", NumberedTable(5));
  shelf->Tidy();
  TableShelf unscanned(dir_ / "symbols", kMiB, disk_);
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none{0, usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  const Result<TablePtr> found[] = {shelf->Find("a"), unscanned.Find("a")};
  setrlimit(RLIMIT_NOFILE, &usual);
  for (const Result<TablePtr>& table : found) {
    EXPECT_TRUE(!table.ok() && table.error().system_errno == EMFILE);
  }
  EXPECT_TRUE(Must(shelf->Find("a")) && Must(unscanned.Find("a")));
}

}  // namespace
}  // namespace profd::test
