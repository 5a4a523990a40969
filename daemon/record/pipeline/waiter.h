#pragma once

#include "daemon/base/wakeup.h"
#include "daemon/record/rings/clock_watch.h"
#include "daemon/record/rings/uevent_watch.h"

namespace profd {

// What ended a wait before its time.
struct Alarms {
  bool woken = false;  // By another thread, or by a ring that is filling up.
  bool clock_set = false;
  bool uevent = false;

  bool any() const { return woken || clock_set || uevent; }
};

// Where the recording thread sleeps between the pipeline's steps.
class Waiter {
 public:
  static Result<Waiter> Create();

  // For any thread. Ends the present wait, or else the next one.
  void Wake() const { wakeup_.Signal(); }

  // Goes by whole milliseconds, and waits for at least one. Once it has reported a uevent, it
  // reports no other until `hear_uevents` is set.
  Alarms WaitUntil(Nanos deadline, bool hear_uevents);

  // A descriptor that is added to it, with no data, ends a wait as Wake does.
  int epoll_fd() const { return epoll_.get(); }

 private:
  explicit Waiter(Wakeup wakeup);

  Wakeup wakeup_;  // Edge-triggered, so it is never read.
  UniqueFd epoll_;
  ClockStepAlarm clock_alarm_;
  UeventSocket uevents_;
  bool deaf_to_uevents_ = false;
};

}  // namespace profd
