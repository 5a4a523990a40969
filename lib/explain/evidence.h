// What every thread did around some symptoms, with names.
#pragma once

#include <map>
#include <set>

#include "lib/explain/observer.h"
#include "lib/explain/own_code.h"
#include "lib/query/accumulator.h"

namespace profd::explain {

// A process while it ran one program.
struct Life {
  const ProgramName* program = nullptr;  // One object for each name, so pointers compare.
  int32_t pid = 0;
  int32_t parent_pid = 0;
  Nanos born = 0;
  Nanos ended = kNever;
  bool kernel = false;
  std::vector<std::string> cgroups;  // Those that it was seen in.
  bool selected = false;             // One of its threads passes the filter's lists about threads.
  Container container;               // The latest that it was seen in.
};

struct Actor {
  const Life* life = nullptr;
  int32_t tid = 0;
  std::string name;
  bool selected = false;
};

struct Activity : Deed {
  const Actor* actor = nullptr;
  const Actor* holder = nullptr;
  const Life* starter = nullptr;  // The actor's own, unless that is newborn.
  uint32_t stack = 0;             // A node of Evidence::names, or 0 for a bystander's.
  bool holder_is_process = false;
  float threads = 1;  // That it stands for, where several were joined or thinned out.

  const ProgramName* program() const { return actor->life->program; }
  bool running() const { return reason == WaitReason::kRunning; }
};

struct Execs {
  Nanos time = 0;
  const Life* starter = nullptr;
  std::string program;
  uint32_t count = 0;
  bool selected = false;
};

struct Resize {
  Nanos time = 0;
  const Life* life = nullptr;
  uint64_t to = 0;
};

struct CgroupReading {
  Span span;
  const std::string& cgroup;
  const Container& container;
  CgroupSigns signs;
};

// By the wall clock of that time.
Span InWallTime(const Window& window, Span span);

// Of one boot. Its arguments must outlive it. It has the stacks of the suspects, of holders and of
// processes that ended. Of the others, the bystanders, it has little more than their CPU time. A
// suspect without a name stands for all.
class Evidence {
 public:
  Evidence(const Window& window, const Filter& universe, const Filter& selection,
           Symbolizer& symbolizer, std::set<ProgramName> suspects)
      : window_(window),
        universe_(universe),
        selection_(selection),
        symbolizer_(symbolizer),
        suspects_(std::move(suspects)) {}

  // Call it once, before any other use.
  Status Load(std::vector<Span> spans);
  const Window& window() const { return window_; }

  const std::vector<Span>& unread() const { return unread_; }  // For damage.

  // Calls visit(activity, its mean number of threads over the span) for those that overlap it.
  template <typename Visit>
  void ForEach(Span span, Visit&& visit) const {
    const double recorded = RecordedSeconds(span);
    for (const Stretch& stretch : stretches_) {
      if (!stretch.span.Overlaps(span)) continue;
      for (const Activity& activity : stretch.activities) {
        const Span part = activity.span.Within(span);
        if (part.length() > 0) visit(activity, activity.threads * part.seconds() / recorded);
      }
    }
  }
  double RecordedSeconds(Span span) const;

  const Profile& names() const { return accumulator_.profile(); }
  Ownership OwnershipOf(uint32_t function) const { return ownerships_[function]; }
  // Whether it passes the filter that was asked with.
  bool Selects(const Activity& activity) const;
  const Filter& selection() const { return selection_; }
  // Null if it was not seen.
  const ProgramName* Find(const ProgramName& program) const;

  const auto& lives() const { return lives_; }
  const std::vector<Execs>& execs() const { return execs_; }
  const std::vector<Resize>& resizes() const { return resizes_; }
  const std::vector<CgroupReading>& cgroups() const { return cgroups_; }

 private:
  class Reader;
  struct Stretch {
    Span span;
    std::vector<Activity> activities;
  };

  Status Read(Span span);

  const Window& window_;
  const Filter& universe_;
  const Filter& selection_;
  Symbolizer& symbolizer_;
  std::set<ProgramName> suspects_;
  Accumulator accumulator_;
  std::vector<Ownership> ownerships_;  // These two are by function.
  std::vector<bool> wanted_functions_;
  std::set<ProgramName> programs_;
  std::map<std::tuple<int32_t, Nanos, const ProgramName*>, Life> lives_;
  std::map<std::tuple<const Life*, int32_t, std::string>, Actor> actors_;
  std::vector<Stretch> stretches_;
  size_t activities_ = 0;
  std::vector<Execs> execs_;
  std::vector<Resize> resizes_;
  std::map<std::string, Container> containers_;  // By the cgroups of the readings.
  std::vector<CgroupReading> cgroups_;
  std::vector<Span> unread_;
};

}  // namespace profd::explain
