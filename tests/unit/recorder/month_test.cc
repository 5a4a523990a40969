// Thirty days of one daemon, on a host whose pids wrap around and whose files and cgroups are ever
// new. It works in bursts, so that the month takes seconds.
#include <malloc.h>

#include "daemon/keep/history/history.h"
#include "lib/base/bytes.h"
#include "rig.h"
#include "simulation/simulated_clock.h"
#include "simulation/simulated_machine.h"
#include "support/paths.h"

namespace profd::test {
namespace {

constexpr Nanos kMonthStart = 1000 * kSecond;
constexpr int kDays = 30;
constexpr int kBurstsPerDay = 24;
constexpr int kStepsPerBurst = 200;
constexpr int kCpus = 2;
constexpr BufferConfig kBuffer{.memory = kMiB, .max_age = 3 * kHour};
constexpr HistoryConfig kHistory{.disk = 64 * kMiB, .max_age = kDay};

// A process that is older than the daemon, and does nothing until the end.
constexpr int32_t kSleeper = 1;
constexpr uint64_t kSleeperCode = 0x700000;

struct UnsyncedDisk final : Disk {
  Status Sync(const WritableFile&) override { return {}; }
  Status SyncDirectory(const std::string&) override { return {}; }
};

struct Footprint {
  size_t heap = 0;  // 0 under a sanitizer.
  size_t file_names = 0;
  size_t cgroups = 0;
  uint64_t buffer = 0;
  uint64_t disk = 0;
};

class Month : public testing::Test {
 protected:
  Month() {
    for (int32_t pid = 1; pid < NaiveHost::kTidsEnd; ++pid) machine_.GiveToRoot(pid);
    machine_.cgroups = [this] { return host_.Cgroups(); };
    machine_.processes = [this] {
      std::vector<ScannedProcess> scans = host_.Scan();
      ScannedProcess& sleeper =
          scans.emplace_back(ScannedProcess{kSleeper, kMonthStart, kMonthStart, 1, 1});
      sleeper.threads = {{kSleeper, "sleeper"}};
      sleeper.mappings = {{kSleeperCode, kSleeperCode + 4096, 0, 8, 1, 1, "/simulated/sleeper"}};
      return scans;
    };
    pipeline_ = Must(
        machine_.Start({.sampling = {.stacks = StackMode::kFramePointer}, .buffer = kBuffer},
                       inspector_, {.on_block = std::bind_front(&History::Add, history_.get())}));
    FollowHost();
  }

  const HostState& state() const { return pipeline_->state(); }
  RollingBuffer& buffer() const { return pipeline_->buffer(); }
  Nanos now() const { return clock_.Now(); }

  void FollowHost() {
    for (const Emitted& record : host_.TakeEmitted()) {
      machine_.Write(record.sample ? StreamRole::kSamples : StreamRole::kTracking, record.cpu,
                     record.bytes);
    }
    RunUntil(host_.now(), *pipeline_, clock_);
  }

  // The first seconds see files read and ended threads forgotten. The rounds of the rest would find
  // nothing, and there are millions in a month, so they are skipped.
  void Sleep(Nanos duration) {
    host_.SleepAndUpgrade(5 * kSecond);
    FollowHost();
    host_.SleepAndUpgrade(duration);
    clock_.Sleep(duration);
    FollowHost();
  }

  // Returns what really ran.
  std::vector<TrueSample> LiveADay() {
    for (int burst = 0; burst < kBurstsPerDay; ++burst) {
      for (int step = 1; step <= kStepsPerBurst; ++step) {
        host_.Step();
        FollowHost();
      }
      Sleep(kDay / kBurstsPerDay - 6 * kSecond);
    }
    return host_.TakeSamples();
  }

  Window Since(Nanos begin) {
    const Nanos end = pipeline_->Round();
    buffer().Publish(end);
    Must(history_->Sync());
    return Must(Timeline("boot-a", {&buffer(), history_.get()}).Open("boot-a", begin, end));
  }

  void RaiseToPresent(Footprint& peak) {
    peak = {std::max(peak.heap, mallinfo2().uordblks + mallinfo2().hblkhd),
            std::max(peak.file_names, state().processes.file_names()),
            std::max(peak.cgroups, state().cgroups.size()),
            std::max(peak.buffer, buffer().usage().bytes + buffer().usage().index_bytes),
            std::max(peak.disk, history_->GetStatus().bytes)};
  }

  const TempDir dir_;
  SimulatedClock clock_{kMonthStart - kSecond};
  const std::unique_ptr<History> history_ =
      History::Open(dir_.path(), kHistory,
                    {.boot_id = "boot-a", .disk = std::make_shared<UnsyncedDisk>(), .now = [this] {
                       return Now{now(), now() + clock_.wall_offset};
                     }});
  NaiveHost host_{1, kCpus, kMonthStart};
  FakeInspector inspector_{[] { return 1; }};
  SimulatedMachine machine_{clock_, kCpus};
  std::unique_ptr<Pipeline> pipeline_;
};

TEST_F(Month, EverySampleIsRightAndNothingGrows) {
  Footprint first_half;
  Footprint second_half;
  for (int day = 1; day <= kDays; ++day) {
    SCOPED_TRACE(testing::Message() << "day " << day);
    {
      const Nanos morning = now();
      const std::vector<TrueSample> truth = LiveADay();
      const Window window = Since(morning);
      ASSERT_GT(truth.size(), 3000);
      ASSERT_TRUE(ReadBack(window) == truth);
      ASSERT_TRUE(Must(ReadFacts(window)).holes.empty());
    }
    ASSERT_EQ(state().processes.threads(), host_.tasks() + 1);
    ASSERT_LE(state().processes.processes(), host_.tasks() + 1);
    ASSERT_GT(buffer().usage().oldest, now() - kBuffer.max_age - 2 * kHour);
    ASSERT_GT(history_->GetStatus().oldest_wall - clock_.wall_offset, now() - kDay - 2 * kHour);
    RaiseToPresent(day <= kDays / 2 ? first_half : second_half);
  }
  EXPECT_GT(host_.pid_wraps(), 50);
  EXPECT_LE(second_half.heap, first_half.heap + 128 * kKiB);
  EXPECT_LE(second_half.file_names, first_half.file_names * 5 / 4);
  EXPECT_LT(second_half.cgroups, 1300);
  EXPECT_LE(second_half.buffer, first_half.buffer * 5 / 4);
  EXPECT_LE(second_half.disk, first_half.disk * 5 / 4);

  const Nanos woke = now() + 1;
  std::string chain;
  PutRaw(chain, kSleeperCode + 16);
  const RawSample sample{woke, ChainAt(chain, 0), 1, 1, kSleeper, kSleeper, 0, 0, true, {}, chain};
  machine_.Write(StreamRole::kSamples, 0, EncodeSample(sample, NaiveHost::kLayout));
  Sleep(kMinute);
  const std::vector<TrueSample> last = ReadBack(Since(woke));
  ASSERT_EQ(last.size(), 1);
  EXPECT_EQ(last[0].name, "sleeper");
  EXPECT_EQ(last[0].frames, (std::vector<TrueFrame>{{"/simulated/sleeper", 16}}));
}

}  // namespace
}  // namespace profd::test
