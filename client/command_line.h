#pragma once

#include <string>
#include <vector>

#include "client/command.h"

namespace profd::client {

struct Invocation {
  const Command* command = nullptr;  // Null if all that was asked for is `text`.
  Arguments arguments;
  std::string text;  // The help or the version.
};

// `words` are without the program's name. `common` may stand before or after the command.
Result<Invocation> ParseCommandLine(const std::vector<Command>& commands,
                                    const std::vector<OptionGroup>& common,
                                    std::vector<std::string> words);

}  // namespace profd::client
