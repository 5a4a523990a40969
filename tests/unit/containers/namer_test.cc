// Names on their way from the files into the buffer's segments.
#include "daemon/record/pipeline/container_namer.h"

#include <gmock/gmock.h>

#include "lib/base/compress.h"
#include "lib/recording/segment_reader.h"
#include "node.h"
#include "support/check.h"
#include "support/recording.h"

namespace profd::test {
namespace {

using testing::ElementsAre;

class Naming : public testing::Test, protected Node {
 protected:
  Naming() { buffer_.StartSegment(SyntheticHeader(now_)); }

  void Meet(const std::string& path) {
    const WorkloadReading::BusyCgroup busy{{1, path}, kSecond};
    buffer_.Add(LiveWorkloads{now_, {&busy, 1}});
  }

  void Round(Nanos later) {
    now_ += later;
    namer_.Advance(now_, buffer_);
    buffer_.Advance(now_, now_);
  }

  void StartSegment() { buffer_.StartSegment(SyntheticHeader(++now_)); }

  // Of the segments so far, with the name of each cgroup.
  std::vector<std::string> StoredNames() {
    buffer_.Publish(++now_);
    std::vector<std::string> names;
    for (const SegmentRef& ref : buffer_.Find("boot-a", 0, kNever)) {
      for (const StoredCgroup& cgroup : Must(SegmentReader::ReadEntries(Must(ref.load()))).cgroups)
        names.push_back(cgroup.container.name);
    }
    return names;
  }

  // The recording's own time all but stands still meanwhile.
  void AwaitName() {
    for (int i = 0; i < 60'000 && StoredNames().back().empty(); ++i) {
      usleep(1000);
      Round(1);
    }
  }

  Nanos now_ = kHour;
  RollingBuffer buffer_{{.max_age = kHour}, nullptr};
  ContainerNamer namer_{roots(), std::make_shared<CpuBudget>()};
  const std::string cgroup_ = Cgroup("/docker/" + kId);
};

TEST_F(Naming, OutlastsTheFilesAndIgnoresARename) {
  AddToDocker("web");
  Meet(cgroup_);
  AwaitName();
  AddToDocker("renamed");
  StartSegment();
  Meet(cgroup_ + "/below");
  Round(kMinute);
  std::filesystem::remove_all(dir / "var");
  StartSegment();
  Meet(cgroup_);
  Round(kMinute);
  EXPECT_THAT(StoredNames(), ElementsAre("web", "web", "web"));
}

TEST_F(Naming, IsTriedAgainForAFileThatComesLate) {
  Meet(cgroup_);
  dir.Write("var/lib/docker/containers/" + kOtherId + "/config.v2.json",
            DockerConfig("db", kOtherId));
  Meet("/docker/" + kOtherId);
  AwaitName();
  ASSERT_THAT(StoredNames(), ElementsAre("", "db"));
  AddToDocker("web");
  for (int i = 0; i < 6000 && StoredNames().front().empty(); ++i) {
    usleep(10'000);
    Round(10 * kMillisecond);
  }
  EXPECT_THAT(StoredNames(), ElementsAre("web", "db"));
}

TEST_F(Naming, ReachesASegmentThatHasJustEnded) {
  AddToDocker("web");
  Meet(cgroup_);
  StartSegment();
  Round(1);
  AwaitName();
  EXPECT_THAT(StoredNames(), ElementsAre("web"));
}

TEST_F(Naming, HoldsASegmentForASecondAtMost) {
  Meet(cgroup_);
  StartSegment();
  buffer_.NameContainers([](const std::string&) { return ContainerAnswer{.imminent = true}; });
  buffer_.Advance(now_ + kSecond, now_ + kSecond);
  const Container late{kId, "web"};
  buffer_.NameContainers([&](const std::string&) { return ContainerAnswer{&late}; });
  EXPECT_THAT(StoredNames(), ElementsAre(""));
}

TEST_F(Naming, IsNotHeldUpByAUsersFloodOfCgroups) {
  AddToDocker("web");
  for (int i = 0; i < 3 * ContainerNamer::kBurst; ++i)
    Meet(fmt::format("/user.slice/user-1000.slice/user@1000.service/{:064x}", i));
  Meet(cgroup_);
  AwaitName();
  EXPECT_EQ(StoredNames().back(), "web");
}

TEST_F(Naming, StoresNothingElseOfTheFile) {
  AddToDocker("web");
  Meet(cgroup_);
  AwaitName();
  std::string stored;
  for (const auto& block : Must(buffer_.Find("boot-a", 0, kNever).at(0).load()).blocks) {
    if (!block->dictionary.empty()) stored += Must(Decompress(block->dictionary, kMiB));
  }
  EXPECT_THAT(stored, testing::HasSubstr("nginx:1.27"));
  EXPECT_THAT(stored, testing::Not(testing::HasSubstr(kSecret)));
}

}  // namespace
}  // namespace profd::test
