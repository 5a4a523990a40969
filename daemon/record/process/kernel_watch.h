#pragma once

#include <deque>
#include <functional>

#include "daemon/record/process/kernel_maps.h"
#include "daemon/record/rings/record.h"

namespace profd {

// Keeps the kernel's maps true to the time of the record being read. Generated code has records of
// its own; modules have none, so /proc/modules is listed whenever one may have come or gone.
class KernelWatch {
 public:
  KernelWatch(SystemRoots roots, const std::string& build_id,
              std::function<void()> on_module_loaded);

  const KernelMaps& maps() const { return maps_; }

  void Apply(Nanos time, const KsymbolRecord& record);
  void Merge(Nanos began, KernelLayout listed);

  // Call before reading records. Lists the modules if the last listing is as old as `max_age`, and
  // every 2 s for some minutes after a change, since a module that fails to initialize goes without
  // an announcement.
  void Refresh(Nanos now, Nanos max_age);

  // A sample lay in no known code. A module is announced only after it has initialized itself,
  // so this looks for one. Returns whether the maps have changed.
  bool LookForModule(Nanos sample_time);

  // Every record up to this time has been read.
  void Reached(Nanos time);

 private:
  bool List(Nanos now);

  SystemRoots roots_;
  std::function<void()> on_module_loaded_;
  KernelMaps maps_;
  std::vector<KernelModule> settled_;  // In force at the time reached.
  std::vector<KernelModule> latest_;
  std::deque<std::pair<Nanos, uint64_t>>
      removed_;  // The latest generated code to go: when and where.
  Nanos listed_ = 0;
  Nanos watchful_until_ = 0;
  Nanos settles_at_ = kNever;
  Nanos look_again_after_ = 0;
  Nanos pause_ = 0;
};

}  // namespace profd
