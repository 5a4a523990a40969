#include "daemon/keep/history/age_ledger.h"

#include <algorithm>

#include "lib/base/bytes.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/shortage.h"

namespace profd {
namespace {

constexpr Nanos kShortestSaveGap = 5 * kSecond;
constexpr Nanos kLongestSaveGap = 10 * kMinute;

Result<Ages> ReadAges(const std::string& path) {
  PROFD_ASSIGN(const std::string bytes, ReadFile(path));
  auto ages = DecodeAges(bytes);
  if (!ages.ok()) return ages.error().Within(path);
  return ages;
}

}  // namespace

std::string EncodeAges(const Ages& ages) {
  std::string payload;
  for (const auto& [key, age] : ages) {
    PutString(payload, key);
    PutVarint(payload, std::clamp<Nanos>(age, 0, kGreatestAge));
  }
  std::string out = Preamble(kAgesFormat);
  PutFrame(out, payload);
  return out;
}

Result<Ages> DecodeAges(std::string_view bytes) {
  PROFD_TRY(TakePreamble(bytes, kAgesFormat));
  const auto payload = TakeFrame(bytes);
  Ages ages;
  ByteReader in(payload.value_or(""));
  while (!in.empty()) {
    const std::string key(in.String());
    ages[key] = static_cast<Nanos>(std::min<uint64_t>(in.Varint(), kGreatestAge));
  }
  if (!payload || !in.ok()) return Error{Code::kDataLoss, "it is damaged"};
  return ages;
}

AgeLedger::AgeLedger(std::string path, Disk& disk, std::function<Nanos()> clock)
    : path_(std::move(path)),
      disk_(disk),
      clock_(std::move(clock)),
      started_(clock_()),
      save_due_(started_ + kShortestSaveGap) {}

Status AgeLedger::Load() {
  const Result<Ages> ages = ReadAges(path_);
  if (!ages.ok() && IsShortage(ages.error())) return ages.error();
  const bool absent = !ages.ok() && ages.error().code == Code::kNotFound;
  if (!ages.ok() && !absent) {
    Log(LogLevel::kWarning, "{}. What it describes may be kept beyond its max_age",
        ages.error().message);
  }
  const std::lock_guard lock(mutex_);
  writable_ = ages.ok() || !IsNewerFormat(ages.error());
  on_disk_ = !absent;
  for (const auto& [key, age] : ages.value_or({})) births_[key] = started_ - age;
  return {};
}

Nanos AgeLedger::BirthOf(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = births_.find(key);
  return found == births_.end() ? started_ : found->second;
}

void AgeLedger::SetBirth(const std::string& key, Nanos time) {
  const std::lock_guard lock(mutex_);
  births_[key] = std::max(time, -kGreatestAge);
}

void AgeLedger::Forget(const std::string& key) {
  const std::lock_guard lock(mutex_);
  births_.erase(key);
}

void AgeLedger::KeepOnly(const std::function<bool(const std::string&)>& exists) {
  const std::lock_guard lock(mutex_);
  std::erase_if(births_, [&](const auto& entry) { return !exists(entry.first); });
}

void AgeLedger::Save() {
  std::unique_lock lock(mutex_);
  if (!writable_ || (births_.empty() && !on_disk_)) return;
  Ages ages = births_;
  on_disk_ = !ages.empty();
  lock.unlock();
  const Nanos now = clock_();
  for (auto& [key, time] : ages) time = now - time;
  const Status saved = ages.empty() ? disk_.Remove(path_) : disk_.Replace(path_, EncodeAges(ages));
  if (!saved.ok() && !failing_) {
    Log(LogLevel::kWarning, "{}. After a restart, what it describes may be kept beyond its max_age",
        saved.error().message);
  }
  failing_ = !saved.ok();
}

// The gap grows with the run, so that a daemon which is killed again and again still ages things.
Nanos AgeLedger::SaveIfDue() {
  if (const Nanos now = clock_(); now >= save_due_) {
    Save();
    save_due_ = now + std::clamp(now - started_, kShortestSaveGap, kLongestSaveGap);
  }
  return save_due_;
}

}  // namespace profd
