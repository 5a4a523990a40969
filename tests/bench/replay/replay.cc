// Replays real stacks of this program through the rings of 8, 64 and 256 simulated CPUs, in real
// time at 99 Hz, into the real merger, model, unwinder and buffer. One thread plays the kernel.

#include <cstdio>
#include <deque>
#include <random>
#include <thread>

#include "daemon/record/pipeline/attributor.h"
#include "daemon/record/rings/event_plan.h"
#include "real_stacks.h"
#include "simulation/memory_ring.h"
#include "worker/elf/jobs.h"

namespace profd::test {
namespace {

constexpr Nanos kPeriod = kSecond / 99;
constexpr Nanos kWarmUp = 2 * kSecond;
constexpr Nanos kMeasured = 8 * kSecond;
constexpr Nanos kRound = 100 * kMillisecond;
constexpr int kProcessesPerCpu = 4;
constexpr int32_t kFirstPid = 5'000'000;  // Above every real one.

struct Outcome {
  double microseconds_a_sample = 0;
  double whole_share = 0;
  uint64_t lost = 0;
};

class Replay {
 public:
  Replay(int cpus, const std::vector<RealStack>& stacks, Inspector& inspector)
      : cpus_(cpus), stacks_(stacks), attributor_({}, inspector, buffer_) {
    const RingSizes sizes = *PlanRingSizes(config_, {}, cpus);
    for (int cpu = 0; cpu < cpus; ++cpu) {
      streams_.push_back(
          tracking_.emplace_back(sizes.tracking, RecordStream::Options{.cpu = cpu}).stream());
      const RecordStream::Options options{
          StreamRole::kSamples, cpu, config_.sampling.stack_bytes, layout_, {{0, 0}}};
      streams_.push_back(samples_.emplace_back(sizes.samples, options).stream());
    }
    attributor_.state().processes.Merge(ScanProcess({}, getpid()));
    for (int process = 0; process < cpus * kProcessesPerCpu; ++process) Fork(process, 0);
    buffer_.StartSegment(
        {.host = {.cpus_available = static_cast<uint32_t>(cpus)},
         .events = {{"cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, 99}},
         .begin = MonotonicNow()});
  }

  Outcome Run() {
    const std::jthread kernel([this](const std::stop_token& stop) { PlayKernel(stop); });
    RecorderStatus before;
    RecorderStatus after;
    Consume(kWarmUp, before);
    const Nanos cpu_before = ThreadCpuTime();
    Consume(kMeasured, after);
    const Nanos cpu = ThreadCpuTime() - cpu_before;
    const auto samples = static_cast<double>(after.samples_total - before.samples_total);
    return {ToSeconds(cpu) * 1e6 / samples,
            static_cast<double>(after.stack_ends_total[0] - before.stack_ends_total[0]) / samples,
            after.lost_samples_total + after.lost_tracking_total};
  }

 private:
  void Fork(int process, int cpu) {
    const int32_t pid = kFirstPid + process;
    tracking_[cpu].Write(
        EncodeTracking({MonotonicNow(), ForkRecord{pid, getpid(), pid, getpid()}}));
  }

  void PlayKernel(const std::stop_token& stop) {
    std::mt19937 random(1);
    for (auto next = std::chrono::steady_clock::now(); !stop.stop_requested();) {
      std::this_thread::sleep_until(next += std::chrono::nanoseconds(kPeriod));
      for (int cpu = 0; cpu < cpus_; ++cpu) {
        const int process = cpu * kProcessesPerCpu + static_cast<int>(random() % kProcessesPerCpu);
        const int32_t pid = kFirstPid + process;
        if (random() % 100 == 0) {
          tracking_[cpu].Write(EncodeTracking({MonotonicNow(), ExitRecord{pid, pid}}));
          Fork(process, static_cast<int>(random() % cpus_));
        }
        const RealStack& real = stacks_[random() % stacks_.size()];
        samples_[cpu].Write(EncodeSample({MonotonicNow(),
                                          ChainAt(real.ip, 0),
                                          kPeriod,
                                          1,
                                          pid,
                                          pid,
                                          0,
                                          0,
                                          true,
                                          {},
                                          real.ip,
                                          real.registers,
                                          real.stack},
                                         layout_, config_.sampling.stack_bytes));
      }
    }
  }

  void Consume(Nanos duration, RecorderStatus& status) {
    for (const Nanos end = MonotonicNow() + duration; MonotonicNow() < end;) {
      std::this_thread::sleep_for(std::chrono::nanoseconds(kRound));
      const Nanos until = MonotonicNow();
      DrainInOrder(streams_, until, attributor_);
      buffer_.Advance(std::min(attributor_.Settle(until), until - 2 * kRound), until + 1);
    }
    attributor_.Report(status);
  }

  const int cpus_;
  const std::vector<RealStack>& stacks_;
  const Config config_;
  const SampleLayout layout_{UnwindRegisterMask(), true};
  std::deque<MemoryRing> tracking_;
  std::deque<MemoryRing> samples_;
  std::vector<RecordStream*> streams_;
  RollingBuffer buffer_{config_.buffer, nullptr};
  Attributor attributor_;
};

bool Row(const std::string& measure, double value, const char* unit, const char* target, bool met) {
  std::printf("%-52s %11.2f %-2s  %-24s %s\n", measure.c_str(), value, unit, target,
              *target == '\0' ? ""
              : met           ? "ok"
                              : "MISSED");
  return met;
}

Result<bool> Benchmark() {
  if (UnwindRegisterMask() == 0)
    return Error{Code::kUnimplemented, "this architecture has no unwinder"};
  const std::vector<RealStack> stacks = TakeRealStacks(4096, SamplingConfig().stack_bytes);
  PROFD_ASSIGN(const auto worker, Worker::Start());
  PROFD_ASSIGN(const auto inspector, Inspector::Create(*worker, {}));
  std::vector<double> costs;
  Outcome outcome;
  for (const int cpus : {8, 64, 256}) {
    outcome = Replay(cpus, stacks, *inspector).Run();
    if (outcome.whole_share < 0.99)
      return Error{Code::kInternal, "the replayed stacks were not unwound"};
    costs.push_back(outcome.microseconds_a_sample);
    Row("replay: CPU a sample, " + std::to_string(cpus) + " CPUs", costs.back(), "us", "", true);
  }
  const double spread = std::ranges::max(costs) / std::ranges::min(costs);
  const bool even =
      Row("replay: highest cost over lowest", spread, "x", "at most 1.5", spread <= 1.5);
  const auto lost = static_cast<double>(outcome.lost);
  return Row("replay: records lost at 256 x 99 Hz", lost, "", "none", lost == 0) && even;
}

}  // namespace
}  // namespace profd::test

int main(int argc, char** argv) {
  if (profd::IsWorkerInvocation(argc, argv)) return profd::WorkerMain(profd::BinaryJobs());
  const profd::Result<bool> met = profd::test::Benchmark();
  if (!met.ok()) std::fprintf(stderr, "bench_replay: %s\n", met.error().message.c_str());
  return met.value_or(false) ? 0 : 1;
}
