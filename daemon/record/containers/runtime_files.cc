#include "daemon/record/containers/runtime_files.h"

#include <algorithm>
#include <map>

#include "daemon/record/containers/json_strings.h"
#include "lib/base/text.h"

namespace profd {
namespace {

constexpr size_t kLongestName = 253;  // Kubernetes' own limit.
// What CRI-O and cri-dockerd call the container that only holds a pod's namespaces.
constexpr char kPauseContainer[] = "POD";

bool IsMadeOf(std::string_view text, std::string_view punctuation, size_t longest) {
  const auto is_alphanumeric = [](char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  };
  return !text.empty() && text.size() <= longest && is_alphanumeric(text.front()) &&
         std::ranges::all_of(text, [&](char c) {
           return is_alphanumeric(c) || punctuation.find(c) != std::string_view::npos;
         });
}

// No runtime allows any other name, and none of these can pass for an option, a pattern or a list.
bool IsName(std::string_view text) { return IsMadeOf(text, "_.-", kLongestName); }

std::string CheckedImage(std::string_view text) {
  return std::string(IsMadeOf(text, "_.-/:@[]", kLongestContainerName) ? text : "");
}

Container Checked(std::string_view name, std::string_view image,
                  std::string_view pod_namespace = "", std::string_view pod = "") {
  if (!IsName(name)) return {};
  Container container{.name = std::string(name), .image = CheckedImage(image)};
  if (IsName(pod_namespace) && IsName(pod)) {
    container.pod_namespace = pod_namespace;
    container.pod_name = pod;
  }
  return container;
}

// CRI-O and cri-dockerd call a container "k8s_CONTAINER_POD_NAMESPACE_UID_ATTEMPT". Unlike their
// labels and annotations, that cannot be set by a pod or an image.
Container FromRuntimeName(std::string_view name, std::string_view image) {
  const std::vector<std::string_view> parts = Split(name, '_');
  const bool in_pod = parts.size() == 6 && parts[0] == "k8s" && ParseInteger<uint32_t>(parts[5]);
  return in_pod ? Checked(parts[1], image, parts[3], parts[2]) : Checked(name, image);
}

}  // namespace

Container NamesInContainerdSpec(std::string_view json) {
  constexpr std::string_view kCri = "io.kubernetes.cri.";
  std::map<std::string, std::string, std::less<>> of_cri = {{"container-name", ""},
                                                            {"container-type", ""},
                                                            {"image-name", ""},
                                                            {"sandbox-name", ""},
                                                            {"sandbox-namespace", ""}};
  std::string of_nerdctl;
  const bool valid = VisitJsonStrings(json, [&](JsonPlace at, const std::string& text) {
    if (at.size() != 2 || at[0] != "annotations") return;
    if (at[1] == "nerdctl/name") of_nerdctl = text;
    if (!at[1].starts_with(kCri)) return;
    const auto wanted = of_cri.find(std::string_view(at[1]).substr(kCri.size()));
    if (wanted != of_cri.end()) wanted->second = text;
  });
  if (!valid) return {};
  if (of_cri["container-type"] == "sandbox") of_cri["container-name"] = kPauseContainer;
  if (of_cri["container-name"].empty()) return Checked(of_nerdctl, "");
  return Checked(of_cri["container-name"], of_cri["image-name"], of_cri["sandbox-namespace"],
                 of_cri["sandbox-name"]);
}

Container NamesInDockerConfig(std::string_view json, std::string_view id) {
  bool is_its = false;
  std::string name;
  std::string image;
  const bool valid = VisitJsonStrings(json, [&](JsonPlace at, const std::string& text) {
    if (at.size() == 1 && at[0] == "ID") is_its = text == id;
    if (at.size() == 1 && at[0] == "Name") name = text.substr(text.starts_with('/') ? 1 : 0);
    if (at.size() == 2 && at[0] == "Config" && at[1] == "Image") image = text;
  });
  return valid && is_its ? FromRuntimeName(name, image) : Container();
}

Container NamesInStorageList(std::string_view json, std::string_view id) {
  std::string its_index;
  VisitJsonStrings(json, [&](JsonPlace at, const std::string& text) {
    if (at.size() == 2 && at[1] == "id" && text == id) its_index = at[0];
  });
  if (its_index.empty()) return {};
  std::string name;
  std::string metadata;
  const bool valid = VisitJsonStrings(json, [&](JsonPlace at, const std::string& text) {
    if (at.size() < 2 || at[0] != its_index) return;
    if (at.size() == 3 && at[1] == "names" && at[2] == "0") name = text;
    if (at.size() == 2 && at[1] == "metadata") metadata = text;
  });
  return valid ? FromRuntimeName(name, JsonStringAt(metadata, {"image-name"})) : Container();
}

std::string ImageInCrioSpec(std::string_view json) {
  return CheckedImage(JsonStringAt(json, {"annotations", "io.kubernetes.cri-o.ImageName"}));
}

// "POD_NAMESPACE_CONTAINER-ID.log", which the kubelet cuts to 255 bytes at the cost of the ID.
Container NamesInLogLink(std::string_view file_name, std::string_view id) {
  constexpr std::string_view kSuffix = ".log";
  const size_t dash = file_name.rfind('-');
  if (dash == std::string_view::npos || !file_name.ends_with(kSuffix)) return {};
  file_name.remove_suffix(kSuffix.size());
  const std::string_view start_of_id = file_name.substr(dash + 1);
  if (start_of_id.size() < kShortContainerId || !id.starts_with(start_of_id)) return {};
  const std::vector<std::string_view> parts = Split(file_name.substr(0, dash), '_');
  return parts.size() == 3 ? Checked(parts[2], "", parts[1], parts[0]) : Container();
}

// Any user writes such a file, and a parser of all TOML can be made to overflow its stack.
std::string StorageSetting(std::string_view text, std::string_view key) {
  for (const std::string_view line : Split(text, '\n')) {
    const size_t equals = line.find('=');
    if (equals == std::string_view::npos || Trim(line.substr(0, equals)) != key) continue;
    const std::string_view value = Trim(line.substr(equals + 1));
    if (!StartsWithAny(value, {"\"", "'"})) continue;
    const size_t end = value.find(value.front(), 1);
    if (end != std::string_view::npos) return std::string(value.substr(1, end - 1));
  }
  return "";
}

std::string DataRootOption(std::string_view command_line) {
  constexpr std::string_view kJoined = "--data-root=";
  std::string_view previous;
  for (const std::string_view word : Split(command_line, '\0')) {
    if (word.starts_with(kJoined)) return std::string(word.substr(kJoined.size()));
    if (previous == "--data-root") return std::string(word);
    previous = word;
  }
  return "";
}

}  // namespace profd
