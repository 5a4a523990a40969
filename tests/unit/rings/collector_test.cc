#include "daemon/record/rings/collector.h"

#include <gtest/gtest.h>

#include <filesystem>

#include "simulation/memory_ring.h"
#include "simulation/simulated_clock.h"
#include "support/check.h"
#include "support/paths.h"

namespace profd::test {
namespace {

// Two silent CPUs, of which the first is sampled.
class Hotplug : public testing::Test, RingSource, RecordSink {
 protected:
  class CountingRing final : public CpuRing {
   public:
    CountingRing(const RecordStream::Options& options, uint64_t& interrupts)
        : ring_(4096, options), interrupts_(interrupts) {}
    void SetEnabled(bool /*enabled*/) override { ++interrupts_; }
    uint64_t TimeEnabled() const override { return ++interrupts_; }
    RecordStream& stream() override { return *ring_.stream(); }
    size_t bytes() const override { return 4096; }

   private:
    MemoryRing ring_;
    uint64_t& interrupts_;
  };

  Hotplug() {
    sys_.Write("devices/system/cpu/online", "0-1\n");
    sys_.Write("devices/system/cpu/cpu0/topology/core_id", "0\n");
    sys_.Write("devices/system/cpu/cpu1/topology/core_id", "1\n");
    for (const RingPlan& plan : {RingPlan{}, RingPlan{.role = StreamRole::kSamples, .cpus = {0}}}) {
      collector_.Install(plan.role, Must(collector_.Prepare(plan)));
    }
    interrupts_ = {};
  }

  Result<KernelFeatures> Probe() override { return KernelFeatures{}; }
  Result<std::unique_ptr<CpuRing>> Open(const RingPlan& plan, int cpu) override {
    if (!plan.cpus.empty() && plan.cpus[0] != cpu) return std::unique_ptr<CpuRing>();
    const RecordStream::Options options{
        .role = plan.role, .cpu = cpu, .clock = [this] { return clock_.Now(); }};
    return std::unique_ptr<CpuRing>(std::make_unique<CountingRing>(options, interrupts_.at(cpu)));
  }
  void OnSample(const RawSample& /*sample*/) override {}
  void OnTracking(const TrackingRecord& /*record*/) override {}
  void OnHole(const Hole& hole) override { cpus_with_holes_.push_back(hole.cpu); }
  void OnBlind(Nanos /*until*/) override {}

  void LookLater(bool announced) {
    clock_.Sleep(5 * kSecond);
    collector_.FollowHotplug(announced, kMinute);
  }

  TempDir sys_;
  SimulatedClock clock_{kHour};
  std::array<uint64_t, 2> interrupts_{};
  std::vector<int> cpus_with_holes_;
  Collector collector_{{.sys = sys_.path()}, clock_, *this, *this};
};

TEST_F(Hotplug, ACpuThatIsNotSampledIsNotInterrupted) {
  LookLater(false);
  LookLater(true);
  EXPECT_GT(interrupts_[0], 0);
  EXPECT_EQ(interrupts_[1], 0);
  EXPECT_TRUE(cpus_with_holes_.empty());
}

TEST_F(Hotplug, ItsUnannouncedReturnIsStillNoticed) {
  const std::string topology = sys_ / "devices/system/cpu/cpu1/topology";
  std::filesystem::rename(topology, topology + ".gone");
  std::filesystem::create_directory(topology);
  LookLater(false);
  LookLater(false);
  ASSERT_FALSE(cpus_with_holes_.empty());
  EXPECT_EQ(cpus_with_holes_.back(), 1);
  EXPECT_TRUE(collector_.events(StreamRole::kTracking)->Has(1));
}

}  // namespace
}  // namespace profd::test
