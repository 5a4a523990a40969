// Replays real stacks of this program through the rings of 8, 64 and 256 simulated CPUs, in real
// time at 99 Hz, into the real pipeline. One thread plays the kernel.

#include <cstdio>
#include <random>
#include <thread>

#include "real_stacks.h"
#include "simulation/simulated_machine.h"
#include "worker/elf/jobs.h"

namespace profd::test {
namespace {

constexpr Nanos kPeriod = kSecond / 99;
constexpr Nanos kWarmUp = 2 * kSecond;
constexpr Nanos kMeasured = 8 * kSecond;
constexpr int kProcessesPerCpu = 4;
constexpr int32_t kFirstPid = 5'000'000;  // Above every real one.

struct Outcome {
  double microseconds_a_sample = 0;
  double whole_share = 0;
  uint64_t lost = 0;
};

class Replay {
 public:
  Replay(int cpus, const std::vector<RealStack>& stacks) : cpus_(cpus), stacks_(stacks) {
    machine_.processes = [] { return std::vector{ScanProcess({}, getpid())}; };
    for (int process = 0; process < cpus * kProcessesPerCpu; ++process) {
      machine_.GiveToRoot(kFirstPid + process);
    }
  }

  Result<Outcome> Run(Inspector& inspector) {
    PROFD_ASSIGN(const auto pipeline, machine_.Start(config_, inspector));
    for (int process = 0; process < cpus_ * kProcessesPerCpu; ++process) Fork(process, 0);
    const std::jthread kernel([this](const std::stop_token& stop) { PlayKernel(stop); });
    RunUntil(clock_.Now() + kWarmUp, *pipeline, clock_);
    const RecorderStatus before = pipeline->Report();
    const Nanos cpu_before = ThreadCpuTime();
    RunUntil(clock_.Now() + kMeasured, *pipeline, clock_);
    const Nanos cpu = ThreadCpuTime() - cpu_before;
    const RecorderStatus after = pipeline->Report();
    const auto samples = static_cast<double>(after.samples_total - before.samples_total);
    return Outcome{
        ToSeconds(cpu) * 1e6 / samples,
        static_cast<double>(after.stack_ends_total[0] - before.stack_ends_total[0]) / samples,
        after.lost_samples_total + after.lost_tracking_total};
  }

 private:
  void Fork(int process, int cpu) {
    const int32_t pid = kFirstPid + process;
    machine_.Write(StreamRole::kTracking, cpu,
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
          machine_.Write(StreamRole::kTracking, cpu,
                         EncodeTracking({MonotonicNow(), ExitRecord{pid, pid}}));
          Fork(process, static_cast<int>(random() % cpus_));
        }
        const RealStack& real = stacks_[random() % stacks_.size()];
        const RawSample sample{.time = MonotonicNow(),
                               .ip = ChainAt(real.ip, 0),
                               .period = kPeriod,
                               .cgroup_id = 1,
                               .pid = pid,
                               .tid = pid,
                               .in_user = true,
                               .user_chain = real.ip,
                               .registers = real.registers,
                               .stack = real.stack};
        machine_.Write(StreamRole::kSamples, cpu,
                       EncodeSample(sample, layout_, config_.sampling.stack_bytes));
      }
    }
  }

  const int cpus_;
  const std::vector<RealStack>& stacks_;
  const Config config_{.sampling = {.max_cpu_percent = 0}};
  const SampleLayout layout_{UnwindRegisterMask(), true};
  Clock clock_;
  SimulatedMachine machine_{clock_, cpus_};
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
    PROFD_ASSIGN(outcome, Replay(cpus, stacks).Run(*inspector));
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
