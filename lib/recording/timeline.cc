#include "lib/recording/timeline.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/units.h"

namespace profd {
namespace {

// Keeps all arithmetic on times far from overflow.
constexpr Nanos kLongestSpan = 3650 * kDay;
constexpr Nanos kLatestWallTime = 150 * (365 * kDay);

template <typename Find>
std::vector<SegmentRef> Gather(const std::vector<const SegmentSource*>& sources, Find&& find) {
  std::vector<SegmentRef> all;
  for (const SegmentSource* source : sources) {
    for (SegmentRef& ref : find(*source)) all.push_back(std::move(ref));
  }
  std::ranges::stable_sort(all, [](const SegmentRef& a, const SegmentRef& b) {
    return a.begin != b.begin ? a.begin < b.begin : a.end > b.end;
  });
  std::vector<SegmentRef> distinct;
  for (SegmentRef& ref : all) {
    if (distinct.empty() || ref.begin >= distinct.back().end) {
      distinct.push_back(std::move(ref));
    } else if (ref.end == distinct.back().end && ref.load_summary) {
      distinct.back().load_summary = std::move(ref.load_summary);
    }
  }
  return distinct;
}

// As journalctl numbers boots.
int BootNumber(const std::vector<BootSpan>& boots, size_t index, const std::string& current) {
  const size_t zero = boots.size() - (boots.back().boot_id == current ? 1 : 0);
  return static_cast<int>(index) - static_cast<int>(zero);
}

Error NothingHeld(std::string_view asked, const std::vector<BootSpan>& boots,
                  const std::string& current) {
  constexpr size_t kBootsListed = 5;
  std::string held;
  for (size_t i = boots.size() - std::min(boots.size(), kBootsListed); i < boots.size(); ++i) {
    held += fmt::format("{}{} to {}", held.empty() ? "" : ", and ",
                        FormatWallTime(boots[i].wall_begin), FormatWallTime(boots[i].wall_end));
    if (const int number = BootNumber(boots, i, current); number != 0) {
      held += fmt::format(" (--boot {})", number);
    }
  }
  return {Code::kOutOfRange,
          fmt::format("nothing was recorded in {}, or it is no longer held. Held: {}", asked,
                      held.empty() ? "nothing yet" : held)};
}

std::string TheWindow(Nanos wall_begin, Nanos wall_end) {
  return "the window " + FormatWallSpan(wall_begin, wall_end);
}

std::string EpochSeconds(Nanos wall_time) {
  return fmt::format("@{}.{:03}", wall_time / kSecond, wall_time % kSecond / kMillisecond);
}

}  // namespace

Timeline::Timeline(std::string boot_id, std::vector<const SegmentSource*> sources)
    : boot_id_(std::move(boot_id)), sources_(std::move(sources)) {}

Result<Nanos> Timeline::EndOf(const WindowSpec& spec, Now now) {
  const auto invalid = [](const char* message) { return Error{Code::kInvalidArgument, message}; };
  if (spec.after < 0 || spec.after > kLongestSpan) return invalid("--after is out of range");
  if (spec.boot.value_or(0) > 0) {
    return invalid("--boot counts back: 0 is this boot and -1 the one before");
  }
  if (spec.boot.value_or(0) < 0 && spec.after > 0) {
    return invalid("--after cannot extend an earlier boot; leave it out");
  }
  if (!spec.wall_since) {
    if (spec.wall_until) return invalid("--until needs --since");
    if (spec.last < 0 || spec.last > kLongestSpan || spec.last + spec.after == 0) {
      return invalid("the window's length must be above zero and under ten years");
    }
    return now.monotonic + spec.after;
  }
  const Nanos until = spec.wall_until.value_or(now.wall);
  if (std::min(*spec.wall_since, until) < 0 ||
      std::max(*spec.wall_since, until) > kLatestWallTime) {
    return invalid("the window's times must lie between 1970 and 2119");
  }
  if (*spec.wall_since >= until + spec.after) {
    return Error{spec.wall_until ? Code::kInvalidArgument : Code::kOutOfRange,
                 fmt::format("the window starts at {}, which is not before its end, {}",
                             FormatWallTime(*spec.wall_since), FormatWallTime(until + spec.after))};
  }
  if (spec.boot.value_or(0) < 0) return now.monotonic;
  return now.monotonic + (until - now.wall) + spec.after;
}

std::vector<BootSpan> Timeline::Boots() const {
  std::vector<BootSpan> boots;
  for (const SegmentSource* source : sources_) {
    for (const BootSpan& span : source->Boots()) {
      const auto known = std::ranges::find(boots, span.boot_id, &BootSpan::boot_id);
      if (known == boots.end()) {
        boots.push_back(span);
        continue;
      }
      if (span.begin < known->begin) {
        known->begin = span.begin;
        known->wall_begin = span.wall_begin;
      }
      if (span.end > known->end) {
        known->end = span.end;
        known->wall_end = span.wall_end;
      }
    }
  }
  std::ranges::stable_partition(boots, [&](const auto& boot) { return boot.boot_id != boot_id_; });
  return boots;
}

Result<Window> Timeline::Open(const std::string& boot_id, Nanos begin, Nanos end) const {
  Window window{boot_id, begin, end};
  if (begin < end) {
    window.segments = Gather(
        sources_, [&](const SegmentSource& source) { return source.Find(boot_id, begin, end); });
  }
  if (window.segments.empty()) {
    const std::vector<BootSpan> boots = Boots();
    const auto boot = std::ranges::find(boots, boot_id, &BootSpan::boot_id);
    const Nanos offset =
        boot != boots.end() ? boot->wall_end - boot->end : WallNow() - MonotonicNow();
    return NothingHeld(TheWindow(begin + offset, end + offset), boots, boot_id_);
  }
  window.wall_offset = window.segments.back().wall_offset;
  return window;
}

Result<std::vector<Window>> Timeline::OpenEachBoot(const WindowSpec& spec, Now now) const {
  PROFD_TRY(EndOf(spec, now));
  std::vector<Window> windows;
  const std::vector<BootSpan> boots = Boots();
  // Whatever the wall clock did, a length that fits into this boot stays there.
  const bool may_span = !spec.boot && (spec.wall_since || spec.last > now.monotonic);
  for (size_t i = 0; may_span && i < boots.size(); ++i) {
    WindowSpec part = spec;
    part.boot = BootNumber(boots, i, boot_id_);
    if (part.boot != 0) {
      part.wall_since = std::max<Nanos>(spec.wall_since.value_or(now.wall - spec.last), 0);
      part.wall_until = spec.wall_until.value_or(now.wall) + std::exchange(part.after, 0);
    }
    if (Result<Window> window = Open(part, now); window.ok()) windows.push_back(*std::move(window));
  }
  if (windows.empty()) {
    PROFD_ASSIGN(Window window, Open(spec, now));
    windows.push_back(std::move(window));
  }
  for (size_t i = 1; i < windows.size(); ++i) {
    windows[i - 1].end = windows[i - 1].held_end();
    windows[i].begin = windows[i].held_begin();
  }
  return windows;
}

Result<Window> Timeline::Open(const WindowSpec& spec, Now now) const {
  PROFD_TRY(EndOf(spec, now));
  if (!spec.wall_since && spec.boot.value_or(0) == 0) {
    return Open(boot_id_, now.monotonic - spec.last, now.monotonic + spec.after);
  }

  const std::vector<BootSpan> boots = Boots();
  const Nanos since = spec.wall_since.value_or(0);
  const Nanos until = spec.wall_until.value_or(now.wall) + spec.after;
  std::vector<SegmentRef> segments;
  std::string boot_id;
  std::string commands;
  int matches = 0;
  for (size_t i = 0; i < boots.size(); ++i) {
    const BootSpan& boot = boots[i];
    const int number = BootNumber(boots, i, boot_id_);
    if (spec.boot.value_or(number) != number) continue;
    if (!spec.wall_since) return Open(boot.boot_id, boot.end - spec.last, boot.end);
    auto found = Gather(sources_, [&](const SegmentSource& source) {
      return source.FindByWallTime(boot.boot_id, since, until);
    });
    if (found.empty()) continue;
    ++matches;
    segments = std::move(found);
    boot_id = boot.boot_id;
    commands += fmt::format("\n  profctl snapshot --boot {} --since {} --until {}", number,
                            EpochSeconds(since), EpochSeconds(until));
  }
  std::string asked = spec.wall_since ? TheWindow(since, until) : "";
  if (spec.boot) asked += fmt::format("{}boot {}", asked.empty() ? "" : " of ", *spec.boot);
  if (matches == 0) return NothingHeld(asked, boots, boot_id_);
  if (matches > 1) {
    return Error{
        Code::kFailedPrecondition,
        fmt::format(
            "the host rebooted during {}, and one profile cannot span two boots. Ask for each:{}",
            asked, commands)};
  }

  const SegmentRef& first = segments.front();
  const SegmentRef& last = segments.back();
  const bool until_now = !spec.wall_until && boot_id == boot_id_;
  PROFD_ASSIGN(Window window,
               Open(boot_id, since - first.wall_offset,
                    until_now ? now.monotonic + spec.after : until - last.wall_offset));
  // An edge that falls in a time skipped by a clock step must not pull in the neighbours.
  if (window.segments.front().begin < first.begin) window.begin = first.begin;
  if (!until_now && window.segments.back().begin > last.begin) window.end = last.end;
  std::erase_if(window.segments, [&](const SegmentRef& ref) {
    return ref.end <= window.begin || ref.begin >= window.end;
  });
  if (window.segments.empty()) return NothingHeld(asked, boots, boot_id_);
  window.wall_offset = window.segments.back().wall_offset;
  return window;
}

}  // namespace profd
