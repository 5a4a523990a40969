#include "daemon/serve/grpc/export_pool.h"

#include <google/protobuf/empty.pb.h>
#include <sys/resource.h>

#include <future>

#include "daemon/serve/grpc/chunk_sink.h"
#include "support/check.h"

namespace profd::test {
namespace {

// A client that reads only once `reading` is set.
struct SlowCall final : Call {
  const Caller& caller() const override { return who; }
  bool cancelled() const override { return gone || cancels > 0; }
  Status Send(const google::protobuf::Message& /*message*/) override {
    sending = true;
    Eventually([&] { return reading || disconnected || (cancelled() && !socket_full); });
    return reading ? Status() : CallCancelled();
  }
  void Cancel(const Error& /*reason*/) override { ++cancels; }
  void Disconnect() override { disconnected = true; }

  Caller who;
  bool socket_full = false;
  std::atomic<bool> reading = false;
  std::atomic<bool> sending = false;
  std::atomic<bool> gone = false;
  std::atomic<bool> disconnected = false;
  std::atomic<int> cancels = 0;
};

Config Limits(uint32_t max_exports, Nanos idle_timeout = kHour) {
  Config config;
  config.server.max_exports = max_exports;
  config.server.idle_timeout = idle_timeout;
  return config;
}

Status SendOne(Call& call) { return call.Send(google::protobuf::Empty()); }
Status DoNothing(Call& /*call*/) { return {}; }

std::future<Status> Begin(ExportPool& pool, Call& call, ExportPool::Job job) {
  return std::async(std::launch::async,
                    [&pool, &call, job = std::move(job)] { return pool.Run(call, job); });
}

TEST(ExportPool, RunsJobsAtLowPriorityAndLeavesTheCallersAlone) {
  const LiveConfig config(Limits(1));
  HeapTrimmer trimmer;
  ExportPool pool(config, trimmer);
  SlowCall call;
  const int before = getpriority(PRIO_PROCESS, gettid());
  int inside = 0;
  Must(pool.Run(call, [&](Call&) {
    inside = getpriority(PRIO_PROCESS, gettid());
    return Status();
  }));
  EXPECT_GE(inside, 10);
  EXPECT_EQ(getpriority(PRIO_PROCESS, gettid()), before);
}

TEST(ExportPool, NeverComputesMoreThanItsTurns) {
  const LiveConfig config(Limits(16));
  HeapTrimmer trimmer;
  ExportPool pool(config, trimmer, 2);
  std::atomic<int> running = 0;
  std::array<SlowCall, 16> calls;
  std::vector<std::future<Status>> outcomes;
  for (SlowCall& call : calls) {
    outcomes.push_back(Begin(pool, call, [&](Call&) {
      EXPECT_LE(++running, 2);
      Sleep(5 * kMillisecond);
      --running;
      return Status();
    }));
  }
  for (auto& outcome : outcomes) EXPECT_TRUE(outcome.get().ok());
  EXPECT_EQ(pool.admitted(), 0U);
}

TEST(ExportPool, ASlowClientKeepsItsSlotAndGivesUpItsTurn) {
  LiveConfig config(Limits(1));
  HeapTrimmer trimmer;
  ExportPool pool(config, trimmer, 1);
  SlowCall slow;
  SlowCall other;
  auto outcome = Begin(pool, slow, SendOne);
  ASSERT_TRUE(Eventually([&] { return slow.sending.load(); }));
  EXPECT_EQ(pool.Run(other, DoNothing).error().code, Code::kResourceExhausted);

  config.Set(Limits(2));
  EXPECT_TRUE(pool.Run(other, DoNothing).ok());
  slow.reading = true;
  EXPECT_TRUE(outcome.get().ok());
}

TEST(ExportPool, ACallCancelledInTheQueueNeverRuns) {
  const LiveConfig config(Limits(4));
  HeapTrimmer trimmer;
  ExportPool pool(config, trimmer, 1);
  SlowCall first;
  SlowCall queued;
  std::promise<void> started;
  std::promise<void> release;
  auto outcome = Begin(pool, first, [&](Call&) {
    started.set_value();
    release.get_future().wait();
    return Status();
  });
  started.get_future().wait();
  queued.gone = true;
  const Status status = pool.Run(queued, [](Call&) { return Error{Code::kInternal, "it ran"}; });
  release.set_value();
  EXPECT_EQ(status.error().code, Code::kCancelled);
  EXPECT_TRUE(outcome.get().ok());
  EXPECT_TRUE(pool.Run(first, DoNothing).ok());
}

TEST(ExportPool, CancelsAnIdleStreamAndDisconnectsOnlyIfThatFails) {
  const LiveConfig config(Limits(1, 100 * kMillisecond));
  HeapTrimmer trimmer;
  ExportPool pool(config, trimmer, 1);
  for (const bool socket_full : {false, true}) {
    SlowCall call;
    call.socket_full = socket_full;
    EXPECT_EQ(pool.Run(call, SendOne).error().code, Code::kDeadlineExceeded);
    EXPECT_EQ(call.cancels, 1);
    EXPECT_EQ(call.disconnected, socket_full);
  }
}

TEST(ExportPool, AJobThatThrowsReturnsItsSlotAndTurn) {
  const LiveConfig config(Limits(1));
  HeapTrimmer trimmer;
  ExportPool pool(config, trimmer, 1);
  SlowCall call;
  EXPECT_THROW((void)pool.Run(call, [](Call&) -> Status { throw std::bad_alloc(); }),
               std::bad_alloc);
  EXPECT_TRUE(pool.Run(call, DoNothing).ok());
}

TEST(ChunkSink, CutsAndJoinsWritesIntoFullChunks) {
  std::vector<size_t> sizes;
  ChunkSink sink([&](const std::string& chunk) {
    sizes.push_back(chunk.size());
    return Status();
  });
  Must(sink.Write("abc"));
  Must(sink.Write(std::string(2 * kChunkBytes, 'x')));
  Must(sink.Flush());
  Must(sink.Flush());
  EXPECT_EQ(sizes, (std::vector<size_t>{kChunkBytes, kChunkBytes, 3}));
}

}  // namespace
}  // namespace profd::test
