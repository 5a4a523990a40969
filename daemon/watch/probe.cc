#include "daemon/watch/probe.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/recording/filter.h"

namespace profd {
namespace {

Reading Unsupported(std::string problem) {
  return {.state = TriggerState::kUnsupported, .problem = std::move(problem)};
}

Reading Waiting(std::string problem) {
  return {.state = TriggerState::kWaiting, .problem = std::move(problem)};
}

// Why there is no directory for a cgroup.
Reading Absent(const CgroupTree& tree, std::string_view hierarchy, const std::string& cgroup) {
  if (DirectoryIdentity(tree.Directory(hierarchy, "")) == 0) {
    return Unsupported(
        fmt::format("the host has no {} cgroup hierarchy; boot it with cgroup v2", hierarchy));
  }
  return Waiting(fmt::format("cgroup {} does not exist now; `systemd-cgls` shows those that do",
                             Printable(cgroup)));
}

// How fast a cgroup's count of microseconds rises, in percent of the time that passes.
class TimeShare {
 public:
  std::optional<double> Update(uint64_t identity, uint64_t micros, Nanos now) {
    std::optional<double> share;
    if (identity == identity_ && micros >= micros_ && now > time_) {
      share = 100.0 * static_cast<double>(micros - micros_) * kMicrosecond /
              static_cast<double>(now - time_);
    }
    identity_ = identity;
    micros_ = micros;
    time_ = now;
    return share;
  }

 private:
  uint64_t identity_ = 0;
  uint64_t micros_ = 0;
  Nanos time_ = 0;
};

class HostCpuProbe final : public Probe {
 public:
  explicit HostCpuProbe(const std::string& proc) : stat_(proc + "/stat") {}

  Reading Read(const Vitals& vitals) override {
    // Stolen time was wanted too: a guest that gets 70% of its CPUs can be saturated.
    if (vitals.cpu_busy >= 0) return {std::min(vitals.cpu_busy + vitals.cpu_steal, 100.0F)};
    const auto times = ReadCpuTimes(stat_);
    return times.ok() ? Reading{} : Unsupported(times.error().message);
  }

 private:
  CounterFile stat_;
};

class CgroupCpuProbe final : public Probe {
 public:
  CgroupCpuProbe(const HostRoots& roots, std::string cgroup)
      : tree_(roots), cgroup_(std::move(cgroup)) {}

  Reading Read(const Vitals& vitals) override {
    // On a hybrid host, systemd makes a version 1 cgroup only for units that ask for accounting.
    const bool old =
        !tree_.unified() && DirectoryIdentity(tree_.Directory("cpuacct", cgroup_)) != 0;
    const std::string directory = tree_.Directory(old ? "cpuacct" : "unified", cgroup_);
    const uint64_t identity = DirectoryIdentity(directory);
    if (identity == 0) return Absent(tree_, "cpuacct", cgroup_);
    const auto used =
        old ? ReadOldUsage(directory) : ReadKeyed(directory + "/cpu.stat", "usage_usec");
    if (!used.ok()) return Waiting(used.error().message);
    const auto share = share_.Update(identity, *used, vitals.time);
    if (!share) return {};
    return {std::min(*share / tree_.Allowance(cgroup_), 100.0), cgroup_};
  }

 private:
  static Result<uint64_t> ReadOldUsage(const std::string& directory) {
    PROFD_ASSIGN(const std::string text, ReadFile(directory + "/cpuacct.usage"));
    return ParseInteger<uint64_t>(Trim(text)).value_or(0) / kMicrosecond;
  }

  CgroupTree tree_;
  std::string cgroup_;
  TimeShare share_;
};

class PressureProbe final : public Probe {
 public:
  PressureProbe(const HostRoots& roots, std::string cgroup, std::string resource)
      : tree_(roots),
        proc_(roots.proc),
        cgroup_(std::move(cgroup)),
        resource_(std::move(resource)) {}

  Reading Read(const Vitals& vitals) override {
    auto stall = ReadStallTime(proc_ + "/pressure/" + resource_);
    if (!stall.ok()) {
      return Unsupported(fmt::format(
          "the kernel reports no pressure ({}); it needs CONFIG_PSI, and perhaps psi=1 at boot",
          stall.error().message));
    }
    uint64_t identity = 1;
    if (!cgroup_.empty()) {
      const std::string directory = tree_.Directory("unified", cgroup_);
      identity = DirectoryIdentity(directory);
      if (identity == 0) return Absent(tree_, "unified", cgroup_);
      stall = ReadStallTime(directory + "/" + resource_ + ".pressure");
      if (!stall.ok()) return Waiting(stall.error().message + "; write 1 to its cgroup.pressure");
    }
    const auto share = share_.Update(identity, *stall, vitals.time);
    return share ? Reading{std::min(*share, 100.0), cgroup_} : Reading{};
  }

 private:
  CgroupTree tree_;
  std::string proc_;
  std::string cgroup_;
  std::string resource_;
  TimeShare share_;
};

// The share of periods that were throttled, in the worst of the limited cgroups of a subtree.
class ThrottlingProbe final : public Probe {
 public:
  ThrottlingProbe(const HostRoots& roots, std::string cgroup)
      : tree_(roots), cgroup_(std::move(cgroup)) {}

  Reading Read(const Vitals& /*vitals*/) override {
    if (DirectoryIdentity(tree_.Directory("cpu", cgroup_)) == 0) {
      limited_.clear();
      search_debt_ = 0;
      return Absent(tree_, "cpu", cgroup_);
    }
    if (search_debt_ <= kSearchedPerReading) {
      Search();
    } else {
      search_debt_ -= kSearchedPerReading;
    }
    if (limited_.empty() && !cgroup_.empty()) {
      return Waiting(
          fmt::format("cgroup {} has no CPU limit, nor has any below it; name one that has",
                      Printable(cgroup_)));
    }
    Reading worst{0.0, cgroup_};
    for (auto& [cgroup, last] : limited_) {
      const std::string text = ReadFile(tree_.Directory("cpu", cgroup) + "/cpu.stat").value_or("");
      const Periods now{FindKeyed(text, "nr_periods").value_or(0),
                        FindKeyed(text, "nr_throttled").value_or(0)};
      const std::optional<Periods> before = std::exchange(last, now);
      if (!before || now.all <= before->all || now.throttled < before->throttled) continue;
      const double share = std::min(100.0 * static_cast<double>(now.throttled - before->throttled) /
                                        static_cast<double>(now.all - before->all),
                                    100.0);
      if (share > *worst.value) worst = {share, cgroup};
    }
    return worst;
  }

 private:
  // On average, so a large tree is searched less often.
  static constexpr size_t kSearchedPerReading = 64;

  struct Periods {
    uint64_t all = 0;
    uint64_t throttled = 0;
  };

  void Search() {
    const std::vector<std::string> subtree = tree_.Subtree("cpu", cgroup_);
    search_debt_ = subtree.size();
    auto known = std::exchange(limited_, {});
    for (const std::string& cgroup : subtree) {
      if (tree_.Quota(cgroup)) limited_[cgroup] = known[cgroup];
    }
  }

  CgroupTree tree_;
  std::string cgroup_;
  std::map<std::string, std::optional<Periods>> limited_;
  size_t search_debt_ = 0;
};

class OomProbe final : public Probe {
 public:
  OomProbe(const HostRoots& roots, std::string cgroup)
      : tree_(roots), vmstat_(roots.proc + "/vmstat"), cgroup_(std::move(cgroup)) {}

  Reading Read(const Vitals& /*vitals*/) override {
    const auto host_kills = ReadKeyed(vmstat_, "oom_kill");
    if (!host_kills.ok()) return Unsupported(host_kills.error().message + "; it needs Linux 4.13");
    const std::optional<uint64_t> host_before = std::exchange(host_kills_, *host_kills);
    if (cgroup_.empty())
      return {static_cast<double>(*host_kills - host_before.value_or(*host_kills))};

    const uint64_t identity = DirectoryIdentity(tree_.Directory("memory", cgroup_));
    const std::optional<Counts> counts = identity == 0 ? std::nullopt : ReadCounts();
    Reading reading;
    if (!counts) {
      reading = identity == 0 ? Absent(tree_, "memory", cgroup_)
                              : Waiting(fmt::format("cgroup {} has no memory controller; set "
                                                    "MemoryAccounting=yes for its unit",
                                                    Printable(cgroup_)));
    }
    // A kill often ends the service, and its cgroup and count go before they can be read. So a
    // kill on the host counts if a watched cgroup went in the same interval.
    const Counts before = std::exchange(counts_, counts.value_or(Counts()));
    uint64_t kills = 0;
    for (const auto& [id, count] : counts_) {
      kills += count - std::min(count, before.contains(id) ? before.at(id) : 0);
    }
    if (kills == 0 && host_before && std::ranges::any_of(before, [&](const auto& old) {
          return !counts_.contains(old.first);
        })) {
      host_kills_ = ReadKeyed(vmstat_, "oom_kill").value_or(*host_kills);
      kills = *host_kills_ - *host_before;
    }
    if (host_before && (counts || kills > 0)) reading.value = static_cast<double>(kills);
    reading.cgroup = cgroup_;
    return reading;
  }

 private:
  using Counts = std::map<uint64_t, uint64_t>;  // By the directory's identity.

  // Version 2 includes the descendants, and version 1 does not.
  std::optional<Counts> ReadCounts() const {
    const bool unified = tree_.unified();
    Counts counts;
    for (const std::string& cgroup :
         unified ? std::vector{cgroup_} : tree_.Subtree("memory", cgroup_)) {
      const std::string directory = tree_.Directory("memory", cgroup);
      const auto count =
          ReadKeyed(directory + (unified ? "/memory.events" : "/memory.oom_control"), "oom_kill");
      if (count.ok()) counts[DirectoryIdentity(directory)] = *count;
    }
    return counts.empty() ? std::nullopt : std::optional(counts);
  }

  CgroupTree tree_;
  std::string vmstat_;
  std::string cgroup_;
  std::optional<uint64_t> host_kills_;
  Counts counts_;
};

class BlockedProbe final : public Probe {
 public:
  BlockedProbe(std::function<StuckThreads()> stuck, std::string cgroup)
      : stuck_(std::move(stuck)), cgroup_(std::move(cgroup)) {}

  Reading Read(const Vitals& /*vitals*/) override {
    const StuckThreads stuck = stuck_();
    if (!stuck.why_unknown.empty())
      return Unsupported("waits are not recorded: " + stuck.why_unknown);
    const Filter inside{.cgroups = {cgroup_}};
    double threads = 0;
    for (const auto& [path, count] : stuck.by_cgroup) {
      if (cgroup_.empty() || inside.MatchesCgroup(path, {})) threads += count;
    }
    return {threads, cgroup_};
  }

 private:
  std::function<StuckThreads()> stuck_;
  std::string cgroup_;
};

}  // namespace

std::unique_ptr<Probe> Probe::For(const TriggerConfig& config, const HostRoots& roots,
                                  std::function<StuckThreads()> stuck) {
  const std::string& cgroup = config.cgroup;
  switch (config.when) {
    case TriggerKind::kCpu:
      if (cgroup.empty()) return std::make_unique<HostCpuProbe>(roots.proc);
      return std::make_unique<CgroupCpuProbe>(roots, cgroup);
    case TriggerKind::kCpuPressure:
      return std::make_unique<PressureProbe>(roots, cgroup, "cpu");
    case TriggerKind::kMemoryPressure:
      return std::make_unique<PressureProbe>(roots, cgroup, "memory");
    case TriggerKind::kIoPressure:
      return std::make_unique<PressureProbe>(roots, cgroup, "io");
    case TriggerKind::kThrottling:
      return std::make_unique<ThrottlingProbe>(roots, cgroup);
    case TriggerKind::kBlocked:
      return std::make_unique<BlockedProbe>(std::move(stuck), cgroup);
    case TriggerKind::kOomKill:
      break;
  }
  return std::make_unique<OomProbe>(roots, cgroup);
}

}  // namespace profd
