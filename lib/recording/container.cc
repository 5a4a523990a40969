#include "lib/recording/container.h"

#include <utility>

#include "lib/base/text.h"

namespace profd {
namespace {

constexpr size_t kShortestContainerId = 32;

constexpr std::string Container::* kStoredNames[] = {
    &Container::name, &Container::image, &Container::pod_namespace, &Container::pod_name};

}  // namespace

std::string_view Container::Label() const {
  return named() ? name : std::string_view(id).substr(0, kShortContainerId);
}

std::string Container::Pod() const {
  return pod_name.empty() ? "" : pod_namespace + "/" + pod_name;
}

std::string Container::Describe() const {
  if (id.empty() && !named()) return "";
  return "container " + std::string(Label()) + (pod_name.empty() ? "" : " of pod " + Pod());
}

Container CommonPart(Container one, const Container& other) {
  if (one.id != other.id) one.id.clear();
  for (const auto field : kStoredNames) {
    if (one.*field != other.*field) (one.*field).clear();
  }
  return one;
}

// The ID in "ID", "docker-ID.scope", "cri-containerd-ID.scope", "crio-ID", "libpod-ID.scope" or
// "kubepods-podUID.slice:cri-containerd:ID". A container's monitor is not the container.
std::string_view ContainerIdIn(std::string_view part) {
  if (Contains(part, "-conmon-")) return {};
  if (part.ends_with(".scope")) part.remove_suffix(std::string_view(".scope").size());
  part.remove_prefix(part.find_last_of("-:") + 1);
  const bool hex = part.find_first_not_of("0123456789abcdef") == std::string_view::npos;
  return hex && part.size() >= kShortestContainerId ? part : std::string_view();
}

std::string_view ContainerCgroupOf(std::string_view path) {
  std::string_view found;
  std::string_view parent;
  for (const std::string_view part : Split(path, '/')) {
    const std::string_view id = ContainerIdIn(part);
    // Without systemd, Podman puts the containers of a pod under the pod's bare ID.
    const bool is_pod = std::exchange(parent, part) == "libpod_parent" && id == part;
    if (id.empty() || is_pod) continue;
    found = path.substr(0, part.data() + part.size() - path.data());
    // A shorter ID may be that of a group of containers, such as a task of Amazon's ECS.
    if (id.size() >= kWholeContainerId) break;
  }
  return found;
}

std::string_view ContainerOf(std::string_view path) {
  return ContainerIdIn(BaseName(ContainerCgroupOf(path)));
}

void PutContainerNames(std::string& out, const Container& container) {
  for (const auto field : kStoredNames) PutString(out, container.*field);
}

Container TakeContainerNames(ByteReader& in) {
  Container container;
  for (const auto field : kStoredNames) {
    container.*field = Printable(in.String().substr(0, kLongestContainerName));
  }
  return container;
}

}  // namespace profd
