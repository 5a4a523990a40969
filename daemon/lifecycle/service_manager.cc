#include "daemon/lifecycle/service_manager.h"

#include <fmt/core.h>
#include <systemd/sd-daemon.h>

#include <utility>

#include "lib/base/text.h"

namespace profd {

void NotifyReady(std::string_view status) {
  // systemd ignores a message of over 4 KiB, and Printable may take four bytes for one.
  constexpr size_t kLongest = 1000;
  sd_notify(0, fmt::format("READY=1\nSTATUS={}", Printable(status.substr(0, kLongest))).c_str());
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
