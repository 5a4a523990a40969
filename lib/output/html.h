#pragma once

#include <string>
#include <vector>

#include "lib/base/sink.h"
#include "lib/query/profile.h"

namespace profd {

inline constexpr size_t kPageSlices = 10'000;

// Printable text for the top of the page.
struct PageHeading {
  std::vector<std::string> facts;
  std::vector<std::string> warnings;
};

// One page that needs no network. The profile has one host, one event and rows by slice.
Status WriteHtml(const Profile& profile, const PageHeading& heading, Sink& sink);

}  // namespace profd
