// The real recording thread, and what it calls.
#include <sched.h>

#include <atomic>
#include <future>

#include "daemon/record/pipeline/recorder.h"
#include "simulation/fake_inspector.h"
#include "support/check.h"

namespace profd::test {
namespace {

class Hooks : public testing::Test {
 protected:
  // Each block's hook waits for Release, as for a lock whose holder gets no CPU.
  Hooks() {
    const auto on_block = [this, released = release_.get_future().share()](const auto&, const auto&,
                                                                           bool last) {
      policy_ = sched_getscheduler(0);
      ++entered_;
      released.wait();
      last_ = last;
      ++left_;
    };
    recorder_ = Must(Recorder::Start({.buffer = {.max_age = 2 * kSecond}}, inspector_,
                                     std::make_shared<CpuBudget>(), {.on_block = on_block}));
    EXPECT_TRUE(Eventually([this] { return entered_ > 0; }));
  }

  std::atomic<int> policy_ = -1;
  std::atomic<int> entered_ = 0;
  std::atomic<int> left_ = 0;
  std::atomic<bool> last_ = false;
  std::promise<void> release_;
  FakeInspector inspector_;
  std::unique_ptr<Recorder> recorder_;
};

TEST_F(Hooks, OneThatWaitsDoesNotStopRecording) {
  const Nanos stuck = MonotonicNow();
  EXPECT_TRUE(Eventually([&] { return recorder_->last_progress() > stuck + kSecond; }));
  EXPECT_EQ(policy_, SCHED_OTHER);
  release_.set_value();
}

TEST_F(Hooks, HaveRunWhenAFlushReturns) {
  auto flush = std::async(std::launch::async, [this] { Must(recorder_->Flush(MonotonicNow())); });
  EXPECT_EQ(flush.wait_for(std::chrono::milliseconds(300)), std::future_status::timeout);
  release_.set_value();
  flush.get();
  EXPECT_GT(left_, 0);
}

TEST_F(Hooks, HaveRunWhenStopReturns) {
  auto stop = std::async(std::launch::async, [this] { recorder_->Stop(); });
  EXPECT_EQ(stop.wait_for(std::chrono::milliseconds(300)), std::future_status::timeout);
  release_.set_value();
  stop.get();
  EXPECT_GT(left_, 1);
  EXPECT_EQ(left_, entered_);
  EXPECT_TRUE(last_);
}

}  // namespace
}  // namespace profd::test
