#include "daemon/record/buffer/late_details.h"

#include <algorithm>
#include <utility>

namespace profd {
namespace {

// A process that is gone can still gain what it shares with its parent.
constexpr Nanos kPatienceAfterEnd = 2 * kSecond;

}  // namespace

void LateDetails::Watch(StoredProcess stored, const std::shared_ptr<const Process>& live) {
  const int known_parts = live->traits ? live->traits->KnownParts() : Traits::kParts;
  if (known_parts == Traits::kParts) return;
  watched_.push_back({std::move(stored), live->traits, live, known_parts});
}

void LateDetails::Complete(SegmentWriter& writer, Nanos now) {
  for (Watched& watched : watched_) {
    const std::shared_ptr<const Process> live = watched.live.lock();
    const int known_parts = watched.traits->KnownParts();
    if (std::exchange(watched.known_parts, known_parts) != known_parts) {
      ProcessDetails details = watched.traits->Details();
      writer.dictionary().CompleteProcess(watched.stored, details);
      if (live && live->origin == ProcessOrigin::kExec && watched.stored.details.script.empty()) {
        writer.meter().AddEntry(live->user, details.script.size());
      }
      watched.stored.details = std::move(details);
    }
    if (!live || live->ended != kNever) {
      watched.given_up = std::min(watched.given_up, now + kPatienceAfterEnd);
    }
  }
  std::erase_if(watched_, [now](const Watched& watched) {
    return watched.known_parts == Traits::kParts || watched.given_up <= now;
  });
}

}  // namespace profd
