// What every command is given: the daemons to ask, and the user to answer.
#pragma once

#include <optional>
#include <vector>

#include "client/command.h"
#include "client/console.h"
#include "client/signals.h"
#include "client/target.h"

namespace profd::client {

struct Session {
  Signals signals;
  Console console;
  std::vector<Target> targets;

  // Whether results are by host. A hosts file gives that shape even if it lists one.
  bool many_hosts = false;
  bool json = false;
  int parallel = 1;
  std::optional<Nanos> timeout;

  Status Configure(const Arguments& arguments);
};

// The options that Configure reads.
std::vector<OptionGroup> SessionOptions();

}  // namespace profd::client
