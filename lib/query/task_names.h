// How a profile names the tasks of a recording.
#pragma once

#include <string>

#include "lib/base/text.h"
#include "lib/recording/process_facts.h"

namespace profd {

inline std::string TaskName(const std::string& name) {
  return name.empty() ? "[unnamed]" : Printable(name);
}

// Its name, or else its ID. Empty if unknown.
inline std::string UserName(const ProcessDetails& details) {
  return details.user.empty() && details.uid ? std::to_string(*details.uid)
                                             : Printable(details.user);
}

}  // namespace profd
