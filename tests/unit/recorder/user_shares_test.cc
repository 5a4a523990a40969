// Users' programs on a simulated host, through the real attributor and buffer.
#include <unistd.h>
#include <algorithm>

#include <filesystem>
#include <random>

#include "lib/base/bytes.h"
#include "rig.h"
#include "support/paths.h"

namespace profd::test {
namespace {

constexpr Nanos kSharesStart = 1000 * kSecond;
constexpr Nanos kRound = 200 * kMillisecond;
constexpr uint64_t kCode = 0x555500000000;
constexpr int kSamplesPerCpuAndRound = 20;

class Shares : public testing::Test {
 protected:
  using Chain = std::function<std::string(int32_t pid)>;
  struct Program {
    int32_t pid;
    int cpus;
    Chain chain;
  };

  Shares() {
    SegmentHeader header = SyntheticHeader(kSharesStart);
    header.host.cpus_available = header.host.cpus_online = 64;
    buffer_.StartSegment(header);
    attributor_.shares().Configure(config_);
  }

  // Its pid is its user's number too, except for root's.
  void Launch(uint32_t user, int cpus, Chain chain) {
    const int32_t pid = user == 0 ? 7 : static_cast<int32_t>(user);
    const std::string directory = proc_ / std::to_string(pid);
    std::filesystem::create_directory(directory);
    ASSERT_EQ(chown(directory.c_str(), user, user), 0);
    attributor_.OnTracking({++now_, CommRecord{pid, pid, "app", true}});
    attributor_.OnTracking({++now_, MmapRecord{pid, pid, kCode, kGiB, 0, 8, 1, user, 1, "/app"}});
    programs_.push_back({pid, cpus, std::move(chain)});
  }

  // The outermost `fixed` frames are always the same, and each of the others is one of `choices`.
  Chain Stacks(size_t fixed, size_t varying, uint64_t choices) {
    return [=, this](int32_t) {
      std::string chain;
      for (size_t i = 0; i < varying; ++i) PutRaw(chain, kCode + random_() % choices * 64);
      for (size_t i = 0; i < fixed; ++i) PutRaw(chain, kCode + i * 8);
      return chain;
    };
  }
  Chain Ordinary() { return Stacks(20, 16, 12); }

  void Run(Nanos duration) {
    for (const Nanos end = now_ + duration; now_ < end;) {
      const Nanos round_ends = now_ + kRound;
      for (const Program& program : programs_) {
        for (int i = 0; i < program.cpus * kSamplesPerCpuAndRound; ++i) {
          const std::string chain = program.chain(program.pid);
          attributor_.OnSample({now_ += kMicrosecond,
                                ChainAt(chain, 0),
                                1,
                                1,
                                program.pid,
                                program.pid,
                                0,
                                0,
                                true,
                                {},
                                chain});
          ++taken_;
        }
      }
      now_ = round_ends;
      buffer_.Advance(attributor_.Settle(now_), now_ + 1);
    }
  }

  Window All() {
    buffer_.Publish(attributor_.Settle(now_));
    return Must(Timeline("boot-a", {&buffer_}).Open("boot-a", kSharesStart, now_));
  }
  std::set<int64_t> UsersWithHoles() {
    std::set<int64_t> users;
    for (const Hole& hole : Must(ReadFacts(All())).holes) {
      if (hole.cause == HoleCause::kUserShare) users.insert(hole.count);
    }
    return users;
  }
  // How far back the history would reach, had it been like this from `since` on.
  double Retention(Nanos since = kSharesStart) {
    return static_cast<double>(config_.history.disk) * ToSeconds(now_ - since) /
           static_cast<double>(sealed_bytes_) / ToSeconds(config_.history.max_age);
  }

  using Users = std::set<int64_t>;
  Config config_;
  TempDir proc_;
  std::mt19937_64 random_{1};
  Nanos now_ = kSharesStart;
  size_t taken_ = 0;
  uint64_t sealed_bytes_ = 0;
  std::vector<Program> programs_;
  FakeInspector inspector_;
  RollingBuffer buffer_{config_.buffer, [this](const auto&, const auto& block, bool) {
                          sealed_bytes_ += block->bytes();
                        }};
  Attributor attributor_{{.roots = {proc_.path(), "/nonexistent"}}, inspector_, buffer_};
};

TEST_F(Shares, DeepRandomStacksDoNotShortenTheHistory) {
  Launch(1000, 2, Stacks(0, 900, 2048));
  Run(33 * kSecond);
  EXPECT_GE(Retention(), 1);
  EXPECT_EQ(UsersWithHoles(), Users{1000});
}

TEST_F(Shares, NorDoSeveralUsersTogether) {
  for (const uint32_t user : {1000, 1001, 1002}) Launch(user, 1, Stacks(0, 500, 2048));
  Run(8 * kSecond);
  const Nanos since = now_;
  sealed_bytes_ = 0;
  Run(24 * kSecond);
  EXPECT_GE(Retention(since), 1);
  EXPECT_EQ(UsersWithHoles(), (Users{1000, 1001, 1002}));
}

TEST(SharesOfWaits, AreSmallerThanThoseOfSamples) {
  const auto detail_after = [](double bytes_each, uint64_t waits) {
    UserShares shares;
    shares.Configure({});
    for (Nanos now = kSharesStart; now < kSharesStart + 10 * kMinute; now += kSecond) {
      shares.Charge({{1000, {10'000, 0, 10'000 * bytes_each, waits}}}, now);
    }
    return shares.DetailFor(1000);
  };
  EXPECT_EQ(detail_after(50, 0), Detail::kWhole);
  EXPECT_EQ(detail_after(5, 10'000), Detail::kWhole);
  EXPECT_EQ(detail_after(50, 10'000), Detail::kNoCallers);
}

TEST_F(Shares, NorDoEverNewFilesWithLongPaths) {
  Launch(1000, 2, [this](int32_t pid) {
    std::string path = "/";
    while (path.size() < 4000) path += static_cast<char>('0' + random_() % 64);
    attributor_.OnTracking(
        {++now_, MmapRecord{pid, pid, kCode, 4096, 0, 8, 1, random_(), 1, path}});
    return Stacks(1, 0, 1)(pid);
  });
  Run(8 * kSecond);
  const Nanos since = now_;
  sealed_bytes_ = 0;
  Run(120 * kSecond);
  EXPECT_GE(Retention(since), 1);
}

TEST_F(Shares, ExecsCountAgainstTheUserOfAParentThatIsNeverSampled) {
  config_.history = {kMiB, kDay / 128};
  attributor_.shares().Configure(config_);
  Launch(1000, 0, Ordinary());
  int32_t last_pid = 10'000;
  const auto start = [&](int32_t parent) {
    const int32_t pid = ++last_pid;
    attributor_.OnTracking({++now_, ForkRecord{pid, parent, pid, parent}});
    attributor_.OnTracking(
        {++now_, CommRecord{pid, pid, std::to_string(random_()).substr(0, 15), true}});
    return pid;
  };
  for (int round = 0; round < 300; ++round) {
    for (int i = 0; i < 20; ++i) start(start(1000));
    Run(kRound);
  }
  EXPECT_EQ(UsersWithHoles(), Users{1000});
}

TEST_F(Shares, AMilderExcessEndsWithItsBurst) {
  config_.history = {16 * kMiB, kDay / 64};
  attributor_.shares().Configure(config_);
  Launch(1000, 2, Stacks(0, 90, 2048));
  Run(120 * kSecond);
  const Nanos since = now_;
  sealed_bytes_ = 0;
  Run(120 * kSecond);
  EXPECT_GE(Retention(since), 0.85);
}

TEST_F(Shares, AUserOverTheirShareKeepsEverySampleAndItsLeaf) {
  Launch(1000, 2, Stacks(0, 900, 2048));
  Run(3 * kSecond);
  const std::vector<TrueSample> samples = ReadBack(All());
  EXPECT_EQ(samples.size(), taken_);
  for (const TrueSample& sample : samples) ASSERT_EQ(sample.frames.at(0).path, "/app");
}

TEST_F(Shares, EachReducedSampleLiesInADeclaredHole) {
  Launch(1000, 2, Stacks(0, 900, 2048));
  Run(10 * kSecond);
  const std::vector<Hole> holes = Must(ReadFacts(All())).holes;
  size_t reduced = 0;
  for (const TrueSample& sample : ReadBack(All())) {
    if (sample.frames.size() == 900) continue;
    ++reduced;
    ASSERT_TRUE(std::ranges::any_of(holes, [&](const Hole& hole) {
      return hole.count == 1000 && hole.begin <= sample.time && sample.time < hole.end;
    }));
  }
  EXPECT_GT(reduced, taken_ / 2);
}

TEST_F(Shares, OtherUsersLoseNothingMeanwhile) {
  Launch(1000, 2, Stacks(0, 900, 2048));
  Launch(1001, 2, Ordinary());
  Launch(0, 1, Stacks(0, 200, 2048));
  Run(5 * kSecond);
  for (const TrueSample& sample : ReadBack(All())) {
    if (sample.pid == 1000) continue;
    ASSERT_EQ(sample.frames.size(), sample.pid == 1001 ? 36 : 200);
  }
  EXPECT_EQ(UsersWithHoles(), Users{1000});
}

TEST_F(Shares, AnOrdinaryServiceThatFillsALargeHostLosesNothing) {
  Launch(1000, 64, Ordinary());
  Run(20 * kSecond);
  EXPECT_LT(Retention(), 0.5) << "it should be far over the affordable rate";
  EXPECT_EQ(UsersWithHoles(), Users{});
}

TEST_F(Shares, DetailReturnsOnceTheUserIsOrdinaryAgain) {
  Launch(1000, 2, Stacks(0, 900, 2048));
  Run(5 * kSecond);
  programs_[0].chain = Ordinary();
  Run(10 * kSecond);
  EXPECT_EQ(ReadBack(All()).back().frames.size(), 36);
}

TEST_F(Shares, VeryDeepStacksGiveWayOnlyWhenSamplesCostTooMuch) {
  Launch(1000, 2, Stacks(900, 0, 1));
  Launch(1001, 2, Ordinary());
  Run(3 * kSecond);
  EXPECT_EQ(UsersWithHoles(), Users{});
  attributor_.shares().NoteStrain(now_);
  Run(3 * kSecond);
  EXPECT_EQ(UsersWithHoles(), Users{1000});
}

TEST(UserShareHoles, JoinByUserAndKeepItsNumber) {
  std::vector<Hole> holes;
  for (Nanos time = 0; time < 10; ++time) {
    AppendHole(holes, {HoleCause::kUserShare, time, time + 1, -1, 1000 + time % 2}, 5);
  }
  EXPECT_EQ(holes, (std::vector<Hole>{{HoleCause::kUserShare, 0, 9, -1, 1000},
                                      {HoleCause::kUserShare, 1, 10, -1, 1001}}));
}

}  // namespace
}  // namespace profd::test
