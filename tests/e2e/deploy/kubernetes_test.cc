// The manifest against a real API server. There is no node, so no pod runs.
#include "lib/base/file.h"
#include "support/certificates.h"
#include "support/check.h"

namespace profd::test {
namespace {

class FullKubernetes : public testing::Test {
 protected:
  void SetUp() override {
    const std::string storage = "http://127.0.0.1:" + std::to_string(ReservePort());
    const std::string peer = "http://127.0.0.1:" + std::to_string(ReservePort());
    etcd_.emplace(Argv{"env", "-i", Find("etcd"), "--data-dir=" + dir_ / "etcd",
                       "--unsafe-no-fsync", "--listen-client-urls=" + storage,
                       "--advertise-client-urls=" + storage, "--listen-peer-urls=" + peer,
                       "--initial-advertise-peer-urls=" + peer,
                       "--initial-cluster=default=" + peer});
    const Certificate tls = authority_.IssueServer();
    api_.emplace(Argv{
        "env", "-i", Find("kube-apiserver"), "--etcd-servers=" + storage,
        "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + port_,
        "--endpoint-reconciler-type=none", "--tls-cert-file=" + tls.cert,
        "--tls-private-key-file=" + tls.key,
        "--token-auth-file=" + dir_.Write("tokens", "made-up-token,test,1,system:masters\n"),
        "--authorization-mode=RBAC", "--allow-privileged",
        "--service-cluster-ip-range=192.0.2.0/24",
        "--service-account-issuer=https://127.0.0.1:" + port_,
        "--service-account-key-file=" + tls.cert, "--service-account-signing-key-file=" + tls.key,
        // As in a hardened cluster, where a namespace must ask for privileged pods.
        "--admission-control-config-file=" + dir_.Write("admission.yaml", R"(
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: PodSecurity
    configuration:
      apiVersion: pod-security.admission.config.k8s.io/v1
      kind: PodSecurityConfiguration
      defaults: {enforce: baseline}
)")});
    const auto ready = [&] {
      Sleep(kSecond);  // Asking takes CPU from the server that is starting.
      return Kubectl({"get", "--raw=/readyz"}).status == 0;
    };
    ASSERT_TRUE(Eventually([&] { return !api_->Running() || ready(); }, 200 * kSecond) &&
                api_->Running())
        << api_->err();
  }

  // The programs run with no environment, so nothing points them at another cluster.
  static std::string Find(const std::string& program) {
    const std::string path = OutputOf({"which", program});
    return path.substr(0, path.find('\n'));
  }

  Outcome Kubectl(const Argv& arguments) const {
    return RunCommand(Argv{"env", "-i", "HOME=" + dir_.path(), Find("kubectl"),
                           "--server=https://127.0.0.1:" + port_, "--token=made-up-token",
                           "--certificate-authority=" + authority_.ca()} +
                      arguments);
  }

  std::string Output(const Argv& arguments) const {
    const Outcome outcome = Kubectl(Argv{"--warnings-as-errors"} + arguments);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  }

  TempDir dir_;
  CertificateAuthority authority_;
  const std::string port_ = std::to_string(ReservePort());
  std::optional<Child> etcd_;
  std::optional<Child> api_;
};

TEST_F(FullKubernetes, TheDaemonSetAndItsPodAreAdmitted) {
  const std::string manifest = SourcePath("deploy/kubernetes/profd.yaml");
  EXPECT_EQ(Output({"apply", "--validate=strict", "-f", manifest}),
            "namespace/profd created\nconfigmap/profd created\ndaemonset.apps/profd created\n");

  // What the controllers would do next.
  Output({"-n", "profd", "create", "serviceaccount", "default"});
  const std::string spec =
      Output({"-n", "profd", "get", "daemonset/profd", "-o", "jsonpath={.spec.template.spec}"});
  const std::string pod =
      dir_.Write("pod.json",
                 R"({"apiVersion":"v1","kind":"Pod","metadata":{"name":"p"},"spec":)" + spec + "}");
  EXPECT_EQ(Output({"-n", "profd", "create", "-f", pod}), "pod/p created\n");

  const std::string settings =
      Output({"-n", "profd", "get", "configmap/profd", "-o", "jsonpath={.data.profd\\.toml}"});
  EXPECT_NE(OutputOf({BuildPath("bin/profd"), "--config", dir_.Write("profd.toml", settings),
                      "--print-config"})
                .find("0.0.0.0:9464"),
            std::string::npos);

  // The server does refuse what is wrong.
  std::string misspelt = Must(ReadFile(manifest));
  misspelt.replace(misspelt.find("hostPID"), 7, "hostPid");
  EXPECT_NE(Kubectl({"apply", "--validate=strict", "-f", dir_.Write("bad.yaml", misspelt)})
                .err.find("hostPid"),
            std::string::npos);
  Output({"label", "namespace/profd", "pod-security.kubernetes.io/enforce-",
          "--warnings-as-errors=false"});
  Output({"-n", "profd", "delete", "pod/p"});
  EXPECT_TRUE(Eventually([&] {
    const Outcome refused = Kubectl({"-n", "profd", "create", "--dry-run=server", "-f", pod});
    return refused.err.find("violates PodSecurity") != std::string::npos;
  }));
}

}  // namespace
}  // namespace profd::test
