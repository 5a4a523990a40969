#include "daemon/record/pipeline/familiar_threads.h"

#include <fmt/core.h>

#include "lib/base/bytes.h"
#include "rig.h"

namespace profd::test {
namespace {

constexpr Nanos kStart = 1000 * kSecond;
constexpr uint64_t kKernelText = 0xffffffff81000000;
constexpr uint64_t kUserText = 0x555500000000;
constexpr uint64_t kPage = 0x1000;

std::string Chain(const std::vector<uint64_t>& addresses) {
  std::string chain;
  for (const uint64_t address : addresses) PutRaw(chain, address);
  return chain;
}

TEST(FamiliarThreads, StoresOnlyWhatIsLikeALearnedSample) {
  Rig rig(kStart);
  const auto binary = std::make_shared<Binary>(
      Binary{.file = std::make_shared<FileName>(FileName{BinaryKind::kFile, "/app"}),
             .identity = std::make_shared<Identity>(
                 Identity{IdOrigin::kBuildIdNote, FakeInspector::BuildIdOf("/app")})});
  const Thread thread{1, 7, "app", std::make_shared<Process>(Process{.key = {7, 1}})};
  AddressSpace& space = thread.process->space;
  space.Map({kUserText, kUserText + kPage, 0x4000, binary});
  FamiliarThreads familiar(rig.buffer);
  Nanos now = kStart;
  const auto store = [&](const std::vector<uint64_t>& addresses, int32_t tid = 7) {
    const std::string chain = Chain(addresses);
    return familiar.Store(
        {.time = ++now, .period = 1, .cgroup_id = 1, .pid = 7, .tid = tid, .user_chain = chain});
  };
  const auto learn = [&] {
    const Cgroup cgroup{1, "/"};
    const LiveFrame frame{space.Find(kUserText), kUserText};
    const std::string chain = Chain({kUserText, 0x10});
    ASSERT_TRUE(rig.buffer.Add(LiveSample{++now, 1, 0, 0, &thread, &cgroup, {&frame, 1}}));
    familiar.Learn({.time = now, .cgroup_id = 1, .pid = 7, .tid = 7, .user_chain = chain},
                   {&frame, 1}, space, {});
  };

  EXPECT_FALSE(store({kUserText}));
  learn();
  EXPECT_TRUE(store({kUserText + 8, kUserText + kPage - 1, kUserText - 1, kUserText + 16}));
  EXPECT_FALSE(store({kUserText, kUserText + kPage})) << "a gap that was not learned";
  EXPECT_FALSE(store({0x10})) << "a leaf outside the mappings";
  EXPECT_FALSE(store({kUserText}, 7 + 256)) << "another thread in the same place";
  familiar.Forget();
  EXPECT_FALSE(store({kUserText}));
  learn();
  rig.buffer.StartSegment(SyntheticHeader(now + 1));
  EXPECT_FALSE(store({kUserText}));

  rig.buffer.Publish(now);
  const std::vector<TrueSample> stored = ReadBack(Must(rig.Open(kStart, now)));
  ASSERT_EQ(stored.size(), 3);
  EXPECT_EQ(stored[1].name, "app");
  EXPECT_EQ(stored[1].frames, (std::vector<TrueFrame>{{"/app", 0x4008}, {"/app", 0x4fff}}));
}

TEST(FamiliarThreads, DoNotDelayRereadingACgroupThatSamplesLack) {
  constexpr Nanos kRound = 200 * kMillisecond;
  Rig rig(kStart);
  HostState& state = rig.attributor.state();
  rig.attributor.OnTracking({kStart, CommRecord{7, 7, "app", true}});
  rig.attributor.OnTracking({kStart, MmapRecord{7, 7, kUserText, kPage, 0, 8, 1, 1, 1, "/app"}});
  state.processes.Find(7)->cgroup_known = true;
  const std::string chain = Chain({kUserText});
  std::vector<int> asked_in;
  for (int round = 0; round < 10; ++round) {
    const Nanos now = kStart + 1 + round * kRound;
    rig.attributor.OnSample(
        {.time = now, .period = 1, .pid = 7, .tid = 7, .in_user = true, .user_chain = chain});
    state.surveyed = !asked_in.empty() && asked_in.back() == round - 1;
    if (!std::exchange(state.wanted_cgroups, {}).empty()) asked_in.push_back(round);
    rig.attributor.Settle(now + 1);
  }
  EXPECT_EQ(asked_in, (std::vector<int>{0, 3, 6, 9}));
}

// Two attributors get the same records, and one is made to forget before every sample.
class BothWays : public testing::TestWithParam<uint32_t> {
 protected:
  static constexpr uint64_t kSlots = 40;  // Pages that may be mapped; more than a thread remembers.

  BothWays() {
    for (Rig* rig : rigs()) {
      rig->attributor.state().kernel.Merge(kStart, {.text = {kKernelText, kKernelText + kPage}});
    }
    for (const int32_t pid : kPids) Exec(pid);
  }

  std::array<Rig*, 2> rigs() { return {&short_way_, &long_way_}; }
  uint64_t Below(uint64_t limit) { return random_() % limit; }
  int32_t AnyPid() { return kPids[Below(kPids.size())]; }
  int32_t ThreadOf(int32_t pid) { return pid + static_cast<int32_t>(Below(2)); }

  void Track(const decltype(TrackingRecord::body)& body) {
    now_ += kMicrosecond;
    for (Rig* rig : rigs()) rig->attributor.OnTracking({now_, body});
  }

  void Map(int32_t pid, uint64_t slot) {
    const uint64_t file = Below(30);
    Track(MmapRecord{pid, pid, kUserText + slot * kPage, (1 + Below(2)) * kPage, Below(4) * kPage,
                     8, 1, file, 1, file == 0 ? "//anon" : fmt::format("/lib{}", file)});
  }

  void Exec(int32_t pid) {
    Track(CommRecord{pid, pid, fmt::format("app{}", Below(9)), true});
    for (uint64_t slot = 0; slot < kSlots; slot += 1 + Below(3)) Map(pid, slot);
    Track(ForkRecord{pid, pid, pid + 1, pid});
  }

  // As the surveyor does, with no record.
  void ListCgroups() {
    const Cgroup renamed{1, fmt::format("/unit{}", Below(9))};
    for (Rig* rig : rigs()) {
      rig->attributor.state().cgroups.Merge(0, {renamed});
      rig->attributor.state().surveyed = true;
    }
    EndRound();
  }

  void Change() {
    const int32_t pid = AnyPid();
    switch (Below(9)) {
      case 0:
        return Exec(pid);
      case 1:
        return Track(CommRecord{pid, ThreadOf(pid), fmt::format("name{}", Below(9)), false});
      case 2:
        return Track(ExitRecord{pid, ThreadOf(pid)});
      case 3:
        return Track(CgroupRecord{1 + Below(2), "/unit"});
      case 4:
        return Track(KsymbolRecord{kKernelText + 2 * kPage, kPage, Below(2) == 0, "bpf_prog"});
      case 5:
        for (Rig* rig : rigs()) rig->buffer.StartSegment(SyntheticHeader(now_ + 1));
        return;
      case 6:
        return ListCgroups();
      default:
        return Map(pid, Below(6));
    }
  }

  uint64_t UserAddress() {
    const uint64_t slot = Below(Below(8) == 0 ? kSlots + 4 : 6);
    const uint64_t edges[] = {0, kPage - 1, Below(kPage)};
    return Below(16) == 0 ? random_() >> Below(64) : kUserText + slot * kPage + edges[Below(3)];
  }

  void Sample() {
    std::string kernel_chain;
    std::string user_chain;
    for (uint64_t depth = Below(3); depth > 0; --depth) {
      PutRaw(kernel_chain, kKernelText + Below(Below(16) == 0 ? 4 * kPage : kPage));
    }
    for (uint64_t depth = Below(5); depth > 0; --depth) PutRaw(user_chain, UserAddress());
    const int32_t pid = AnyPid();
    const RawSample sample{.time = now_ += 100 * kMicrosecond,
                           .period = 1 + Below(3),
                           .cgroup_id = Below(32) == 0 ? 2U : 1U,
                           .pid = pid,
                           .tid = ThreadOf(pid),
                           .cpu = static_cast<uint16_t>(Below(4)),
                           .in_user = kernel_chain.empty(),
                           .kernel_chain = kernel_chain,
                           .user_chain = user_chain};
    long_way_.attributor.OnBlind(0);
    for (Rig* rig : rigs()) rig->attributor.OnSample(sample);
  }

  void EndRound() {
    for (Rig* rig : rigs()) rig->buffer.Advance(rig->attributor.Settle(now_), now_ + 1);
  }

  static constexpr std::array<int32_t, 3> kPids = {10, 20, 10 + 256};
  std::mt19937_64 random_{GetParam()};
  Nanos now_ = kStart;
  Rig short_way_{kStart};
  Rig long_way_{kStart};
};

TEST_P(BothWays, StoreTheSame) {
  constexpr int kSamples = 50000;
  for (int step = 0; step < kSamples; ++step) {
    Sample();
    if (Below(300) == 0) Change();
    if (Below(500) == 0) EndRound();
  }
  std::vector<std::vector<TrueSample>> stored;
  std::vector<uint64_t> walked;
  for (Rig* rig : rigs()) {
    rig->attributor.Settle(now_ + 1);
    rig->buffer.Publish(rig->attributor.Settle(now_ + 1, true));
    stored.push_back(ReadBack(Must(rig->Open(kStart, now_ + 1))));
    RecorderStatus status;
    rig->attributor.Report(status);
    EXPECT_EQ(status.samples_total, kSamples);
    walked.push_back(status.frame_pointer_stacks_total);
  }
  ASSERT_EQ(stored[0].size(), kSamples);
  EXPECT_EQ(std::ranges::mismatch(stored[0], stored[1]).in1 - stored[0].begin(), kSamples);
  EXPECT_EQ(walked[0], walked[1]);
}

INSTANTIATE_TEST_SUITE_P(Seeded, BothWays, testing::Values(1U, 2U, 3U));

}  // namespace
}  // namespace profd::test
