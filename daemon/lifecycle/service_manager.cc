#include "lifecycle/service_manager.h"

#include <fmt/core.h>
#include <systemd/sd-daemon.h>

#include <utility>

#include "base/text.h"

namespace profd {

void NotifyReady(std::string_view status) {
  sd_notify(0, fmt::format("READY=1\nSTATUS={}", Printable(status)).c_str());
}

void NotifyReloading() {
  sd_notify(0,
            fmt::format("RELOADING=1\nMONOTONIC_USEC={}", MonotonicNow() / kMicrosecond).c_str());
}

void NotifyStopping() { sd_notify(0, "STOPPING=1\nSTATUS=Stopping"); }

Watchdog::Watchdog() {
  uint64_t limit = 0;
  if (sd_watchdog_enabled(0, &limit) > 0) interval_ = static_cast<Nanos>(limit) * kMicrosecond / 4;
}

void Watchdog::Check(Nanos last_progress) {
  if (interval_ != kNever && std::exchange(fed_for_, last_progress) != last_progress) {
    sd_notify(0, "WATCHDOG=1");
  }
}

}  // namespace profd
