#include "store/capture_retention.h"

#include <algorithm>
#include <deque>
#include <map>

#include "store/age.h"

namespace profd {
namespace {

struct Group {
  uint64_t bytes = 0;
  size_t count = 0;
  std::deque<const Capture*> evictable;  // The next to go is first.

  const Capture* Evict() {
    const Capture* capture = evictable.front();
    evictable.pop_front();
    bytes -= capture->bytes;
    --count;
    return capture;
  }
};

Nanos AgeOf(const Capture& capture, const RetentionInput& input) {
  if (capture.created_boot_id != input.boot_id) {
    return AgeFromEarlierBoot(capture.created.wall, input.now);
  }
  const Nanos window_end = capture.boot_id == input.boot_id ? capture.end : 0;
  return input.now.monotonic - std::max(capture.created.monotonic, window_end);
}

}  // namespace

uint64_t RoomFor(const Capture& capture, const RetentionInput& input) {
  // With captures turned off, a pending one keeps what it has, and its record may still grow.
  if (input.config.disk == 0) return capture.bytes + 16 * kKiB;
  uint64_t taken = 0;
  for (const Capture* other : input.captures) {
    const bool pending = other->state == CaptureState::kPending;
    const bool stays = capture.manual() ? other->manual() && pending : other->manual() || pending;
    if (stays && other->id != capture.id) taken += other->bytes;
  }
  return input.config.disk - std::min(taken, input.config.disk);
}

std::vector<const Capture*> ChooseEvictions(const RetentionInput& input, const Capture* newcomer) {
  std::vector<const Capture*> evicted;
  Group manual;
  Group automatic;  // Only its totals are used.
  std::map<std::string, Group> triggers;
  for (const Capture* capture : input.captures) {
    const bool evictable = capture != newcomer && capture->state != CaptureState::kPending;
    if (evictable && AgeOf(*capture, input) > input.config.max_age) {
      evicted.push_back(capture);
      continue;
    }
    Group& group = capture->manual() ? manual : triggers[capture->details.trigger];
    group.bytes += capture->bytes;
    ++group.count;
    if (evictable) group.evictable.push_back(capture);
  }
  // Turning captures off stops new ones, and destroys none.
  const uint64_t limit = input.config.disk;
  if (limit == 0) return evicted;

  while ((manual.bytes > limit || manual.count > kMaxCaptures) && manual.count > 1 &&
         !manual.evictable.empty()) {
    evicted.push_back(manual.Evict());
  }

  for (auto& [name, group] : triggers) {
    automatic.bytes += group.bytes;
    automatic.count += group.count;
    // One that captures.command has yet to take may be the only copy.
    std::ranges::stable_partition(group.evictable, [](const Capture* capture) {
      return capture->command.state != CommandState::kPending;
    });
  }
  while (manual.bytes + automatic.bytes > limit || automatic.count > kMaxCaptures) {
    // The noisiest pays, so that a frequent trigger does not push out a rare one's.
    Group* noisiest = nullptr;
    for (auto& [name, group] : triggers) {
      if (group.evictable.empty()) continue;
      if (noisiest == nullptr || group.count > noisiest->count ||
          (group.count == noisiest->count &&
           group.evictable.front()->created.wall < noisiest->evictable.front()->created.wall)) {
        noisiest = &group;
      }
    }
    if (noisiest == nullptr) break;
    evicted.push_back(noisiest->Evict());
    automatic.bytes -= evicted.back()->bytes;
    --automatic.count;
  }
  return evicted;
}

}  // namespace profd
