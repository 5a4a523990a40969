// From a cgroup's path to the names in a runtime's files.
#include <gtest/gtest.h>

#include "daemon/record/containers/runtime_files.h"
#include "node.h"

namespace profd::test {
namespace {

using namespace std::string_literals;
namespace fs = std::filesystem;

TEST(ContainerCgroup, IsTheOutermostThatARuntimeMade) {
  const std::string task(32, 'a');
  const std::pair<std::string, std::string> cases[] = {
      {"/machine.slice/libpod-" + kId + ".scope", "/container"},
      {"/docker/" + kId, "/docker/" + kOtherId},
      {"/libpod_parent/" + kOtherId + "/libpod-" + kId, ""},
      {"/ecs/" + task + "/" + kId, ""},
      {"/system.slice/web.service/libpod-payload-" + kId, "/init.scope"},
      {"", "/kubepods/pod" + task + "/crio-conmon-" + kId + ".scope"}};
  for (const auto& [own, below] : cases) EXPECT_EQ(ContainerCgroupOf(own + below), own);
}

class LookUp : public testing::Test, protected Node {
 protected:
  void AddToContainerd(const std::string& state, const std::string& annotations) {
    dir.Write(fmt::format("{}/io.containerd.runtime.v2.task/k8s.io/{}/config.json", state, kId),
              fmt::format(R"({{"process":{{"env":["A={}"]}},"annotations":{{{}}}}})", kSecret,
                          annotations));
  }

  // A user who has a home, and a cgroup of their own that is named for the container.
  std::string UsersCgroup() {
    dir.Write("etc/passwd", "alice:x:1000:1000::/srv/alice:\n");
    return Cgroup(
        "/user.slice/user-1000.slice/user@1000.service/user.slice/libpod-" + kId + ".scope", 1000);
  }

  const std::string in_pod_ = R"("io.kubernetes.cri.sandbox-name":"web-0",)"
                              R"("io.kubernetes.cri.sandbox-namespace":"shop",)";
  const std::string cgroup_ = Cgroup("/system.slice/docker-" + kId + ".scope");
  const std::string users_list_ =
      "srv/alice/.local/share/containers/storage/overlay-containers/containers.json";
};

TEST_F(LookUp, FindsAPodsContainerInEachContainerd) {
  for (const char* state : {"run/containerd", "run/k3s/containerd", "run/k0s/containerd",
                            "var/snap/microk8s/common/run/containerd"}) {
    AddToContainerd(state, in_pod_ +
                               R"("io.kubernetes.cri.container-name":"app",)"
                               R"("io.kubernetes.cri.image-name":"r.example:5000/app@sha256:ab")");
    EXPECT_EQ(Names(cgroup_), "app r.example:5000/app@sha256:ab shop/web-0") << state;
    fs::remove_all(dir / state);
  }
}

TEST_F(LookUp, CallsAPauseContainerPod) {
  AddToContainerd("run/containerd", in_pod_ + R"("io.kubernetes.cri.container-type":"sandbox")");
  EXPECT_EQ(Names(cgroup_), "POD  shop/web-0");
}

TEST_F(LookUp, FindsAContainerOfNerdctl) {
  AddToContainerd("run/containerd", R"("nerdctl/name":"web")");
  EXPECT_EQ(Names(cgroup_), "web  ");
}

TEST_F(LookUp, GoesOnFromContainerdToDocker) {
  AddToContainerd("run/containerd", "");
  AddToDocker("web");
  EXPECT_EQ(LookUpContainer(roots(), cgroup_), (Container{kId, "web", "nginx:1.27"}));
}

TEST_F(LookUp, FindsAPodsContainerInDocker) {
  AddToDocker("k8s_app_web-0_shop_5b5e07db-f1b9_3");
  EXPECT_EQ(Names(cgroup_), "app nginx:1.27 shop/web-0");
}

TEST_F(LookUp, FollowsDockersDataRootFromItsSettings) {
  AddToDocker("web", "data/docker");
  EXPECT_EQ(Names(cgroup_), "");
  dir.Write("etc/docker/daemon.json",
            "\xef\xbb\xbf{\r\n \"data-root\": \"/data/docker/\"\r\n}\r\n");
  EXPECT_EQ(Names(cgroup_), "web nginx:1.27 ");
}

TEST_F(LookUp, FollowsDockersDataRootFromItsCommandLine) {
  AddToDocker("web", "data/docker");
  dir.Write("run/docker.pid", "42");
  dir.Write("proc/42/status", "Uid:\t0\t0\t0\t0\n");
  for (const std::string& option : {"--data-root=/data/docker"s, "--data-root\0/data/docker"s}) {
    dir.Write("proc/42/cmdline", "dockerd\0"s + option + '\0');
    EXPECT_EQ(Names(cgroup_), "web nginx:1.27 ");
  }
}

TEST_F(LookUp, FollowsALinkWithinTheHostsRoot) {
  AddToDocker("web", "data/docker");
  fs::create_directories(dir / "var/lib");
  fs::create_symlink("/data/docker", dir / "var/lib/docker");
  EXPECT_EQ(Names(cgroup_), "web nginx:1.27 ");
}

TEST_F(LookUp, FindsAContainerInEachListOfPodman) {
  dir.Write("etc/containers/storage.conf",
            "[storage]\r\n# graphroot = \"/no\"\r\n  graphroot='/data/store' # moved\r\n");
  for (const char* list : {"var/lib/containers/storage/overlay-containers/containers.json",
                           "var/lib/containers/storage/vfs-containers/volatile-containers.json",
                           "run/containers/storage/overlay-containers/volatile-containers.json",
                           "data/store/btrfs-containers/containers.json"}) {
    dir.Write(list, StorageList("web"));
    EXPECT_EQ(Names(cgroup_), "web localhost/a:1 ") << list;
    fs::remove(dir / list);
  }
}

TEST_F(LookUp, FindsAPodsContainerInCrio) {
  const std::string folder = "var/lib/containers/storage/overlay-containers/";
  dir.Write(folder + "volatile-containers.json",
            StorageList("k8s_app_web-0_shop_5b5e07db_0", "ab12"));
  dir.Write(folder + kId + "/userdata/config.json",
            R"({"annotations":{"io.kubernetes.cri-o.ImageName":"r.example/app:2",)"
            R"("io.kubernetes.pod.name":"as-the-pod-says"}})");
  EXPECT_EQ(Names(Cgroup("/kubepods/pod1/crio-" + kId)), "app r.example/app:2 shop/web-0");
}

TEST_F(LookUp, FallsBackOnTheKubeletsLinks) {
  fs::create_directories(dir / "var/log/containers");
  for (const std::string& link : {"db-0_shop_db-" + kOtherId, "web-0_shop_side-car-" + kId}) {
    fs::create_symlink("/gone", dir / ("var/log/containers/" + link + ".log"));
  }
  EXPECT_EQ(Names(cgroup_), "side-car  shop/web-0");
}

TEST(LogLink, ThatWasCutNeedsTwelveDigitsOfTheId) {
  EXPECT_EQ(NamesInLogLink("p_n_c-3f4e5d6c7b8a.log", kId).name, "c");
  EXPECT_FALSE(NamesInLogLink("p_n_c-3f4e5d6c7b8.log", kId).named());
}

TEST_F(LookUp, WorksWithCgroupVersion1) {
  AddToDocker("web");
  EXPECT_EQ(Names(Cgroup("/docker/" + kId, 0, "/perf_event")), "web nginx:1.27 ");
}

TEST_F(LookUp, GivesNoNameToACgroupThatAnotherUserCouldHaveMade) {
  AddToDocker("web");
  EXPECT_EQ(Names(UsersCgroup()), "");
  EXPECT_EQ(Names(Cgroup("/system.slice/delegated.service/docker-" + kId + ".scope", 1000)), "");
  EXPECT_EQ(Names("/system.slice/delegated.service/removed/docker-" + kId + ".scope"), "");
  Cgroup("/hybrid/" + kId, 0, "/perf_event");
  EXPECT_EQ(Names(Cgroup("/hybrid/" + kId, 1000, "/unified")), "");
  fs::permissions(dir / "sys/fs/cgroup/system.slice", fs::perms::group_write,
                  fs::perm_options::add);
  EXPECT_EQ(Names(cgroup_), "");
}

TEST_F(LookUp, PutsTheUserInTheNameOfARootlessContainer) {
  const std::string cgroup = UsersCgroup();
  AddToDocker("db", "srv/alice/.local/share/docker");
  EXPECT_EQ(Names(cgroup), "alice/db nginx:1.27 ");
  dir.Write(users_list_, StorageList("web"));
  EXPECT_EQ(Names(cgroup), "alice/web localhost/a:1 ");
  dir.Write("etc/containers/storage.conf", "rootless_storage_path = \"/data/$USER\"\n");
  dir.Write("data/alice/overlay-containers/containers.json", StorageList("moved"));
  EXPECT_EQ(Names(cgroup), "alice/moved localhost/a:1 ");
}

TEST_F(LookUp, ReadsOnlySoMuchForAUserInAllTheirFiles) {
  const std::string padding(kMostBytesOfAUser * 2 / 3, '\n');
  dir.Write(users_list_, StorageList("web") + padding);
  ASSERT_NE(Names(UsersCgroup()), "");
  dir.Write("srv/alice/.config/containers/storage.conf", padding);
  EXPECT_EQ(Names(UsersCgroup()), "");
}

TEST_F(LookUp, BelievesNoUserAboutAPod) {
  dir.Write(users_list_, StorageList("k8s_app_web-0_shop_5b5e07db_0"));
  EXPECT_EQ(Names(UsersCgroup()), "alice/app localhost/a:1 ");
}

TEST_F(LookUp, ReadsNothingForAUserThatTheyMayNot) {
  const std::string roots_list = dir.Write("private/containers.json", StorageList("web"));
  fs::remove(dir.Write(users_list_, ""));
  fs::create_symlink("/private/containers.json", dir / users_list_);
  ASSERT_NE(Names(UsersCgroup()), "");
  fs::permissions(roots_list, fs::perms::owner_all);
  EXPECT_EQ(Names(UsersCgroup()), "");
}

TEST_F(LookUp, TakesOnlyRootsOwnFileForAContainerOfRoot) {
  ASSERT_EQ(chown(AddToDocker("web").c_str(), 1000, 0), 0);
  EXPECT_EQ(Names(cgroup_), "");
}

TEST_F(LookUp, DoesNotOpenAFifo) {
  const std::string path = AddToDocker("web");
  fs::remove(path);
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_EQ(Names(cgroup_), "");
}

TEST_F(LookUp, TakesNothingFromABadFile) {
  const std::string path = AddToDocker("web").substr(dir.path().size() + 1);
  const std::string good = DockerConfig("web");
  for (const std::string& bad :
       {good.substr(0, good.size() - 1), good + std::string(kLargestRuntimeFile, ' '),
        std::string(1'000'000, '['), DockerConfig("web", kOtherId), DockerConfig("a\\u001b[2J"),
        DockerConfig("alice/web"), DockerConfig("-o"), DockerConfig(std::string(254, 'a')), ""s}) {
    dir.Write(path, bad);
    EXPECT_EQ(Names(cgroup_), "") << bad.substr(0, 300);
  }
}

}  // namespace
}  // namespace profd::test
