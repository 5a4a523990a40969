#include <gtest/gtest.h>

#include "daemon/record/process/cgroups.h"
#include "daemon/record/process/idle_filter.h"
#include "daemon/record/process/kernel_watch.h"
#include "daemon/record/process/proc_reader.h"
#include "lib/base/bytes.h"
#include "support/paths.h"

namespace profd::test {
namespace {

std::string Chain(std::initializer_list<uint64_t> addresses) {
  std::string chain;
  for (const uint64_t address : addresses) PutRaw(chain, address);
  return chain;
}

TEST(ProcReader, AThreadsNameMayHoldAnything) {
  for (const std::string name : {"x) R 1 (", "", "a\nb", "[a b]"}) {
    const auto stat =
        ParseTaskStat("12 (" + name + ") S 3 0 0 0 -1 4 0 0 0 0 0 0 0 0 20 0 1 0 777 0\n");
    ASSERT_TRUE(stat);
    EXPECT_EQ(stat->name, name);
    EXPECT_EQ(std::tuple(stat->parent_pid, stat->flags, stat->start_ticks), std::tuple(3, 4, 777));
  }
  EXPECT_FALSE(ParseTaskStat(") 1 ("));
}

TEST(ProcReader, APathMayHoldAnything) {
  EXPECT_EQ(ParseMapsLine("1000-2000 r-xp 00003000 fe:01 42    /a b\tc\\012\xff "),
            (ScannedMapping{0x1000, 0x2000, 0x3000, 0xfe, 1, 42, "/a b\tc\n\xff "}));
  EXPECT_EQ(ParseMapsLine("1000-2000 rwxp 00000000 00:00 0 "), (ScannedMapping{0x1000, 0x2000}));
  EXPECT_FALSE(ParseMapsLine("1000-2000 rw-p 00000000 00:00 0"));
  EXPECT_FALSE(ParseMapsLine("1000 r-xp"));
}

TEST(ProcReader, ChoosesTheHierarchyThatTellsMost) {
  EXPECT_EQ(ParseCgroupPath("0::/a:b\n"), "/a:b");
  EXPECT_EQ(ParseCgroupPath("3:perf_event:/\n1:name=systemd:/x.service\n0::/\n"), "/x.service");
  EXPECT_EQ(ParseCgroupPath("3:perf_event:/docker/1\n1:name=systemd:/docker.service\n"),
            "/docker/1");
  EXPECT_EQ(ParseCgroupPath("4:memory:/other\n0::/\n"), "/");
  EXPECT_EQ(ParseCgroupPath(""), "");
}

TEST(Cgroups, SamplesCarryThemOnlyWhenTheControllerIsUnified) {
  const TempDir root;
  const SystemRoots roots{root / "proc", root / "sys"};
  root.Write("sys/fs/cgroup/unified/cgroup.controllers", "");
  root.Write("sys/fs/cgroup/unified/a/b/cgroup.procs", "");
  root.Write("proc/self/cgroup", "2:cpu,perf_event:/\n0::/\n");
  EXPECT_EQ(UnifiedHierarchyForSamples(roots), "");
  root.Write("proc/self/cgroup", "2:cpu:/\n0::/\n");
  const std::vector<Cgroup> listed = ListCgroups(UnifiedHierarchyForSamples(roots));
  ASSERT_EQ(listed.size(), 3);
  EXPECT_EQ(listed[0].path + " " + listed[2].path, "/ /a/b");
}

TEST(Cgroups, RemovedOnesAreForgotten) {
  CgroupTable table;
  for (uint64_t id = 1; !table.wants_listing(); ++id) table.Add(0, {id, "/gone"});
  table.Add(kMinute + 1, {9'000'000, "/newer"});
  table.Merge(kMinute, {{1, "/kept"}});
  EXPECT_EQ(table.size(), 2);
  EXPECT_EQ(table.Find(9'000'000, kMinute)->path, "/newer");
}

TEST(KernelLayout, FindsInterruptsAndGeneratedCode) {
  const TempDir proc;
  proc.Write("kallsyms",
             "1000 T _text\n1100 t handle_softirqs\n1200 T do_idle\n1300 T __irqentry_text_start\n"
             "1400 T __irqentry_text_end\n2000 T _etext\n9000 t in_module\t[module]\n"
             "5000 t bpf_prog_a\t[bpf]\n5100 t bpf_prog_b\t[bpf]\n");
  const KernelLayout layout = ReadKernelLayout({proc.path()});
  EXPECT_EQ(layout.text, (KernelRange{0x1000, 0x2000}));
  EXPECT_EQ(layout.generated_code, (std::vector<KernelRange>{{0x5000, 0x5100, "bpf_prog_a"},
                                                             {0x5100, 0x6100, "bpf_prog_b"}}));
  IdleFilter idle(layout.interrupt_code);
  EXPECT_TRUE(idle.InIdleLoop(Chain({0x1800, 0x1210})));
  EXPECT_FALSE(idle.InIdleLoop(Chain({0x1800, 0x1110, 0x1210})));
  EXPECT_FALSE(idle.InIdleLoop(Chain({0x1800, 0x1310, 0x1210})));
}

TEST(KernelLayout, RangesEndAtTheTopOfTheAddressSpace) {
  constexpr uint64_t kNearTop = 0xfffffffffffffc00;
  const TempDir proc;
  proc.Write("kallsyms", "fffffffffffffc00 t top\t[__builtin__ftrace]\n");
  const std::vector<KernelRange> expected{{kNearTop, UINT64_MAX, "top"}};
  EXPECT_EQ(ReadKernelLayout({proc.path()}).generated_code, expected);
  EXPECT_EQ(ParseModules("top 16384 1 - Live 0xfffffffffffffc00\n"), expected);
}

TEST(IdleFilter, LearnsTheHaltWhenAddressesAreHidden) {
  IdleFilter idle;
  for (int i = 0; i < 20; ++i) idle.InIdleLoop(Chain({1, 2, 3}));
  for (int i = 0; i < 100; ++i) EXPECT_FALSE(idle.InIdleLoop(Chain({7, 8, 1, 2, 3})));
  EXPECT_TRUE(idle.InIdleLoop(Chain({1, 2, 3})));
}

TEST(KernelWatch, AListingDoesNotBringBackWhatWasUnloadedDuringIt) {
  KernelWatch watch({"/nonexistent"}, "", nullptr);
  watch.Apply(105, {0x5000, 16, true, "bpf_prog_gone"});
  watch.Merge(
      100, {{0x1000, 0x2000}, {}, {{0x5000, 0x5010, "bpf_prog_gone"}, {0x6000, 0x6010, "kept"}}});
  EXPECT_EQ(watch.maps().Find(0x5000)->binary->file->kind, BinaryKind::kKernel);
  EXPECT_EQ(watch.maps().Find(0x6000)->binary->file->path, "kept");
}

TEST(KernelWatch, AnAddressThatTwoModulesHadBetweenListingsIsNeithers) {
  const TempDir proc;
  proc.Write("modules", "first 4096 0 - Live 0x5000\nleaving 4096 0 - Live 0x7000\n");
  int loads = 0;
  KernelWatch watch({proc.path(), proc.path()}, "", [&] { ++loads; });
  const auto at = [&](uint64_t address) { return watch.maps().Find(address)->binary->file->path; };
  proc.Write("modules", "second 4096 0 - Live 0x5000 (E)\n");
  watch.Refresh(100, 0);
  EXPECT_EQ(at(0x5000) + at(0x7000), "[kernel.kallsyms][leaving]");
  watch.Reached(100);
  EXPECT_EQ(at(0x5000) + at(0x7000), "[second][kernel.kallsyms]");
  EXPECT_EQ(loads, 1);
}

TEST(KernelWatch, AModuleThatFailsToInitializeIsSoonForgotten) {
  const TempDir proc;
  proc.Write("modules", "");
  KernelWatch watch({proc.path(), proc.path()}, "", nullptr);
  const auto listed_at = [&](Nanos now) {
    watch.Refresh(now, 30 * kSecond);
    watch.Reached(now);
    return watch.maps().Find(0x5000)->binary->file->path;
  };
  proc.Write("modules", "failing 4096 0 - Loading 0x5000\n");
  EXPECT_EQ(listed_at(29 * kSecond), "[kernel.kallsyms]");
  EXPECT_EQ(listed_at(30 * kSecond), "[failing]");
  proc.Write("modules", "");
  EXPECT_EQ(listed_at(32 * kSecond), "[kernel.kallsyms]");
}

}  // namespace
}  // namespace profd::test
