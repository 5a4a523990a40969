// profctl's commands, each in the file of its name.
#pragma once

#include <vector>

#include "client/command.h"

namespace profd::client {

Command StatusCommand();
Command SnapshotCommand();
Command ExplainCommand();
Command UiCommand();
Command TopCommand();
Command DiffCommand();
Command ThreadsCommand();
Command ListCommand();
Command GetCommand();
Command RmCommand();

inline std::vector<Command> AllCommands() {
  return {ExplainCommand(), UiCommand(),      StatusCommand(), SnapshotCommand(), TopCommand(),
          DiffCommand(),    ThreadsCommand(), ListCommand(),   GetCommand(),      RmCommand()};
}

}  // namespace profd::client
