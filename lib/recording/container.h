// Containers: the IDs that runtimes put in cgroup paths, and the names that go with them.
#pragma once

#include <string>
#include <string_view>

#include "lib/base/bytes.h"

namespace profd {

inline constexpr size_t kWholeContainerId = 64;
inline constexpr size_t kShortContainerId = 12;
inline constexpr size_t kLongestContainerName = 512;

// Each field is right, or empty. All are Printable.
struct Container {
  std::string id;
  std::string name;  // That of a rootless container is "USER/NAME".
  std::string image;
  std::string pod_namespace;
  std::string pod_name;

  bool named() const { return !name.empty(); }
  // Its name, or else its short ID. Empty if it is no container.
  std::string_view Label() const;
  // "NAMESPACE/NAME", or empty.
  std::string Pod() const;
  // "container web of pod shop/web-0". Empty if it is no container.
  std::string Describe() const;

  auto operator<=>(const Container&) const = default;
};

// The fields that are the same in both.
Container CommonPart(Container one, const Container& other);

// The container's ID in one part of a cgroup's path; empty if it has none.
std::string_view ContainerIdIn(std::string_view part);

// The start of the path that is a container's own cgroup; empty if there is none. Of nested
// containers it is the outermost, since that one decides what all below it is called.
std::string_view ContainerCgroupOf(std::string_view path);

// The ID of that container.
std::string_view ContainerOf(std::string_view path);

// The stored form, which leaves the ID to the cgroup's path.
void PutContainerNames(std::string& out, const Container& container);
Container TakeContainerNames(ByteReader& in);

}  // namespace profd
