#include "daemon/keep/captures/capture_retention.h"

#include <algorithm>
#include <deque>
#include <map>
#include <string>

#include "daemon/keep/captures/capture_usage.h"

namespace profd {
namespace {

struct Group {
  size_t count = 0;
  std::deque<const Capture*> evictable;  // The next to go is first.

  const Capture* Evict() {
    const Capture* capture = evictable.front();
    evictable.pop_front();
    --count;
    return capture;
  }
};

// The noisiest pays, so that a frequent trigger does not push out a rare one's. Null if none can.
Group* Noisiest(std::map<std::string, Group>& triggers, const RetentionInput& input) {
  const auto rank = [&](const Group& group) {
    return std::pair(group.count, input.age_of(*group.evictable.front()));
  };
  Group* noisiest = nullptr;
  for (auto& [name, group] : triggers) {
    if (group.evictable.empty()) continue;
    if (noisiest == nullptr || rank(group) > rank(*noisiest)) noisiest = &group;
  }
  return noisiest;
}

}  // namespace

uint64_t RoomFor(const Capture& capture, const RetentionInput& input) {
  // With captures turned off, a pending one keeps what it has, and its record may still grow.
  if (input.config.disk == 0) {
    const auto listed = std::ranges::find(input.captures, capture.id, &Capture::id);
    return (listed == input.captures.end() ? capture : **listed).bytes + 16 * kKiB;
  }
  CaptureUsage staying;
  for (const Capture* other : input.captures) {
    const bool pending = other->state == CaptureState::kPending;
    const bool stays = capture.manual() ? other->manual() && pending : other->manual() || pending;
    if (stays && other->id != capture.id) staying.Add(*other);
  }
  return input.config.disk - std::min(staying.bytes(), input.config.disk) +
         staying.SharedWith(capture);
}

std::vector<Eviction> ChooseEvictions(const RetentionInput& input, const Capture* newcomer) {
  std::vector<Eviction> evicted;
  Group manual;
  std::map<std::string, Group> triggers;
  CaptureUsage by_people;
  CaptureUsage by_all;
  for (const Capture* capture : input.captures) {
    const bool evictable = capture != newcomer && capture->state != CaptureState::kPending;
    if (evictable && input.age_of(*capture) > input.config.max_age) {
      evicted.push_back({capture, Eviction::kAge});
      continue;
    }
    Group& group = capture->manual() ? manual : triggers[capture->details.trigger];
    ++group.count;
    if (evictable) group.evictable.push_back(capture);
    if (capture->manual()) by_people.Add(*capture);
    by_all.Add(*capture);
  }
  // Turning captures off stops new ones, and destroys none.
  const uint64_t limit = input.config.disk;
  if (limit == 0) return evicted;

  while ((by_people.bytes() > limit || manual.count > kMaxCaptures) && manual.count > 1 &&
         !manual.evictable.empty()) {
    const Capture* capture = manual.Evict();
    evicted.push_back({capture, by_people.bytes() > limit ? Eviction::kDisk : Eviction::kCount});
    by_people.Remove(*capture);
    by_all.Remove(*capture);
  }

  for (auto& [name, group] : triggers) {
    // One that captures.command has yet to take may be the only copy.
    std::ranges::stable_partition(group.evictable, [](const Capture* capture) {
      return capture->command.state != CommandState::kPending;
    });
  }
  while (by_all.bytes() > limit || by_all.count() - manual.count > kMaxCaptures) {
    Group* noisiest = Noisiest(triggers, input);
    if (noisiest == nullptr) break;
    const Capture* capture = noisiest->Evict();
    evicted.push_back({capture, by_all.bytes() > limit ? Eviction::kDisk : Eviction::kCount});
    by_all.Remove(*capture);
  }
  return evicted;
}

}  // namespace profd
