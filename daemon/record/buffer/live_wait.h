// A wait, from the pass that first saw it until the one that no longer does.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "daemon/record/process/process.h"
#include "lib/recording/wait.h"

namespace profd {

// Frames that outlive their address space, since each new segment needs them again.
class HeldStack {
 public:
  explicit HeldStack(std::span<const LiveFrame> frames);
  HeldStack(const HeldStack&) = delete;

  std::span<const LiveFrame> frames() const { return frames_; }
  bool Equals(std::span<const LiveFrame> frames) const;

 private:
  std::vector<Mapping> mappings_;
  std::vector<LiveFrame> frames_;
};

struct LiveWait {
  int32_t tid = 0;
  WaitKind kind;
  Nanos begin = 0;
  Nanos end = kNever;
  Nanos since = 0;  // Before `begin` if this tells more of a wait that was known.
  std::shared_ptr<const Thread> holder;

  // These are set together, once the stack has been unwound.
  std::shared_ptr<const Thread> thread;
  std::shared_ptr<const Cgroup> cgroup;
  std::shared_ptr<const HeldStack> stack;
  bool may_improve = false;  // Something was not at hand, so it is worth another look.
};

}  // namespace profd
