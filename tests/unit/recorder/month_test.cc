// Thirty days of one daemon, on a host whose pids wrap around and whose files and cgroups are ever
// new. It works in bursts, so that the month takes seconds.
#include <malloc.h>

#include <atomic>
#include <deque>

#include "daemon/keep/history/history.h"
#include "lib/base/bytes.h"
#include "rig.h"
#include "simulation/memory_ring.h"
#include "support/paths.h"

namespace profd::test {
namespace {

constexpr Nanos kStart = 1000 * kSecond;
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
    for (int ring = 0; ring < 2 * kCpus; ++ring) {
      const RecordStream::Options options{
          .role = ring % 2 == 1 ? StreamRole::kSamples : StreamRole::kTracking,
          .cpu = ring / 2,
          .largest_record = 256,
          .layout = NaiveHost::kLayout,
          .events = {{0, 0}},
          .clock = [this] { return now_.load(); }};
      streams_.push_back(rings_.emplace_back(128 * kKiB, options).stream());
    }
    for (const ScannedProcess& scan : host_.Scan()) state().processes.Merge(scan);
    ScannedProcess sleeper{kSleeper, kStart, kStart, 1, 1};
    sleeper.threads = {{kSleeper, "sleeper"}};
    sleeper.mappings = {{kSleeperCode, kSleeperCode + 4096, 0, 8, 1, 1, "/simulated/sleeper"}};
    state().processes.Merge(sleeper);
  }

  HostState& state() { return rig_.attributor.state(); }

  void Drain() {
    for (const Emitted& record : host_.TakeEmitted()) {
      rings_[2 * record.cpu + record.sample].Write(record.bytes);
    }
    now_ = host_.now() + 1;
    DrainInOrder(streams_, now_, rig_.attributor);
    // The surveyor's part.
    state().processes.TakeWantedScans();
    if (state().cgroups.wants_listing()) state().cgroups.Merge(now_, host_.Cgroups());
    rig_.buffer.Advance(rig_.attributor.Settle(now_), now_ + 1);
  }

  // The first rounds see files read and ended threads forgotten.
  void Sleep(Nanos duration) {
    for (const Nanos part : {kMillisecond, kMillisecond, 5 * kSecond, duration}) {
      host_.SleepAndUpgrade(part);
      Drain();
    }
  }

  // Returns what really ran.
  std::vector<TrueSample> LiveADay() {
    for (int burst = 0; burst < kBurstsPerDay; ++burst) {
      for (int step = 1; step <= kStepsPerBurst; ++step) {
        host_.Step();
        if (step % 50 == 0) Drain();
      }
      Sleep(kDay / kBurstsPerDay - 6 * kSecond);
    }
    rig_.buffer.Publish(now_);
    Must(history_->Sync());
    return host_.TakeSamples();
  }

  Window Since(Nanos begin) const {
    return Must(Timeline("boot-a", {&rig_.buffer, history_.get()}).Open("boot-a", begin, now_));
  }

  void RaiseToPresent(Footprint& peak) {
    peak = {std::max(peak.heap, mallinfo2().uordblks + mallinfo2().hblkhd),
            std::max(peak.file_names, state().processes.file_names()),
            std::max(peak.cgroups, state().cgroups.size()),
            std::max(peak.buffer, rig_.buffer.usage().bytes + rig_.buffer.usage().index_bytes),
            std::max(peak.disk, history_->GetStatus().bytes)};
  }

  const TempDir dir_;
  std::atomic<Nanos> now_ = kStart;
  const Nanos wall_offset_ = SyntheticHeader(kStart).wall_offset;
  const std::unique_ptr<History> history_ =
      History::Open(dir_.path(), kHistory,
                    {.boot_id = "boot-a", .disk = std::make_shared<UnsyncedDisk>(), .now = [this] {
                       return Now{now_, now_ + wall_offset_};
                     }});
  NaiveHost host_{1, kCpus, kStart};
  Rig rig_{kStart, kBuffer, [] { return 1; }, std::bind_front(&History::Add, history_.get())};
  std::deque<MemoryRing> rings_;
  std::vector<RecordStream*> streams_;
};

TEST_F(Month, EverySampleIsRightAndNothingGrows) {
  Footprint first_half;
  Footprint second_half;
  for (int day = 1; day <= kDays; ++day) {
    SCOPED_TRACE(testing::Message() << "day " << day);
    {
      const Nanos morning = now_;
      const std::vector<TrueSample> truth = LiveADay();
      const Window window = Since(morning);
      ASSERT_GT(truth.size(), 3000);
      ASSERT_TRUE(ReadBack(window) == truth);
      ASSERT_TRUE(Must(ReadFacts(window)).holes.empty());
    }
    ASSERT_EQ(state().processes.threads(), host_.tasks() + 1);
    ASSERT_LE(state().processes.processes(), host_.tasks() + 1);
    ASSERT_GT(rig_.buffer.usage().oldest, now_ - kBuffer.max_age - 2 * kHour);
    ASSERT_GT(history_->GetStatus().oldest_wall - wall_offset_, now_ - kDay - 2 * kHour);
    RaiseToPresent(day <= kDays / 2 ? first_half : second_half);
  }
  EXPECT_GT(host_.pid_wraps(), 50);
  EXPECT_LE(second_half.heap, first_half.heap + 128 * kKiB);
  EXPECT_LE(second_half.file_names, first_half.file_names * 5 / 4);
  EXPECT_LT(second_half.cgroups, 1300);
  EXPECT_LE(second_half.buffer, first_half.buffer * 5 / 4);
  EXPECT_LE(second_half.disk, first_half.disk * 5 / 4);

  const Nanos woke = now_ + 1;
  std::string chain;
  PutRaw(chain, kSleeperCode + 16);
  rig_.attributor.OnSample(
      {woke, ChainAt(chain, 0), 1, 1, kSleeper, kSleeper, 0, 0, true, {}, chain});
  Sleep(kMinute);
  const std::vector<TrueSample> last = ReadBack(Since(woke));
  ASSERT_EQ(last.size(), 1);
  EXPECT_EQ(last[0].name, "sleeper");
  EXPECT_EQ(last[0].frames, (std::vector<TrueFrame>{{"/simulated/sleeper", 16}}));
}

}  // namespace
}  // namespace profd::test
