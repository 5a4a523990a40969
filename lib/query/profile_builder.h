// Adds up a window's samples, with their names.
#pragma once

#include <boost/unordered/unordered_flat_set.hpp>
#include <cstdint>
#include <map>
#include <string>

#include "lib/query/accumulator.h"
#include "lib/query/exec_tally.h"
#include "lib/query/jit_tally.h"
#include "lib/recording/window.h"

namespace profd {

class Symbolizer;

inline constexpr std::string_view kUnderstatedWaits =
    "time without waits counts as if no thread waited";

// What tells tasks apart. Less makes a smaller profile.
enum class TaskDetail : uint8_t {
  kThread,      // Everything about a thread and its process.
  kThreadName,  // Only the thread's name.
  kProcess,     // The process's ID, name, script and user, and the cgroup and container.
  kProgram,     // Only the process's name, script and user.
  kParent,      // The parent's ID, name and script, and the process's name as `child`.
  kCgroup,      // Only the cgroup.
  kContainer,   // The container, and the process's name, script and user.
};

struct ProfileSpec {
  TaskDetail tasks = TaskDetail::kThread;
  bool addresses = false;   // With lines, as far as they can be had.
  bool lines = false;       // With inlined functions, to which some of them belong.
  bool own_lines = false;   // Those that the symbolizer has loaded. Inlined code has its call's.
  bool holders = false;     // Tells waits apart by their holders.
  bool skip_idle = false;   // Only counts idle waits.
  bool all_events = false;  // All that pass the filter, and not only the first.
  size_t most_slices = 1;   // For each window; no more than 30,000.
  bool round_slices = false;
  bool rows_by_slice = false;
  bool long_rows = false;  // One row has all the slices that a wait fills, and tasks tell `idle`.
  std::map<std::string, std::string> labels;
  ProfileSize limit = kProfileLimit;
};

// A hybrid CPU's "cpu_core/cycles/" and "cpu_atom/cycles/" are one event in a profile.
std::string PlainEventName(const EventInfo& event);

class ProfileBuilder {
 public:
  explicit ProfileBuilder(ProfileSpec spec);

  // Checks the filter and picks the events. Without this call, the first window decides.
  Status ChooseEvents(const WindowFacts& facts, const Filter& filter);

  // Appends the slices of what is held of the window, and adds its samples. It reads each segment
  // once.
  Result<WindowFacts> Add(const Window& window, const Filter& filter, Symbolizer& symbolizer);

  // Makes all windows share the slices of this span of wall time. Call it before the first Add.
  void ShareSlices(Nanos wall_begin, Nanos wall_end) { shared_span_ = {wall_begin, wall_end}; }

  size_t slice_count() { return accumulator_.profile().slices.size(); }

  Profile Finish();

 private:
  ProfileSpec spec_;
  std::optional<std::pair<Nanos, Nanos>> shared_span_;
  Accumulator accumulator_;
  JitTally jit_;
  ExecTally execs_;
  boost::unordered_flat_set<int32_t> idle_threads_;
};

struct WindowProfile {
  Profile profile;
  WindowFacts facts;
};

Result<WindowProfile> BuildProfile(const ProfileSpec& spec, const Window& window,
                                   const Filter& filter, Symbolizer& symbolizer);

// What its reader should know: its remarks, that it was resampled, or that the filter named more
// events.
std::vector<std::string> ProfileWarnings(const Profile& profile, const ProfileSpec& spec,
                                         const Filter& filter);

}  // namespace profd
