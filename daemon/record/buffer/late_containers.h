#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lib/recording/segment_writer.h"

namespace profd {

struct ContainerAnswer {
  const Container* names = nullptr;  // Valid until the next question.
  bool imminent = false;             // They are being read for the first time.
};

// Takes a container's own cgroup.
using AskForContainer = std::function<ContainerAnswer(const std::string&)>;

// The entries of a segment's cgroups whose containers have no names yet.
class LateContainers {
 public:
  // For a new entry.
  void Watch(uint32_t index, std::string_view path);

  // Adds the names that have become known.
  void Complete(SegmentWriter& writer, const AskForContainer& ask);

  // Whether names are worth holding the segment open for.
  bool imminent() const { return imminent_; }
  size_t bytes() const { return bytes_; }

 private:
  struct Watched {
    uint32_t index = 0;
    std::string cgroup;
  };

  std::vector<Watched> watched_;
  bool imminent_ = false;
  size_t bytes_ = 0;
};

}  // namespace profd
