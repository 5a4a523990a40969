#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lib/base/sink.h"
#include "lib/query/profile.h"

namespace profd {

// What the page shows of one measure. The text is printable.
struct PageView {
  Profile profile;  // With one host, one event and rows by slice.
  std::vector<std::string> facts;
  std::vector<std::string> warnings;
  uint64_t passes = 0;     // Over waiting threads.
  std::string why_absent;  // If set, there is nothing else.
};

// One page that needs no network, with views of kCpu, kWaits and kWall. They are made in that
// order, and only one is held at a time. The one that it opens on must not be absent.
Status WriteHtml(const std::function<Result<PageView>(Measure)>& make_view, Measure opening,
                 Sink& sink);

}  // namespace profd
