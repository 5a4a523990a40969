#include "naive_host.h"

#include "lib/base/bytes.h"
#include "simulation/kernel_records.h"

namespace profd::test {
namespace {

constexpr uint64_t kPage = 4096;
constexpr uint64_t kFirstPage = 0x400;
constexpr int kPages = 48;
constexpr int kFiles = 30;
constexpr int kFirstTid = 100;
constexpr int kTids = NaiveHost::kTidsEnd - kFirstTid;
constexpr size_t kFewestTasks = 40;
constexpr size_t kMostTasks = 250;

std::string PathOf(int file) { return "/simulated/file" + std::to_string(file); }
std::string CgroupPath(uint64_t id) { return "/group" + std::to_string(id); }

}  // namespace

NaiveHost::NaiveHost(uint32_t seed, int cpus, Nanos start)
    : random_(seed), cpus_(cpus), now_(start) {
  for (int32_t pid = kFirstTid; tasks_.size() < kFewestTasks; ++pid) {
    tasks_[pid] = {pid, "old" + std::to_string(pid)};
    for (int page = 0; page < 6; ++page) {
      programs_[pid].pages[kFirstPage + Below(kPages)] = {PathOf(Below(kFiles)), page * kPage};
    }
  }
  Emit(CgroupRecord{++cgroups_, CgroupPath(1)});
}

std::vector<ScannedProcess> NaiveHost::Scan() const {
  std::vector<ScannedProcess> scans;
  for (const auto& [pid, program] : programs_) {
    ScannedProcess& scan = scans.emplace_back(ScannedProcess{pid, now_, now_, 1, 1});
    scan.threads = {{pid, tasks_.at(pid).name}};
    for (const auto& [page, content] : program.pages) {
      scan.mappings.push_back({page * kPage, (page + 1) * kPage, content.offset, 8, 1,
                               std::hash<std::string>()(content.path), content.path});
    }
  }
  return scans;
}

void NaiveHost::SleepAndUpgrade(Nanos duration) {
  now_ += duration;
  first_file_ += kFiles;
}

std::vector<Cgroup> NaiveHost::Cgroups() const {
  std::vector<Cgroup> cgroups;
  for (const auto& [pid, program] : programs_) {
    cgroups.push_back({program.cgroup, CgroupPath(program.cgroup)});
  }
  return cgroups;
}

int32_t NaiveHost::AnyTid() {
  return std::next(tasks_.begin(), Below(static_cast<int>(tasks_.size())))->first;
}

int32_t NaiveHost::FreeTid() {
  while (true) {
    // In order, as the kernel does, less those that go to tasks outside the simulation.
    last_tid_ += 1 + Below(4);
    pid_wraps_ += last_tid_ / kTids;
    last_tid_ %= kTids;
    const int32_t tid = kFirstTid + last_tid_;
    if (!tasks_.contains(tid) && !programs_.contains(tid)) return tid;
  }
}

std::vector<int32_t> NaiveHost::ThreadsOf(int32_t pid) const {
  std::vector<int32_t> tids;
  for (const auto& [tid, task] : tasks_) {
    if (task.pid == pid) tids.push_back(tid);
  }
  return tids;
}

void NaiveHost::Emit(const decltype(TrackingRecord::body)& body) {
  now_ += 1 + Below(2000);
  emitted_.push_back({now_, Below(cpus_), false, EncodeTracking({now_, body})});
}

void NaiveHost::Step() {
  const int32_t tid = AnyTid();
  const int32_t pid = tasks_[tid].pid;
  const int choice = Below(100);
  now_ += Below(2 * kMillisecond);
  if (choice < 8 && tasks_.size() + programs_.size() < kMostTasks) return Fork(tid, choice < 3);
  if (choice >= 8 && choice < 12) return Exec(tid);
  if (choice >= 12 && choice < 19 && tasks_.size() > kFewestTasks) return Exit(tid);
  if (choice >= 19 && choice < 25) Map(tid);
  if (choice == 25 || choice == 26) {
    Emit(CommRecord{pid, tid, tasks_[tid].name = "renamed" + std::to_string(Below(1000))});
  }
  if (choice == 27) {
    programs_[pid].cgroup = ++cgroups_;
    Emit(CgroupRecord{cgroups_, CgroupPath(cgroups_)});
  }
  Sample(tid);
}

void NaiveHost::Fork(int32_t creator, bool thread) {
  const Task parent = tasks_[creator];
  const int32_t tid = FreeTid();
  const int32_t pid = thread ? parent.pid : tid;
  tasks_[tid] = {pid, parent.name};
  if (!thread) programs_[pid] = Program(programs_[parent.pid]);
  Emit(ForkRecord{pid, parent.pid, tid, creator});
  if (Below(2) == 0) Sample(tid);
}

void NaiveHost::Exec(int32_t tid) {
  const int32_t pid = tasks_[tid].pid;
  // The others exit, the leader too, and the caller takes the leader's number without a word.
  for (const int32_t thread : ThreadsOf(pid)) {
    if (thread != tid) Emit(ExitRecord{pid, thread});
    tasks_.erase(thread);
  }
  tasks_[pid] = {pid, "program" + std::to_string(Below(1000))};
  programs_[pid].pages.clear();
  Emit(CommRecord{pid, pid, tasks_[pid].name, true});
  const bool setuid = Below(4) == 0;
  if (setuid) Emit(ExitRecord{pid, pid});
  for (int i = 0; i < 3; ++i) Map(pid);
  if (Below(2) == 0) Sample(pid);
}

void NaiveHost::Map(int32_t tid) {
  const int32_t pid = tasks_[tid].pid;
  const std::string path = PathOf(first_file_ + Below(kFiles));
  const uint64_t first = kFirstPage + Below(kPages);
  const uint64_t count = 1 + Below(8);
  const uint64_t offset = Below(4) * kPage;
  for (uint64_t i = 0; i < count; ++i) programs_[pid].pages[first + i] = {path, offset + i * kPage};
  Emit(MmapRecord{pid, tid, first * kPage, count * kPage, offset, 8, 1,
                  std::hash<std::string>()(path), 1, path});
}

void NaiveHost::Exit(int32_t tid) {
  const int32_t pid = tasks_[tid].pid;
  Emit(ExitRecord{pid, tid});
  if (Below(3) == 0) Sample(tid);
  tasks_.erase(tid);
  if (ThreadsOf(pid).empty()) programs_.erase(pid);
}

void NaiveHost::Sample(int32_t tid) {
  const Task& task = tasks_[tid];
  const Program& program = programs_[task.pid];
  now_ += 1 + Below(2000);
  TrueSample truth{now_,
                   kMillisecond + static_cast<uint64_t>(Below(3)),
                   Below(cpus_),
                   task.pid,
                   tid,
                   task.name,
                   CgroupPath(program.cgroup)};
  std::string chain;
  for (int depth = 1 + Below(6); depth > 0; --depth) {
    const auto& [page, content] =
        *std::next(program.pages.begin(), Below(static_cast<int>(program.pages.size())));
    const uint64_t within = uint64_t{16} * Below(8);
    PutRaw(chain, page * kPage + within);
    truth.frames.push_back({content.path, content.offset + within});
  }
  if (const uint64_t page = kFirstPage + Below(kPages); !program.pages.contains(page)) {
    // As the leaf, it has no binary. As a caller it is data, and ends the chain.
    std::string unmapped;
    PutRaw(unmapped, page * kPage);
    const bool leaf = Below(10) == 0;
    chain = leaf ? unmapped + chain : chain + unmapped + chain;
    if (leaf) truth.frames = {{"", page * kPage}};
  }
  const RawSample raw{
      now_, ChainAt(chain, 0), truth.period, program.cgroup, task.pid, tid, 0, 0, true, {}, chain};
  emitted_.push_back({now_, truth.cpu, true, EncodeSample(raw, kLayout)});
  samples_.push_back(std::move(truth));
}

}  // namespace profd::test
