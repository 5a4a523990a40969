// The files of container runtimes, and the cgroup paths that lead to them.
#include "daemon/record/containers/runtime_files.h"
#include "fuzz/fuzz.h"

namespace profd::fuzz {
namespace {

const std::string kId(64, 'a');

bool IsPlainWord(std::string_view text) {
  return text.size() <= kLongestContainerName && IsPrintable(text) && !text.starts_with('-') &&
         text.find_first_of(" ,*'\"\\") == std::string_view::npos;
}

// Whether it has a name.
bool Check(const Container& found) {
  Expect(found.named() || found == Container());
  Expect(found.pod_name.empty() == found.pod_namespace.empty() && IsPlainWord(found.image));
  for (const std::string& name : {found.name, found.pod_name, found.pod_namespace}) {
    Expect(IsPlainWord(name) && name.find('/') == std::string::npos);
  }
  std::string stored;
  PutContainerNames(stored, found);
  ByteReader in(stored);
  Expect(TakeContainerNames(in) == found);
  return found.named();
}

bool RunContainers(std::string_view input) {
  int understood = 0;
  for (const Container& found : {NamesInContainerdSpec(input), NamesInDockerConfig(input, kId),
                                 NamesInStorageList(input, kId), NamesInLogLink(input, kId)}) {
    understood += Check(found) ? 1 : 0;
  }
  const std::string image = ImageInCrioSpec(input);
  Expect(IsPlainWord(image));
  // Nothing that a container makes below itself changes which container that is.
  const std::string_view cgroup = ContainerCgroupOf(input);
  Expect(input.starts_with(cgroup) && ContainerCgroupOf(cgroup) == cgroup);
  Expect(ContainerOf(input).size() < kWholeContainerId ||
         ContainerCgroupOf(std::string(input) + "/" + kId) == cgroup);
  return understood > 0 || !image.empty() || !cgroup.empty() ||
         !StorageSetting(input, "graphroot").empty() || !DataRootOption(input).empty();
}

std::vector<std::string> ContainersSeeds() {
  using namespace std::string_literals;
  return {
      R"({"process":{"env":["A=b"],"x":[1,-2,3.5,null,true]},"annotations":{"nerdctl/name":"n",
          "io.kubernetes.cri.container-type":"container","io.kubernetes.cri.container-name":"app",
          "io.kubernetes.cri.image-name":"r.example/a:1","io.kubernetes.cri.sandbox-name":"web-0",
          "io.kubernetes.cri.sandbox-namespace":"shop"}})",
      R"({"ID":")" + kId +
          R"(","Name":"/k8s_app_web-0_shop_5b5e_0","Config":{"Image":"a\u002f1"}})",
      R"([{"id":"b"},{"id":")" + kId + R"(","names":["web"],"metadata":"{\"image-name\":\"a\"}"}])",
      R"({"annotations":{"io.kubernetes.cri-o.ImageName":"r.example/a@sha256:12"}})",
      "web-0_shop_app-" + kId + ".log",
      "/libpod_parent/" + kId + "/libpod-" + kId + ".scope/container",
      "[storage]\ngraphroot = \"/data\"\n",
      "dockerd\0--data-root\0/data\0"s};
}

}  // namespace

Target ContainersTarget() { return {"containers", RunContainers, ContainersSeeds}; }

}  // namespace profd::fuzz
