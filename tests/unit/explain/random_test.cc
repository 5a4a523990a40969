// Whatever a host's processes do, explain gives an answer that makes sense.
#include <cmath>
#include <set>

#include "story.h"

namespace profd::test {
namespace {

using testing::ContainsRegex;
using testing::IsEmpty;
using testing::IsSupersetOf;
using testing::Not;

constexpr Nanos kSpan = 100 * kSecond;
constexpr uint64_t kHosts = 300;

// A few programs whose processes start, work, wait for each other, grow and end at random.
class RandomHost {
 public:
  explicit RandomHost(uint64_t seed) : random_(seed), scene_(seed) {
    for (int i = Below(3); i >= 0; --i) AddProgram();
    for (const Load& process : processes_) Live(process);
    for (int i = Below(5); i > 0; --i) AddWaits();
    if (OneIn(3)) AddPressure();
    const Load blind = During({.to = kSpan});
    if (OneIn(4)) scene_.writer().Add(Hole{HoleCause::kLostSamples, blind.from, blind.to});
    const bool gap = OneIn(4);
    for (Nanos time = kSecond / 20; time < kSpan; time += kSecond / 5) {
      if (!gap || time < blind.from || time > blind.to) scene_.writer().waits().AddPass(time);
    }
    scene_.Seal(kSpan);
  }

  v1::ExplainResponse Ask() {
    const Load part = OneIn(2) ? During({.to = kSpan}) : Load{.to = kSpan};
    const Filter filter = OneIn(4) ? Filter{.pids = {Pick(processes_).pid}} : Filter();
    const Recording recording{.window = scene_.Between(part.from, part.to),
                              .filter = filter,
                              .new_symbolizer = [&] { return scene_.NewSymbolizer(); },
                              .kept_with = OneIn(2) ? filter : Filter()};
    const Window with_lead_in = scene_.Between(0, part.to);
    return Must(Explain({&recording, 1}, &with_lead_in, 0));
  }

 private:
  int Below(uint64_t limit) { return static_cast<int>(random_() % limit); }
  bool OneIn(int chances) { return Below(chances) == 0; }
  // From a quarter of a second to two minutes, the short as likely as the long.
  Nanos AnyLength() {
    const Nanos octave = kSecond / 4 << Below(9);
    return octave * (100 + Below(100)) / 100;
  }

  template <typename Item>
  Item Pick(const std::vector<Item>& items) {
    return items[Below(items.size())];
  }

  // Some code, in some part of the process's life.
  Load During(Load process) {
    process.from += (process.to - process.from) * Below(100) / 100;
    process.to = std::min(process.to, process.from + 8 * AnyLength());
    process.stack = Pick<std::string>({"main", "main;serve;parse", "main;save;lib:fsync",
                                       "main;get;lib:pthread_mutex_lock;k:futex_wait", "k:worker",
                                       "main;py:render", "main;fill;k:asm_exc_page_fault",
                                       "runtime.gcBgMarkWorker;runtime.scanobject"});
    return process;
  }

  void AddProgram() {
    const auto name = Pick<std::string>({"api", "db", "job", ""});
    for (Nanos time = OneIn(3) ? AnyLength() : 0; time < kSpan; time += AnyLength() / 4) {
      Load process{name, "main;serve", 0.1 * Below(6) + 0.001, time};
      process.to = time = std::min(time + AnyLength() * (time == 0 ? 8 : 1), kSpan);
      process.born = process.from;
      process.parent_pid = processes_.empty() ? 1 : Pick(processes_).pid;
      process.pid = 100 * static_cast<int32_t>(processes_.size() + 1);
      process.path = "/usr/bin/" + name;
      process.cgroup = OneIn(8) ? "/other" : "/" + name + ".service";
      process.period = 40 * kMillisecond;
      processes_.push_back(process);
      if (OneIn(4)) time += AnyLength();
    }
    if (processes_.empty()) AddProgram();
  }

  void Live(const Load& process) {
    scene_.Play(process);
    Load burst = During(process);
    burst.cores = 1 + Below(3);
    if (OneIn(3)) scene_.Play(burst);
    for (const bool storms = OneIn(10); storms && burst.from < burst.to; burst.from += kSecond)
      scene_.PlayExecs(burst, "curl", 200);
    if (process.to < kSpan) scene_.End(process);
  }

  void AddWaits() {
    const Load process = Pick(processes_);
    Load waiter = OneIn(4) ? process : During(process);
    const WaitKind kind{static_cast<WaitReason>(1 + Below(std::size(kWaitReasonNames) - 1)),
                        OneIn(4), OneIn(8), OneIn(4), OneIn(8)};
    std::optional<Load> holder = OneIn(2) ? process : Pick(processes_);
    if (OneIn(2)) holder->tid = holder->pid + 1 + Below(8);
    if (OneIn(3)) holder.reset();
    for (int i = Below(8); i >= 0; --i) {
      waiter.tid = process.pid + ++waiters_[process.pid];
      scene_.PlayWait(waiter, kind, holder);
    }
  }

  void AddPressure() {
    Load leak = During(Pick(processes_));
    const auto sign = Pick<float Vitals::*>({&Vitals::cpu_steal, &Vitals::memory_pressure});
    for (Nanos time = kSecond; time < kSpan; time += kSecond) {
      Vitals vitals{time};
      vitals.*sign = time > leak.from && time <= leak.to ? 40 : 0;
      scene_.writer().Add(vitals);
    }
    const bool grows = OneIn(2);
    for (uint64_t size = 0; grows && (leak.from += 2 * kSecond) < leak.to; size += 100 * kMiB)
      scene_.PlayResize(leak, size, size + 100 * kMiB);
    const uint32_t root = scene_.writer().dictionary().InternCgroup({0, "/"});
    if (OneIn(2))
      scene_.writer().Add(WorkloadVitals{leak.to, {{root, 2 * kSecond, {.oom_kills = 1}}}});
  }

  std::mt19937_64 random_;
  Scene scene_;
  std::vector<Load> processes_;
  std::map<int32_t, int32_t> waiters_;  // How many threads of each process wait.
};

TEST(RandomHosts, GetFindingsWithTimesNumbersAndWords) {
  std::set<std::string> kinds;
  for (uint64_t seed = 0; seed < kHosts; ++seed) {
    SCOPED_TRACE(seed);
    const v1::ExplainResponse answer = RandomHost(seed).Ask();
    for (const v1::Finding& finding : answer.findings()) {
      SCOPED_TRACE(finding.DebugString());
      kinds.insert(finding.kind());
      ASSERT_LT(NanosOf(finding.start()), NanosOf(finding.end()));
      for (const double number : {finding.weight(), finding.level(), finding.baseline()})
        ASSERT_TRUE(std::isfinite(number) && number >= 0);
      ASSERT_THAT(finding.summary(), Not(IsEmpty()));
      ASSERT_THAT(finding.summary(), Not(ContainsRegex(" -?(nan|inf)[ ,.%]|``| -[0-9]")));
    }
  }
  EXPECT_THAT(kinds, IsSupersetOf({"cpu", "lock", "disk", "peer", "exit", "restart", "oom",
                                   "memory", "steal", "process_storm"}));
}

}  // namespace
}  // namespace profd::test
