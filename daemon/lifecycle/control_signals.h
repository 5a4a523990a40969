#pragma once

#include <csignal>

namespace profd {

// Every thread blocks these, and the control loop reads them from a descriptor. A handler could run
// on any thread, and ThreadSanitizer puts it off for as long as that thread sleeps in a futex.
inline sigset_t ControlSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, number);
  return signals;
}

}  // namespace profd
