#pragma once

#include <atomic>
#include <memory>

#include "daemon/record/binaries/image.h"
#include "daemon/record/process/mapping.h"
#include "lib/base/clock.h"

namespace profd {

// What the Inspector knows of one file's content. Every Binary::image is one of these.
struct Content : Image {
  // Set before it is shared. Null stands in for a file that could not be read yet.
  std::shared_ptr<const Identity> identity;

  // Whether the rules are here, on their way, or not yet due again. Whoever sets it fetches them.
  std::atomic<bool> rules_claimed = false;
  std::atomic<Nanos> next_report = 0;  // To Options::on_file.

  // For the TableCache.
  Nanos last_used = 0;
  int setbacks = 0;

  // The next sample in it then asks for the rules.
  void MakeAbsent() {
    state = State::kAbsent;
    rules_claimed = false;
  }
};

}  // namespace profd
