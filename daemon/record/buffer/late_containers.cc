#include "daemon/record/buffer/late_containers.h"

namespace profd {

void LateContainers::Watch(uint32_t index, std::string_view path) {
  const std::string_view cgroup = ContainerCgroupOf(path);
  if (cgroup.empty()) return;
  watched_.push_back({index, std::string(cgroup)});
  bytes_ += sizeof(Watched) + cgroup.size();
}

void LateContainers::Complete(SegmentWriter& writer, const AskForContainer& ask) {
  imminent_ = false;
  std::erase_if(watched_, [&](const Watched& watched) {
    const auto [names, imminent] = ask(watched.cgroup);
    imminent_ |= imminent;
    if (names == nullptr) return false;
    writer.dictionary().NameContainer(watched.index, *names);
    bytes_ -= sizeof(Watched) + watched.cgroup.size();
    return true;
  });
}

}  // namespace profd
