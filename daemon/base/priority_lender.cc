#include "daemon/base/priority_lender.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <string_view>
#include <tuple>

#include "lib/base/real_time.h"
#include "lib/base/text.h"

namespace profd {
namespace {

constexpr Nanos kPatience = 5 * kMillisecond;
constexpr Nanos kLoan = 500 * kMicrosecond;

void Arm(int timer, Nanos time) {
  const itimerspec once{.it_value = ToTimespec(time)};
  timerfd_settime(timer, TFD_TIMER_ABSTIME, &once, nullptr);
}

bool IsAsleep(char state) { return state == 'S' || state == 'D'; }

// The kernel keeps the thread's nice value meanwhile.
void Lend(pid_t thread) {
  const int policy = sched_getscheduler(thread);
  const sched_param lent{.sched_priority = kRealTimePriority};
  sched_param own{};
  if (policy < 0 || sched_getparam(thread, &own) != 0 || own.sched_priority > 0) return;
  if (sched_setscheduler(thread, SCHED_FIFO | SCHED_RESET_ON_FORK, &lent) != 0) return;
  const timespec loan = ToTimespec(kLoan);
  nanosleep(&loan, nullptr);
  // Only CAP_SYS_NICE may clear the flag.
  if (sched_setscheduler(thread, policy, &own) != 0) {
    sched_setscheduler(thread, policy | SCHED_RESET_ON_FORK, &own);
  }
}

}  // namespace

PriorityLender::PriorityLender()
    : watched_(gettid()),
      threads_(open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC)),
      timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)),
      thread_([this] { Run(); }) {}

PriorityLender::~PriorityLender() {
  stopping_ = true;
  Arm(timer_.get(), MonotonicNow());
  thread_.join();
}

void PriorityLender::ExpectAt(Nanos time) {
  expected_ = time;
  Arm(timer_.get(), time + kPatience);
}

void PriorityLender::Run() {
  pthread_setname_np(pthread_self(), "profd-lend");
  // It must outrank a borrower to end the loan.
  const sched_param higher{.sched_priority = kRealTimePriority + 1};
  if (!timer_.valid() || sched_setscheduler(0, SCHED_FIFO, &higher) != 0) return;
  while (!stopping_) {
    const Nanos late = MonotonicNow() - expected_;
    LendToEach();  // The first call only touches the stack that later ones need.
    // Ever longer pauses make a stall cheap that no loan can end.
    const timespec pause = ToTimespec(late / 8);
    pollfd timer{timer_.get(), POLLIN, 0};
    ppoll(&timer, 1, late >= kPatience ? &pause : nullptr, nullptr);
    uint64_t expiries = 0;
    std::ignore = read(timer_.get(), &expiries, sizeof expiries);
  }
}

void PriorityLender::LendToEach() {
  const auto stalled = [this] {
    return IsAsleep(StateOf(watched_)) && MonotonicNow() - expected_ >= kPatience;
  };
  if (!stalled()) return;
  lseek(threads_.get(), 0, SEEK_SET);
  for (ssize_t size = 0;
       (size = getdents64(threads_.get(), listing_.data(), listing_.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&listing_[at]);
      at += entry->d_reclen;
      const std::optional<pid_t> thread = ParseInteger<pid_t>(entry->d_name);
      if (!thread || StateOf(*thread) != 'R') continue;
      if (!stalled()) return;
      Lend(*thread);
    }
  }
}

// As ps shows it, or 0 if the thread is gone.
char PriorityLender::StateOf(pid_t thread) {
  *fmt::format_to(text_.data(), "{}/stat", thread) = '\0';
  const UniqueFd file(openat(threads_.get(), text_.data(), O_RDONLY | O_CLOEXEC));
  const ssize_t size = read(file.get(), text_.data(), text_.size());
  const std::string_view stat(text_.data(), std::max<ssize_t>(size, 0));
  const size_t name_end = stat.rfind(')');
  return name_end != stat.npos && name_end + 2 < stat.size() ? stat[name_end + 2] : '\0';
}

}  // namespace profd
