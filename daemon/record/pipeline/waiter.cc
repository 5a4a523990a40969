#include "daemon/record/pipeline/waiter.h"

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <utility>

namespace profd {
namespace {

enum AlarmTag : uint8_t { kWakeUp, kClockAlarm, kUevent };

Status Watch(int epoll_fd, int fd, AlarmTag tag, int operation = EPOLL_CTL_ADD) {
  // A storm of uevents must not be one of wake-ups.
  epoll_event interest{.events = EPOLLIN | (tag == kUevent ? EPOLLONESHOT : EPOLLET),
                       .data = {.u64 = tag}};
  if (epoll_ctl(epoll_fd, operation, fd, &interest) == 0) return {};
  return SystemError("cannot set up the recording thread's wake-ups");
}

}  // namespace

Waiter::Waiter(Wakeup wakeup) : wakeup_(std::move(wakeup)), epoll_(epoll_create1(EPOLL_CLOEXEC)) {}

Result<Waiter> Waiter::Create() {
  PROFD_ASSIGN(Wakeup wakeup, Wakeup::Create());
  Waiter waiter(std::move(wakeup));
  PROFD_TRY(Watch(waiter.epoll_fd(), waiter.wakeup_.fd(), kWakeUp));
  PROFD_TRY(Watch(waiter.epoll_fd(), waiter.clock_alarm_.fd(), kClockAlarm));
  // Without the socket, the next round finds the kernel's count changed.
  (void)Watch(waiter.epoll_fd(), waiter.uevents_.fd(), kUevent);
  return waiter;
}

Alarms Waiter::WaitUntil(Nanos deadline, bool hear_uevents) {
  if (hear_uevents && std::exchange(deaf_to_uevents_, false)) {
    (void)Watch(epoll_fd(), uevents_.fd(), kUevent, EPOLL_CTL_MOD);
  }
  std::array<epoll_event, 64> events;
  const Nanos milliseconds = std::max<Nanos>((deadline - MonotonicNow()) / kMillisecond, 1);
  const int ready =
      epoll_wait(epoll_fd(), events.data(), events.size(), static_cast<int>(milliseconds));
  Alarms alarms;
  for (int i = 0; i < ready; ++i) {
    alarms.woken |= events[i].data.u64 == kWakeUp;
    alarms.clock_set |= events[i].data.u64 == kClockAlarm;
    alarms.uevent |= events[i].data.u64 == kUevent;
  }
  if (alarms.clock_set) clock_alarm_.Rearm();
  if (alarms.uevent) {
    uevents_.Empty();
    deaf_to_uevents_ = true;
  }
  return alarms;
}

}  // namespace profd
