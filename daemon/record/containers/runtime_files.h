// What the files of container runtimes say of a container. They also hold its environment, and so
// its secrets: nothing but names leaves these functions. A result has no ID, and is empty unless
// the file names the container.
#pragma once

#include <string>
#include <string_view>

#include "lib/recording/container.h"

namespace profd {

// The config.json of a containerd task, with the annotations of the CRI plugin or of nerdctl.
Container NamesInContainerdSpec(std::string_view json);

// Docker's config.v2.json.
Container NamesInDockerConfig(std::string_view json, std::string_view id);

// The containers.json of Podman and CRI-O.
Container NamesInStorageList(std::string_view json, std::string_view id);

// In that list CRI-O may have only the image's ID. Its config.json has the name.
std::string ImageInCrioSpec(std::string_view json);

// The name of one of the kubelet's links in /var/log/containers.
Container NamesInLogLink(std::string_view file_name, std::string_view id);

// The value of a line `key = "value"` in storage.conf; empty if there is none.
std::string StorageSetting(std::string_view text, std::string_view key);

// The value of --data-root in dockerd's /proc/PID/cmdline; empty if there is none.
std::string DataRootOption(std::string_view command_line);

}  // namespace profd
