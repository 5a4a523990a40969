#include "daemon/record/pipeline/waiter.h"

#include <sys/epoll.h>

#include "support/check.h"

namespace profd::test {
namespace {

TEST(Waiter, AWakeEndsOneWait) {
  Waiter waiter = Must(Waiter::Create());
  for (int i = 0; i < 3; ++i) {
    waiter.Wake();
    EXPECT_TRUE(waiter.WaitUntil(MonotonicNow() + kMinute, true).woken);
    EXPECT_FALSE(waiter.WaitUntil(MonotonicNow(), true).woken);
  }
}

TEST(Waiter, AnAddedDescriptorEndsAWait) {
  Waiter waiter = Must(Waiter::Create());
  const Wakeup ring = Must(Wakeup::Create());
  epoll_event interest{.events = EPOLLIN | EPOLLET};
  ASSERT_EQ(epoll_ctl(waiter.epoll_fd(), EPOLL_CTL_ADD, ring.fd(), &interest), 0);
  ring.Signal();
  EXPECT_TRUE(waiter.WaitUntil(MonotonicNow() + kMinute, true).woken);
}

}  // namespace
}  // namespace profd::test
