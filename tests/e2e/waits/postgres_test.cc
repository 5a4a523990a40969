#include <pwd.h>

#include <csignal>
#include <filesystem>

#include "stage.h"

namespace profd::test {
namespace {

using Postgres = Stage;

// The session waits in epoll, just as an idle one does.
TEST_F(Postgres, ABlockedRowLockIsAWaitInItsLockCode) {
  const std::string programs =
      std::filesystem::directory_iterator("/usr/lib/postgresql")->path() / "bin";
  const passwd& nobody = *getpwnam("nobody");
  ASSERT_EQ(chown(desk_.path().c_str(), nobody.pw_uid, nobody.pw_gid), 0);
  const auto as_nobody = [&](const std::string& program, const Argv& arguments) {
    return Argv{"setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups",
                programs + "/" + program} +
           arguments;
  };
  OutputOf(as_nobody("initdb", {"--no-sync", "--auth=trust", "-D", desk_ / "data"}), desk_.path());
  Child server(as_nobody("postgres", {"-D", desk_ / "data", "-k", desk_.path(), "-h", "", "-F"}),
               desk_.path());
  const auto session = [&](const Argv& statements) {
    Argv argv = as_nobody("psql", {"-XAtq", "-h", desk_.path(), "postgres"});
    for (const std::string& statement : statements) argv = argv + Argv{"-c", statement};
    return argv;
  };
  ASSERT_TRUE(Eventually([&] {
    return RunCommand(session({"CREATE TABLE stock AS SELECT 1 AS items"}), desk_.path()).status ==
           0;
  })) << server.err();

  const std::string update = "UPDATE stock SET items = items + 1";
  const Child first(session({"BEGIN", update, "SELECT 'locked'", "SELECT pg_sleep(300)"}),
                    desk_.path());
  ASSERT_TRUE(first.AwaitOutput("locked"));
  const Child second(session({"SELECT pg_backend_pid()", update}), desk_.path());
  ASSERT_TRUE(second.AwaitOutput("\n"));
  const int backend = std::stoi(second.out());

  const Json thread = AwaitIn(backend, "XactLockTableWait");
  EXPECT_EQ(thread["reason"], "lock");
  EXPECT_EQ(thread["idle"], false);
  const Json top =
      Ask(Argv{"top", "--waits", "--pid", std::to_string(backend)} + Next(kSecond))["top"];
  EXPECT_EQ(top["rows"][0]["name"], "ProcSleep");
  EXPECT_EQ(top["rows"][0]["reason"], "lock");
  EXPECT_NEAR(top["rows"][0]["self"]["threads"].get<double>(), 1, 0.1);
  // Its sessions are in groups of their own.
  server.Signal(SIGQUIT);
  server.Wait();
}

}  // namespace
}  // namespace profd::test
