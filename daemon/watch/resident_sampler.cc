#include "daemon/watch/resident_sampler.h"

#include <unistd.h>

#include <algorithm>

#include "daemon/record/process/proc_reader.h"
#include "daemon/record/process/proc_status.h"
#include "daemon/watch/host_files.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

namespace profd {
namespace {

constexpr size_t kMostFollowed = 32;
// Kernel threads and zombies are only listed, which costs less than a visit.
constexpr size_t kNamesPerVisit = 8;
constexpr Nanos kFollowedFor = 20 * kSecond;
constexpr int64_t kUnexplainedGrowth = 32 * kMiB;
// Short processes, as of a build, leave growth unexplained all the time.
constexpr Nanos kTimePerSearch = kMinute;
constexpr int kSearchesInBurst = 3;

// A notable change is this share of the size, within these bounds.
constexpr uint64_t kNotableShare = 64;
constexpr uint64_t kLeastNotable = 2 * kMiB;
constexpr uint64_t kAlwaysNotable = 16 * kMiB;

}  // namespace

bool ResidentSampler::Known::changed_notably() const {
  return size > 0 && change() >= std::clamp(base / kNotableShare, kLeastNotable, kAlwaysNotable);
}

ResidentSampler::ResidentSampler(std::string proc)
    : proc_(std::move(proc)),
      files_(2 * kMostFollowed),
      listing_(opendir(proc_.c_str()), closedir) {}

std::string ResidentSampler::PathOf(int32_t pid, const char* file) const {
  return proc_ + "/" + std::to_string(pid) + file;
}

std::vector<WorkloadReading::ResizedProcess> ResidentSampler::Sample(Nanos now) {
  const int64_t unexplained = ReadHostGrowth() - ReadFollowed(now);
  // A change shows only against an earlier size, so the first pass is quick too.
  VisitOthers(pass_ == 0 || (unexplained >= kUnexplainedGrowth && TakeSearch(now)), now);

  std::erase_if(followed_, [&](int32_t pid) {
    const auto entry = known_.find(pid);
    if (entry == known_.end()) return true;
    Known& known = entry->second;
    if (known.changed_notably()) known.changed_at = now;
    return known.size == 0 || now - known.changed_at > kFollowedFor;
  });
  std::ranges::stable_sort(followed_, std::greater(), [&](int32_t pid) {
    const Known& known = known_.at(pid);
    return std::pair(known.changed_at, known.change());
  });
  followed_.resize(std::min(followed_.size(), kMostFollowed));

  std::vector<WorkloadReading::ResizedProcess> reported;
  for (const int32_t pid : followed_) {
    Known& known = known_.at(pid);
    if (reported.size() == kMostReported || !known.changed_notably()) break;
    const std::string cgroups(files_.ReadOnce(PathOf(pid, "/cgroup")).value_or(""));
    reported.push_back(
        {pid, {.path = ParseCgroupPath(cgroups)}, known.base_at, known.base, known.size});
    known.base = known.size;
    known.base_at = now;
  }
  files_.EndRound();
  return reported;
}

// Returns how much they grew together.
int64_t ResidentSampler::ReadFollowed(Nanos now) {
  int64_t growth = 0;
  for (const int32_t pid : followed_) {
    Known& known = known_.at(pid);
    const uint64_t size = ResidentBytesIn(files_.Read(PathOf(pid, "/statm")).value_or(""));
    growth += static_cast<int64_t>(size - std::exchange(known.size, size));
    known.read_at = now;
  }
  return growth;
}

int64_t ResidentSampler::ReadHostGrowth() {
  const auto kibibytes = FindKeyed(files_.Read(proc_ + "/meminfo").value_or(""), "AnonPages:");
  const auto before = std::exchange(host_anonymous_, kibibytes);
  return before && kibibytes ? static_cast<int64_t>((*kibibytes - *before) * kKiB) : 0;
}

bool ResidentSampler::TakeSearch(Nanos now) {
  const Nanos paid_at = std::max(searches_paid_at_, now) + kTimePerSearch;
  if (paid_at > now + kSearchesInBurst * kTimePerSearch) return false;
  searches_paid_at_ = paid_at;
  return true;
}

void ResidentSampler::VisitOthers(bool searching, Nanos now) {
  if (!listing_) return;
  if (pass_began_ == 0) pass_began_ = now;
  // A search goes on into the next pass, for the processes that this one has already visited.
  int passes_left = searching ? 2 : 1;
  size_t left = searching ? kVisitedInSearch : kVisitedInTurn;
  for (size_t names = left * kNamesPerVisit; names > 0 && left > 0 && passes_left > 0; --names) {
    const dirent* entry = readdir(listing_.get());
    if (entry == nullptr) {
      EndPass(now);
      --passes_left;
    } else if (const auto pid = ParseInteger<int32_t>(entry->d_name)) {
      if (Visit(*pid, entry->d_ino, now)) --left;
    }
  }
}

bool ResidentSampler::Visit(int32_t pid, uint64_t inode, Nanos now) {
  const auto [entry, added] = known_.try_emplace(pid);
  Known& known = entry->second;
  known.pass = pass_;
  if (!added && (known.read_at == now || known.memoryless_inode == inode)) return false;
  const bool first_size = known.size == 0;
  known.size = ResidentBytesIn(files_.ReadOnce(PathOf(pid, "/statm")).value_or(""));
  known.read_at = now;
  known.memoryless_inode = known.size == 0 ? inode : 0;
  if (first_size) {
    // It has grown from nothing if the last pass did not find it. Small ones are too many to tell.
    const bool grew = added && pass_ > 0 && known.size >= kAlwaysNotable;
    known.base = grew ? 0 : known.size;
    known.base_at = grew ? previous_pass_began_ : now;
  }
  if (known.changed_notably()) followed_.push_back(pid);
  return true;
}

void ResidentSampler::EndPass(Nanos now) {
  erase_if(known_, [&](const auto& entry) { return entry.second.pass != pass_; });
  ++pass_;
  previous_pass_began_ = std::exchange(pass_began_, now);
  rewinddir(listing_.get());
}

}  // namespace profd
