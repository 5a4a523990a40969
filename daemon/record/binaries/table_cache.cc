#include "daemon/record/binaries/table_cache.h"

#include <algorithm>
#include <utility>

namespace profd {
namespace {

constexpr size_t kMaxTables = 4096;
constexpr Nanos kLongestPause = 10 * kMinute;
constexpr Nanos kPauseWhenDeferred = kSecond;

// A host that builds or deploys all day meets thousands of files that it never runs again. A usual
// one has fewer than this, and keeps their rules for the moment of trouble.
constexpr size_t kTablesKeptWhenIdle = 512;
constexpr Nanos kIdleAfter = 5 * kMinute;

// When the tables in use exceed the budget, fetching them in turn would keep the worker busy.
constexpr Nanos kInUseFor = 10 * kSecond;
constexpr Nanos kPauseWhenCrowded = 15 * kSecond;

}  // namespace

void TableCache::Install(const std::shared_ptr<Content>& content, RuleTable table, Nanos now) {
  if (content->state == Image::State::kReady) return;
  bytes_ += table.bytes();
  content->table = std::move(table);
  content->state = Image::State::kReady;
  content->deferred = false;
  content->last_used = now;
  resident_.push_back(content);
  const auto crowded = [this] { return bytes_ > budget_ || resident_.size() > kMaxTables; };
  if (!crowded()) return;

  NoteUse(now);
  std::ranges::stable_sort(resident_, {}, &Content::last_used);
  while (crowded()) {
    auto victim = resident_.begin();
    if (now - (*victim)->last_used < kInUseFor) {
      // Anyone can bring a huge table, or thousands, and must not cost all others theirs.
      const auto size = [](const auto& other) { return other->table.bytes(); };
      victim =
          bytes_ > budget_ ? std::ranges::max_element(resident_, {}, size) : resident_.end() - 1;
    }
    Evict(*victim, now);
    resident_.erase(victim);
  }
}

void TableCache::Postpone(const std::shared_ptr<Content>& content, Nanos pause, Nanos now) {
  content->state = Image::State::kUnavailable;
  content->deferred = false;
  postponed_.emplace(now + std::min(pause << content->setbacks, kLongestPause), content);
  content->setbacks = std::min(content->setbacks + 1, 10);
}

void TableCache::Defer(const std::shared_ptr<Content>& content, Nanos now) {
  content->state = Image::State::kUnavailable;
  content->deferred = true;
  postponed_.emplace(now + kPauseWhenDeferred, content);
}

void TableCache::Tick(Nanos now) {
  NoteUse(now);
  DropIdle(now);
  while (!postponed_.empty() && postponed_.begin()->first <= now) {
    const std::shared_ptr<Content> content = postponed_.begin()->second.lock();
    if (content && content->state == Image::State::kUnavailable) content->MakeAbsent();
    postponed_.erase(postponed_.begin());
  }
}

void TableCache::NoteUse(Nanos now) {
  for (const std::shared_ptr<Content>& content : resident_) {
    if (std::exchange(content->used, false)) content->last_used = now;
  }
}

void TableCache::DropIdle(Nanos now) {
  while (resident_.size() > kTablesKeptWhenIdle) {
    const auto victim = std::ranges::min_element(resident_, {}, &Content::last_used);
    if (now - (*victim)->last_used < kIdleAfter) return;
    Evict(*victim, now);
    resident_.erase(victim);
  }
}

void TableCache::Evict(const std::shared_ptr<Content>& content, Nanos now) {
  // Assigning an empty string would keep the memory.
  bytes_ -= std::exchange(content->table, {}).bytes();
  if (now - content->last_used < kInUseFor) {
    Postpone(content, kPauseWhenCrowded, now);
  } else {
    content->setbacks = 0;
    content->MakeAbsent();
  }
}

}  // namespace profd
