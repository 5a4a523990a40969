#include "real_stacks.h"

#include <pthread.h>
#include <ucontext.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <map>
#include <random>
#include <regex>

#include "daemon/record/unwind/unwinder.h"
#include "lib/base/bytes.h"

namespace profd::test {
namespace {

struct Collection {
  std::vector<RealStack> stacks;  // With their room reserved, since a handler must not allocate.
  size_t stack_bytes = 0;
  const char* stack_top = nullptr;
  std::atomic<size_t> taken = 0;
};

void Take(int, siginfo_t* info, [[maybe_unused]] void* context) {
  auto& collection = *static_cast<Collection*>(info->si_value.sival_ptr);
  if (collection.taken == collection.stacks.size()) return;
#ifdef __x86_64__
  RealStack& real = collection.stacks[collection.taken];
  const greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  constexpr int kInPerfOrder[] = {REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI,
                                  REG_RBP, REG_RSP, REG_RIP, 0,       0,       0,
                                  0,       0,       0,       0,       REG_R8,  REG_R9,
                                  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
  for (size_t bit = 0; bit < std::size(kInPerfOrder); ++bit) {
    if ((UnwindRegisterMask() >> bit & 1) != 0)
      PutRaw(real.registers, registers[kInPerfOrder[bit]]);
  }
  PutRaw(real.ip, registers[REG_RIP]);
  const auto* bottom = reinterpret_cast<const char*>(registers[REG_RSP]);
  real.stack.append(bottom,
                    std::min<size_t>(collection.stack_top - bottom, collection.stack_bytes));
#endif
  ++collection.taken;
}

size_t Work(std::mt19937& random) {
  std::vector<std::string> words(300);
  for (std::string& word : words) word = std::to_string(random()) + "-" + std::to_string(random());
  std::ranges::stable_sort(words);
  const std::regex pattern("([0-9]{1,4})[0-9]*-(1|2|3)+.*");
  std::map<std::string, size_t> matches;
  for (const std::string& word : words) ++matches[std::regex_replace(word, pattern, "$2$1")];
  return matches.size();
}

}  // namespace

std::vector<RealStack> TakeRealStacks(size_t count, size_t stack_bytes) {
  Collection collection{std::vector<RealStack>(count), stack_bytes};
  for (RealStack& real : collection.stacks) {
    real.registers.reserve(256);
    real.stack.reserve(stack_bytes);
  }
  pthread_attr_t attributes;
  pthread_getattr_np(pthread_self(), &attributes);
  void* base = nullptr;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &base, &size);
  pthread_attr_destroy(&attributes);
  collection.stack_top = static_cast<const char*>(base) + size;

  struct sigaction action{};
  action.sa_sigaction = Take;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  sigaction(SIGPROF, &action, nullptr);
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGPROF;
  event.sigev_value.sival_ptr = &collection;
  timer_t timer = nullptr;
  timer_create(CLOCK_MONOTONIC, &event, &timer);
  const itimerspec often{{0, 100'000}, {0, 100'000}};
  timer_settime(timer, 0, &often, nullptr);
  for (std::mt19937 random(1); collection.taken < count && Work(random) > 0;) {
  }
  timer_delete(timer);
  signal(SIGPROF, SIG_IGN);
  return std::move(collection.stacks);
}

}  // namespace profd::test
