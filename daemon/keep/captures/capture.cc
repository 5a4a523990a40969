#include "daemon/keep/captures/capture.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <random>

namespace profd {
namespace {

constexpr size_t kMaxCaptureFilterBytes = 8 * kKiB;

Status CheckLength(std::string_view what, std::string_view text, size_t limit) {
  if (text.size() <= limit) return {};
  return Error{Code::kInvalidArgument,
               fmt::format("{} has {} bytes; shorten it to {}", what, text.size(), limit)};
}

// In memory, where it stays for as long as the capture.
size_t SizeOf(const Filter& filter) {
  size_t bytes = sizeof(int32_t) * (filter.pids.size() + filter.tids.size() + filter.cpus.size());
  for (const auto* list : {&filter.comms, &filter.cgroups, &filter.units, &filter.containers,
                           &filter.pods, &filter.events, &filter.users, &filter.functions}) {
    for (const std::string& text : *list) bytes += sizeof(std::string) + text.size();
  }
  return bytes;
}

}  // namespace

std::string_view NameOf(CaptureCause cause) {
  constexpr std::string_view kNames[] = {"manual", "trigger", "alert"};
  return kNames[static_cast<size_t>(cause)];
}

std::string_view NameOf(CaptureState state) {
  constexpr std::string_view kNames[] = {"pending", "complete", "failed"};
  return kNames[static_cast<size_t>(state)];
}

std::string_view NameOf(CommandState state) {
  constexpr std::string_view kNames[] = {"none", "pending", "succeeded", "failed"};
  return kNames[static_cast<size_t>(state)];
}

Status CheckDetails(const CaptureDetails& details) {
  if (details.labels.size() > kMaxCaptureLabels) {
    return Error{Code::kInvalidArgument, fmt::format("a capture takes at most {} labels, not {}",
                                                     kMaxCaptureLabels, details.labels.size())};
  }
  for (const auto& [name, value] : details.labels) {
    if (name.empty()) return Error{Code::kInvalidArgument, "a label needs a name: NAME=VALUE"};
    PROFD_TRY(CheckLength("a label's name", name, kMaxLabelNameBytes));
    PROFD_TRY(CheckLength("a label's value", value, kMaxLabelValueBytes));
  }
  if (const size_t bytes = SizeOf(details.filter); bytes > kMaxCaptureFilterBytes) {
    return Error{Code::kInvalidArgument,
                 fmt::format("a capture's filter may take {} bytes, not {}; give fewer values",
                             kMaxCaptureFilterBytes, bytes)};
  }
  PROFD_TRY(CheckLength("the note", details.note, kMaxNoteBytes));
  PROFD_TRY(CheckLength("the reason", details.reason, kMaxNoteBytes));
  PROFD_TRY(CheckLength("the trigger's or alert's name", details.trigger, kMaxKeyBytes));
  return CheckLength("the idempotency key", details.idempotency_key, kMaxKeyBytes);
}

std::string NewCaptureId(Nanos wall_time) {
  return fmt::format("{:%Y%m%d-%H%M%S}-{:06x}", fmt::gmtime(wall_time / kSecond),
                     std::random_device()() & 0xffffff);
}

bool IsCaptureId(std::string_view text) {
  return std::ranges::equal(
      text, std::string_view("xxxxxxxx-xxxxxx-xxxxxx"), [](char c, char shape) {
        return shape == '-' ? c == '-' : (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f');
      });
}

}  // namespace profd
