#include "daemon/record/process/model.h"

#include <gtest/gtest.h>

#include <random>

namespace profd {
namespace {

class Model : public testing::Test {
 protected:
  Model() { model_.Distrust(1); }

  static MmapRecord Mmap(int32_t pid, uint64_t start, std::string_view path) {
    return {pid, pid, start, 0x1000, 0, 8, 1, std::hash<std::string_view>()(path), 1, path};
  }
  static ScannedProcess Scan(int32_t pid, Nanos began, const std::string& name, uint64_t start) {
    const std::string path = "/" + name;
    return {pid,
            began,
            began + 10,
            1,
            1,
            {{pid, name}},
            {{start, start + 0x1000, 0, 8, 1, std::hash<std::string>()(path), path}}};
  }
  std::string At(int32_t pid, uint64_t address) {
    const Mapping* mapping = model_.Find(pid)->space.Find(address);
    return mapping != nullptr ? mapping->binary->file->path : "";
  }
  std::string NameOf(int32_t pid, int32_t tid) {
    const auto* thread = model_.ThreadFor(pid, tid, 0);
    return thread != nullptr ? (*thread)->name : "?";
  }

  ProcessModel model_{{[](Process&) {}, [](Process&) {}, [](Process&) {}}};
};

TEST_F(Model, AnExecDuringAScanWins) {
  model_.Apply(105, CommRecord{7, 7, "new", true});
  model_.Apply(106, Mmap(7, 0x2000, "/new"));
  EXPECT_TRUE(model_.Merge(Scan(7, 100, "old", 0x1000)));
  EXPECT_EQ(NameOf(7, 7), "new");
  EXPECT_EQ(At(7, 0x1000), "");
  EXPECT_EQ(At(7, 0x2000), "/new");
}

TEST_F(Model, MappingsAndNamesFromDuringAScanWin) {
  model_.Apply(90, Mmap(7, 0x3000, "/since-unmapped"));
  model_.Apply(105, Mmap(7, 0x2000, "/library"));
  model_.Apply(106, CommRecord{7, 7, "renamed"});
  EXPECT_TRUE(model_.Merge(Scan(7, 100, "app", 0x1000)));
  EXPECT_EQ(NameOf(7, 7), "renamed");
  EXPECT_EQ(At(7, 0x1000) + At(7, 0x2000) + At(7, 0x3000), "/app/library");
}

TEST_F(Model, AScanDoesNotUndoAnExit) {
  model_.Apply(105, ExitRecord{7, 7});
  model_.Merge(Scan(7, 100, "app", 0x1000));
  EXPECT_EQ(model_.Find(7)->ended, 105);
  model_.Expire(kMinute);
  EXPECT_EQ(model_.Find(7), nullptr);
}

TEST_F(Model, TheChildOfAnUnreadParentIsReadItself) {
  model_.Apply(50, ForkRecord{8, 7, 8, 7});
  EXPECT_EQ(model_.TakeWantedScans(), std::vector{8});
  EXPECT_FALSE(model_.Merge(Scan(8, 45, "early", 0x1000)));
  EXPECT_TRUE(model_.Merge(Scan(8, 100, "child", 0x1000)));
  EXPECT_TRUE(model_.Trusts(*model_.Find(8)));
  EXPECT_EQ(NameOf(8, 8) + At(8, 0x1000), "child/child");
}

TEST_F(Model, AThreadTooNewForTheScanCausesAnother) {
  model_.Apply(105, ForkRecord{7, 7, 9, 7});
  EXPECT_FALSE(model_.Merge(Scan(7, 100, "app", 0x1000)));
  ScannedProcess again = Scan(7, 200, "app", 0x1000);
  again.threads.push_back({9, "worker"});
  EXPECT_TRUE(model_.Merge(again));
  EXPECT_EQ(NameOf(7, 9), "worker");
}

TEST_F(Model, AProcessOutlivesItsMainThread) {
  ScannedProcess scan = Scan(7, 100, "app", 0x1000);
  scan.threads = {{7, "app", true}, {9, "worker"}};
  model_.Merge(scan);
  model_.Expire(kMinute);
  EXPECT_EQ(model_.Find(7)->ended, kNever);
  EXPECT_EQ(model_.Find(7)->name + At(7, 0x1000), "app/app");
  EXPECT_EQ(model_.HandleFor(*model_.Find(7), 7).tid, 9);
}

TEST_F(Model, APidReusedDuringALossIsAnotherProcess) {
  model_.Merge(Scan(7, 100, "app", 0x1000));
  const ProcessKey first = model_.Find(7)->key;
  model_.Distrust(kSecond);
  ScannedProcess scan = Scan(7, 2 * kSecond, "app", 0x1000);
  scan.born = kSecond;
  model_.Merge(scan);
  EXPECT_NE(model_.Find(7)->key, first);
}

TEST_F(Model, RecordsAndProcAgreeOnNames) {
  FileNames names;
  for (const char* path : {"", "//anon", "[anon:jit]", "[heap]", "/dev/zero (deleted)", "/SYSV0"}) {
    EXPECT_EQ(names.Intern({.inode = 5, .path = path})->path, "//anon") << path;
  }
  EXPECT_EQ(names.Intern({.path = "/a b (deleted)"})->path, "/a b");
  EXPECT_EQ(names.Intern({.path = "[vdso]"})->kind, BinaryKind::kVdso);
}

TEST_F(Model, TablesLevelOffUnderEndlessProcesses) {
  model_.Merge(Scan(1, 100, "init", 0x1000));
  for (Nanos i = 1; i <= 50'000; ++i) {
    const Nanos time = i * 10 * kMicrosecond;
    const auto pid = static_cast<int32_t>(2 + i % 32766);
    model_.Apply(time, ForkRecord{pid, 1, pid, 1});
    model_.Apply(time + 1, CommRecord{pid, pid, "short", true});
    model_.Apply(time + 2, Mmap(pid, 0x1000, "/program" + std::to_string(i)));
    model_.Apply(time + 3, ExitRecord{pid, pid});
    if (i % 100 == 0) model_.Expire(time);
  }
  EXPECT_LT(model_.threads(), 5000);
  EXPECT_LT(model_.file_names(), 10'000);
  model_.Expire(kMinute);
  EXPECT_EQ(model_.processes(), 1);
}

TEST_F(Model, MappingsThatWereUnmappedUnseenArePrunedAtALimitedRate) {
  model_.Merge(Scan(7, 100, "app", 0x1000));
  size_t most = 0;
  int scans = 0;
  for (Nanos i = 1; i <= 20'000; ++i) {
    const Nanos time = i * kMillisecond;
    model_.Apply(time, Mmap(7, 0x10000 + 0x1000 * i, i % 10 == 0 ? kPathTooLong : "/plugin"));
    most = std::max(most, model_.Find(7)->space.size());
    model_.Expire(time);
    if (!model_.TakeWantedScans().empty()) scans += model_.Merge(Scan(7, time + 1, "app", 0x1000));
  }
  EXPECT_LT(most, 1100);
  EXPECT_LE(scans, 20);
}

TEST_F(Model, AFewMappingsWithLongPathsArePrunedInAChildToo) {
  model_.Merge(Scan(7, 100, "app", 0x1000));
  for (Nanos i = 1; i <= 100; ++i) {
    model_.Apply(200 + i, Mmap(7, 0x10000 + 0x1000 * i, "/" + std::string(4000, 'x')));
  }
  model_.Apply(400, ForkRecord{8, 7, 8, 7});
  model_.Expire(kMinute);
  EXPECT_EQ(model_.TakeWantedScans().size(), 2);
}

TEST_F(Model, MappingsAreBoundedOverAllProcessesThoughNoScanComesBack) {
  model_.Merge(Scan(7, 100, "app", 0x1000));
  const std::string path = "/" + std::string(4000, 'x');
  for (int32_t pid = 8; pid < 28; ++pid) {
    model_.Apply(200, ForkRecord{pid, 7, pid, 7});
    for (uint64_t i = 0; i < 6000; ++i) model_.Apply(300, Mmap(pid, 0x10000 + 0x1000 * i, path));
    model_.Expire(300);
  }
  size_t mappings = 0;
  for (int32_t pid = 8; pid < 28; ++pid) mappings += model_.Find(pid)->space.size();
  EXPECT_LT(mappings * path.size(), size_t{256} << 20);
  EXPECT_EQ(At(7, 0x1000), "/app");
}

TEST_F(Model, MappingsThatForkedWorkersShareCountOnce) {
  ScannedProcess scan = Scan(7, 100, "app", 0x1000);
  for (uint64_t start = 0x10000; scan.mappings.size() < 5000; start += 0x1000) {
    scan.mappings.push_back({start, start + 0x1000, 0, 8, 1, start, "/library"});
  }
  model_.Merge(scan);
  for (int32_t pid = 8; pid < 1000; ++pid) model_.Apply(200, ForkRecord{pid, 7, pid, 7});
  model_.Expire(300);
  for (int32_t pid = 7; pid < 1000; ++pid) ASSERT_EQ(At(pid, 0x1000), "/app") << pid;
}

TEST_F(Model, AScanWithoutMappingsDoesNotVouchForOldOnes) {
  model_.Merge(Scan(7, 100, "old", 0x1000));
  model_.Distrust(200);
  ScannedProcess scan = Scan(7, 300, "new", 0x1000);
  scan.mappings.clear();
  model_.Merge(scan);
  EXPECT_EQ(NameOf(7, 7) + At(7, 0x1000), "new");
}

TEST(AddressSpace, AgreesWithAnArrayOfPages) {
  std::mt19937 random(1);
  constexpr uint64_t kPages = 2000;
  AddressSpace space;
  AddressSpace frozen;
  std::vector<uint64_t> offsets(kPages + 20);
  std::vector<uint64_t> frozen_offsets;
  for (int step = 0; step < 5000; ++step) {
    const uint64_t start = random() % kPages;
    const uint64_t end = start + 1 + random() % (step % 50 == 0 ? 20 : 3);
    const uint64_t offset = random() % 5 == 0 ? 0 : 1 + random();
    for (uint64_t page = start; page < end; ++page)
      offsets[page] = offset ? offset + page - start : 0;
    offset != 0 ? space.Map({start, end, offset, nullptr}) : space.Unmap(start, end);
    if (step == 2500) frozen = space, frozen_offsets = offsets;
  }
  for (const auto& [checked, wanted] :
       {std::pair(space, offsets), std::pair(frozen, frozen_offsets)}) {
    for (uint64_t page = 0; page < wanted.size(); ++page) {
      const Mapping* found = checked.Find(page);
      ASSERT_EQ(found != nullptr ? found->file_offset + page - found->start : 0, wanted[page]);
    }
    EXPECT_EQ(checked.size(), checked.ToVector().size());
  }
}

}  // namespace
}  // namespace profd
