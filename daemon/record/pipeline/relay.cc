#include "daemon/record/pipeline/relay.h"

#include <utility>

namespace profd {
namespace {

constexpr uint64_t kMostWaiting = 16384;

}  // namespace

Relay::Relay() : thread_([this] { Run(); }) {}

Relay::~Relay() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  posted_.NotifyOne();
  thread_.join();
}

void Relay::Post(std::function<void()> call) {
  {
    const std::lock_guard lock(mutex_);
    calls_.push_back(std::move(call));
    ++posted_count_;
  }
  posted_.NotifyOne();
}

void Relay::Offer(std::function<void()> call) {
  {
    const std::lock_guard lock(mutex_);
    if (posted_count_ - ran_count_ >= kMostWaiting) return;
  }
  Post(std::move(call));
}

bool Relay::Drain(Nanos deadline) {
  std::unique_lock lock(mutex_);
  const uint64_t wanted = posted_count_;
  return ran_.WaitUntil(lock, deadline, [&] { return ran_count_ >= wanted; });
}

void Relay::Run() {
  pthread_setname_np(pthread_self(), "profd-relay");
  std::unique_lock lock(mutex_);
  while (true) {
    posted_.WaitUntil(lock, kNever, [this] { return stopping_ || !calls_.empty(); });
    if (calls_.empty()) return;
    std::function<void()> call = std::move(calls_.front());
    calls_.pop_front();
    lock.unlock();
    std::exchange(call, nullptr)();
    lock.lock();
    ++ran_count_;
    ran_.NotifyAll();
  }
}

}  // namespace profd
