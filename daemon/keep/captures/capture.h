// A window that is kept apart from the history, and what is known about it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/config/config.h"
#include "daemon/keep/history/disk.h"
#include "lib/recording/filter.h"
#include "lib/recording/hole.h"
#include "lib/recording/timeline.h"

namespace profd {

// The numbers of these three are stored on disk.
enum class CaptureCause : uint8_t { kManual, kTrigger, kAlert };
enum class CaptureState : uint8_t { kPending, kComplete, kFailed };
enum class CommandState : uint8_t { kNone, kPending, kSucceeded, kFailed };

std::string_view NameOf(CaptureCause cause);  // "manual", "trigger", "alert"
std::string_view NameOf(CaptureState state);  // "pending", "complete", "failed"
std::string_view NameOf(CommandState state);  // "none", "pending", "succeeded", "failed"

inline constexpr size_t kMaxNoteBytes = 4096;  // Also for the reason.
inline constexpr size_t kMaxKeyBytes = 256;    // Also for the trigger's name.

// What whoever asks for a capture says about it.
struct CaptureDetails {
  Filter filter;  // Applied whenever it is exported.
  Labels labels;  // The host's labels are added, where these have none of that name.
  std::string note;
  CaptureCause cause = CaptureCause::kManual;
  std::string trigger;          // The trigger's or the alert's name.
  std::string reason;           // "CPU use was 97% for 5s".
  std::string creator;          // Who asked, as in the audit log.
  std::string idempotency_key;  // Optional.
};

// Refuses what passes the limits above.
Status CheckDetails(const CaptureDetails& details);

// What came of captures.command.
struct CommandOutcome {
  CommandState state = CommandState::kNone;
  uint32_t attempts = 0;
  std::string message;  // Why the last attempt failed, with the end of its output.
};

struct Capture {
  std::string id;  // "20260301-143210-9f3a1c": when it was asked for, in UTC, and a random part.
  CaptureDetails details;
  CaptureState state = CaptureState::kPending;
  std::string error;  // Why it failed, is overdue or was cut short.
  std::string created_boot_id;
  Now created;

  // The window, as in Window.
  std::string boot_id;
  Nanos begin = 0;
  Nanos end = 0;
  Nanos wall_offset = 0;

  // These are known once it is complete.
  std::string hostname;
  Nanos held_begin = 0;
  Nanos held_end = 0;
  std::vector<Hole> holes;  // At most the 256 longest; an export declares all.
  uint64_t samples = 0;     // That pass the filter.
  std::string finding;      // As in the API. Empty for a person's.

  uint64_t bytes = 0;  // Of all its files, shared or not.
  CommandOutcome command;
  // The files of its symbols folder, which other captures may link to. Measured, and not stored.
  std::shared_ptr<const std::vector<StoredFile>> symbol_files =
      std::make_shared<const std::vector<StoredFile>>();

  Nanos wall_begin() const { return begin + wall_offset; }
  Nanos wall_end() const { return end + wall_offset; }
  bool manual() const { return details.cause == CaptureCause::kManual; }
  // The trigger's or the alert's name, or "manual".
  std::string trigger_name() const { return manual() ? "manual" : details.trigger; }
};

std::string NewCaptureId(Nanos wall_time);
bool IsCaptureId(std::string_view text);

}  // namespace profd
