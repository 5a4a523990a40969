// What the daemon tells systemd. Without $NOTIFY_SOCKET, none of it does anything.
#pragma once

#include <string_view>

#include "lib/base/clock.h"

namespace profd {

void NotifyReady(std::string_view status);
void NotifyReloading();
void NotifyStopping();

// Feeds systemd's watchdog, but only while the recording thread gets on.
class Watchdog {
 public:
  Watchdog();

  // How often to call Check; kNever if there is no watchdog.
  Nanos interval() const { return interval_; }
  void Check(Nanos last_progress);

 private:
  Nanos interval_ = kNever;
  Nanos fed_for_ = 0;
};

}  // namespace profd
