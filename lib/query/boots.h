#pragma once

#include "lib/query/profile_builder.h"
#include "lib/query/recording.h"
#include "lib/symbols/symbolizer.h"

namespace profd {

// The facts of a window that spans reboots, on the clock of its latest boot.
class BootJoiner {
 public:
  // Oldest first.
  void Add(const Window& window, WindowFacts facts);

  const Window& window() const { return window_; }  // Without segments.
  const WindowFacts& facts() const { return facts_; }

 private:
  Window window_;
  WindowFacts facts_;
  bool empty_ = true;
};

// Gives each boot's recording a symbolizer. The recordings must outlive it.
struct NamedBoots {
  explicit NamedBoots(std::span<const Recording> boots);

  std::vector<std::unique_ptr<Symbolizer>> symbolizers;
  std::vector<NamedWindow> parts;
};

struct JoinedProfile {
  Profile profile;
  WindowFacts facts;  // These two are as a BootJoiner's.
  Window window;
};

// Each part is of one boot, oldest first. The latest chooses the event.
Result<JoinedProfile> BuildProfileOfBoots(const ProfileSpec& spec,
                                          std::span<const NamedWindow> parts);

}  // namespace profd
