#include <fcntl.h>

#include <algorithm>

#include "client/command_line.h"
#include "client/commands.h"
#include "client/exit_status.h"
#include "client/session.h"
#include "lib/base/grpc_setup.h"

namespace profd::client {
namespace {

Result<int> Run(Session& session, const std::vector<std::string>& words) {
  const std::vector<Command> commands = AllCommands();
  PROFD_ASSIGN(const Invocation invocation, ParseCommandLine(commands, SessionOptions(), words));
  if (invocation.command == nullptr) {
    PROFD_TRY(session.console.Print(invocation.text));
    return kExitDone;
  }
  PROFD_TRY(session.Configure(invocation.arguments));
  return invocation.command->run(session, invocation.arguments);
}

// A file that took the number of a closed standard error would get our messages in its data.
void ReserveStandardDescriptors() {
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDONLY | O_CLOEXEC);
  }
}

// Told from the words alone, since they may not parse.
bool RunsProgram(const std::vector<std::string>& words) {
  const auto dashes = std::ranges::find(words, "--");
  return words.end() - dashes > 1 && std::find(words.begin(), dashes, "snapshot") != dashes;
}

}  // namespace
}  // namespace profd::client

int main(int argc, char** argv) {
  namespace client = profd::client;
  const std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
  client::ReserveStandardDescriptors();
  profd::SetUpGrpc();
  client::Session session;
  const auto status = client::Run(session, words);
  if (status.ok()) return *status;
  session.console.Fail(status.error().message);
  return client::RunsProgram(words) ? client::kExitLauncherFailed
                                    : client::ExitStatusOf(status.error());
}
