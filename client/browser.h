#pragma once

#include <optional>
#include <string>

#include "client/console.h"

namespace profd::client {

// $BROWSER, or xdg-open on a desktop. Root gets none unless it names one, since under sudo that
// would run a browser as root.
std::optional<std::string> FindBrowser();

// It outlives this process. A failure is a warning, which may come later.
void StartBrowser(const std::string& program, const std::string& address, Console& console);

}  // namespace profd::client
