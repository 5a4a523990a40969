#include "daemon/record/process/kernel_watch.h"

#include <algorithm>

namespace profd {
namespace {

constexpr Nanos kListingInterval = 2 * kSecond;
constexpr Nanos kWatchfulAfterChange = 10 * kMinute;
// Some code, such as a seccomp filter, is never announced, and must not cause a listing each time.
constexpr Nanos kShortestPause = 50 * kMillisecond;
constexpr size_t kRemovalsKept = 1024;

}  // namespace

KernelWatch::KernelWatch(SystemRoots roots, const std::string& build_id,
                         std::function<void()> on_module_loaded)
    : roots_(std::move(roots)),
      on_module_loaded_(std::move(on_module_loaded)),
      maps_(build_id),
      settled_(ReadModules(roots_, {})),
      latest_(settled_) {
  maps_.SetModules(settled_, 0);
}

void KernelWatch::Apply(Nanos time, const KsymbolRecord& record) {
  const uint64_t end = record.start + record.length;
  if (record.removed) {
    // One that came from a listing may reach further than its record says.
    const Mapping* known = maps_.Find(record.start);
    const bool generated = known->binary->file->kind == BinaryKind::kKernelSymbol;
    maps_.RemoveGenerated(record.start, generated ? known->end : end);
    removed_.emplace_back(time, record.start);
    if (removed_.size() > kRemovalsKept) removed_.pop_front();
  } else {
    maps_.AddGenerated({record.start, end, std::string(record.name)}, time);
  }
}

void KernelWatch::Merge(Nanos began, KernelLayout listed) {
  for (const auto& removal : removed_) {
    if (removal.first < began) continue;
    std::erase_if(listed.generated_code,
                  [&](const auto& code) { return code.start == removal.second; });
  }
  maps_.Merge(began, listed);
}

void KernelWatch::Refresh(Nanos now, Nanos max_age) {
  if (now < watchful_until_) max_age = std::min(max_age, kListingInterval);
  if (max_age == 0 || now - listed_ >= max_age) List(now);
}

bool KernelWatch::LookForModule(Nanos sample_time) {
  if (sample_time < std::max(listed_, look_again_after_)) return false;
  const Nanos now = std::max(MonotonicNow(), sample_time);
  const bool changed = List(now);
  const bool persistent = !changed && sample_time < look_again_after_ + kListingInterval;
  pause_ = persistent ? std::clamp(2 * pause_, kShortestPause, kListingInterval) : 0;
  look_again_after_ = now + pause_;
  return changed;
}

void KernelWatch::Reached(Nanos time) {
  if (time < settles_at_) return;
  settles_at_ = kNever;
  settled_ = latest_;
  maps_.SetModules(settled_, time);
}

bool KernelWatch::List(Nanos now) {
  listed_ = now;
  std::vector<KernelModule> modules = ReadModules(roots_, latest_);
  if (modules == latest_) return false;
  const bool loaded = std::ranges::any_of(modules, [this](const KernelModule& module) {
    return std::ranges::find(latest_, module) == latest_.end();
  });
  latest_ = std::move(modules);
  settles_at_ = now;
  watchful_until_ = now + kWatchfulAfterChange;
  maps_.SetModules(ModulesBetween(settled_, latest_), now);
  if (loaded && on_module_loaded_) on_module_loaded_();
  return true;
}

}  // namespace profd
