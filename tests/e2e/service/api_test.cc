// The gRPC API of the real daemon, on its Unix socket.
#include <gmock/gmock.h>
#include <google/protobuf/util/time_util.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <list>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "support/api/client.h"
#include "support/check.h"
#include "support/perf_script.h"

namespace profd::test {
namespace {

using google::protobuf::util::TimeUtil;
using testing::AllOf;
using testing::HasSubstr;
using testing::MatchesRegex;

constexpr char kNextMinutes[] = "window { after { seconds: 100 } }";

Nanos NanosOf(const google::protobuf::Timestamp& time) {
  return TimeUtil::TimestampToNanoseconds(time);
}

Nanos LengthOf(const v1::Coverage& coverage) {
  return NanosOf(coverage.end()) - NanosOf(coverage.start());
}

std::string Time(const std::string& field, Nanos wall) {
  return field + " { " + TimeUtil::NanosecondsToTimestamp(wall).ShortDebugString() + " } ";
}

uint64_t Calls(const ApiClient& client, const std::string& method, const std::string& code) {
  const v1::GetStatusResponse status = client.Status();
  for (const v1::CallCount& count : status.server().calls()) {
    if (count.method() == method && count.code() == code) return count.total();
  }
  return 0;
}

bool AwaitExports(const ApiClient& client, uint32_t count) {
  return Eventually([&] { return client.Status().server().exports() == count; });
}

v1::SnapshotSummary SummaryOf(const ApiClient& client, const std::string& request) {
  SnapshotCall call(client, request);
  const grpc::Status status = call.Finish();
  EXPECT_TRUE(status.ok()) << request << ": " << status.error_message();
  return call.summary;
}

TEST(Grpcurl, GetsTheStatusAndTheHealthWithNoProtoFiles) {
  const Daemon daemon(kLightSampling + Argv{"labels.zone=a"});
  const Argv grpcurl = {"grpcurl", "-plaintext"};
  const std::string target = "unix://" + daemon.socket();
  EXPECT_THAT(OutputOf(grpcurl + Argv{target, "list"}),
              AllOf(HasSubstr("profd.v1.Profiler"), HasSubstr("grpc.health.v1.Health")));
  EXPECT_THAT(OutputOf(grpcurl + Argv{target, "profd.v1.Profiler/GetStatus"}),
              AllOf(HasSubstr(R"("recording": true)"), HasSubstr(R"("zone": "a")")));
  for (const char* request : {"{}", R"({"service": "profd.v1.Profiler"})"}) {
    EXPECT_THAT(OutputOf(grpcurl + Argv{"-d", request, target, "grpc.health.v1.Health/Check"}),
                HasSubstr(R"("SERVING")"));
  }
  EXPECT_THAT(OutputOf(grpcurl + Argv{"-d", R"({"window": {"last": "5s"}})", target,
                                      "profd.v1.Profiler/Snapshot"}),
              HasSubstr("sha256"));
}

TEST(Status, DescribesTheRecordingAndItsCost) {
  Daemon daemon(kFramePointers + Argv{"buffer.memory=16MiB"});
  const ApiClient client(daemon);
  OutputOf({WorkloadPath("spin_a"), "200"});
  ASSERT_TRUE(Eventually([&] { return client.Status().buffer().samples() > 0; }));
  const v1::GetStatusResponse status = client.Status();
  EXPECT_TRUE(status.recording());
  EXPECT_EQ(status.pid(), daemon.process().pid());
  EXPECT_EQ(status.host().kernel_release(), Trim(OutputOf({"uname", "-r"})));
  EXPECT_EQ(status.sampling().configured_frequency(), 999U);
  EXPECT_GT(status.sampling().ring_bytes(), 0U);
  EXPECT_GE(status.samples_total(), status.buffer().samples());
  EXPECT_EQ(status.buffer().limit_bytes(), 16 * kMiB);
  EXPECT_LT(NanosOf(status.buffer().oldest()), NanosOf(status.buffer().newest()));
  EXPECT_LE(NanosOf(status.buffer().newest()), NanosOf(status.now()));
  ASSERT_EQ(status.boots_size(), 1);
  EXPECT_EQ(status.boots(0).index(), 0);
  EXPECT_GT(status.cost().children_rss_bytes(), 0U);
  EXPECT_GT(status.cost().rss_bytes(), status.cost().children_rss_bytes());
  EXPECT_GT(status.cost().cpu_percent(), 0);
  EXPECT_GE(Calls(client, "GetStatus", "OK"), 2U);
}

TEST(Snapshot, IsAHeaderThenChunksThenASummaryThatDescribesThem) {
  Daemon daemon(kFramePointers + Argv{"labels.zone=a", "labels.rack=1"});
  const LargeSnapshot large = RecordSeveralChunks(daemon);
  const ApiClient client(daemon);
  SnapshotCall call(client, large.request + "labels { key: 'zone' value: 'b' }");
  ASSERT_TRUE(call.Finish().ok());
  EXPECT_THAT(call.parts, MatchesRegex("hccc+s"));
  EXPECT_EQ(call.header.expected_bytes(), call.bytes.size());
  EXPECT_EQ(call.summary.bytes(), call.bytes.size());
  const std::string file = daemon.dir().Write("perf.data", call.bytes);
  EXPECT_EQ(call.summary.sha256(), OutputOf({"sha256sum", file}).substr(0, 64));
  EXPECT_EQ(
      call.summary.samples(),
      Split(OutputOf(Perf(file, {"script", "-i", file, "-F", "tid", "--no-inline"})), '\n').size());
  EXPECT_EQ(call.summary.labels().at("zone"), "b");
  EXPECT_EQ(call.summary.labels().at("rack"), "1");
  EXPECT_TRUE(std::ranges::any_of(call.summary.binaries(), [](const v1::Binary& binary) {
    return binary.path().ends_with("/tall_stack");
  }));
  // Most of the window precedes the daemon.
  EXPECT_FALSE(call.summary.coverage().complete());
  EXPECT_TRUE(daemon.process().AwaitOutput("sha256 " + call.summary.sha256()));
}

TEST(Snapshot, TakesEveryFormOfWindow) {
  const Daemon daemon(kFramePointers);
  const ApiClient client(daemon);
  const Nanos since = WallNow();
  OutputOf({WorkloadPath("spin_a"), "100"});
  const Nanos until = WallNow();

  EXPECT_EQ(LengthOf(SummaryOf(client, "").coverage()), 30 * kSecond);
  const auto past =
      SummaryOf(client, "window { boot: 0 " + Time("since", since) + Time("until", until) + "}");
  EXPECT_EQ(NanosOf(past.coverage().start()), since);
  EXPECT_EQ(NanosOf(past.coverage().end()), until);
  EXPECT_GT(past.samples(), 0U);
  EXPECT_GE(SummaryOf(client, "window {" + Time("since", since) + "}").samples(), past.samples());

  for (const std::string& future :
       {std::string("last { nanos: 1000000 } after { nanos: 300000000 }"),
        Time("since", since) + Time("until", WallNow() + kSecond)}) {
    const v1::Coverage coverage = SummaryOf(client, "window {" + future + "}").coverage();
    EXPECT_GT(LengthOf(coverage), 300 * kMillisecond);
    EXPECT_EQ(NanosOf(coverage.held_end()), NanosOf(coverage.end())) << future;
  }
}

TEST(Snapshot, BadRequestsGetTheCanonicalStatusAndNoBytes) {
  const Daemon daemon(kLightSampling);
  const ApiClient client(daemon);
  const std::tuple<std::string, grpc::StatusCode, std::string> cases[] = {
      {"window { last { seconds: -5 } }", grpc::INVALID_ARGUMENT, "window.last"},
      {"window { last {} }", grpc::INVALID_ARGUMENT, "above zero"},
      {"window { until { seconds: 5 } }", grpc::INVALID_ARGUMENT, "since"},
      {"window { after { seconds: 4000 } }", grpc::INVALID_ARGUMENT, "at most 1h"},
      {"window { since { seconds: 5 } until { seconds: 9 } }", grpc::OUT_OF_RANGE, "Held"},
      {"window { boot: -2147483648 }", grpc::OUT_OF_RANGE, "Held"},
      {"window { command { id: 7 } }", grpc::NOT_FOUND, "not being watched"},
      {"window { command { id: 7 } last {} }", grpc::INVALID_ARGUMENT, "takes none"},
      {"filter { cpus: 99999 }", grpc::INVALID_ARGUMENT, "no CPU 99999"},
      {"filter { events: '\\033" + std::string(4000, '%') + "' }", grpc::INVALID_ARGUMENT, "\\x1b"},
      {"format: 77", grpc::INVALID_ARGUMENT, "format"},
      {"filter { comms: '" + std::string(2 * kMiB, 'x') + "' }", grpc::RESOURCE_EXHAUSTED,
       "larger"},
  };
  for (const auto& [request, code, text] : cases) {
    SnapshotCall call(client, request);
    const grpc::Status status = call.Finish();
    EXPECT_EQ(status.error_code(), code) << request.substr(0, 60);
    EXPECT_THAT(status.error_message(), HasSubstr(text));
    EXPECT_EQ(call.parts, "");
  }
}

TEST(Clients, AHugeRequestIsNotReadIntoMemory) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "it measures memory, which a sanitizer multiplies";
#endif
  Daemon daemon(kLightSampling);
  const auto peak_bytes = [&] {
    const std::string status =
        Must(ReadFile("/proc/" + std::to_string(daemon.process().pid()) + "/status"));
    return std::stoull(status.substr(status.find("VmHWM:") + 6)) * kKiB;
  };
  const uint64_t before = peak_bytes();
  EXPECT_FALSE(ApiClient(daemon).Delete(std::string(320 * kMiB, 'x')).ok());
  EXPECT_LT(peak_bytes() - before, 200 * kMiB);
  EXPECT_TRUE(ApiClient(daemon).TryStatus().ok());
}

TEST(Clients, ManyAtOnceGetTheSameFile) {
  const Daemon daemon(kFramePointers);
  const Nanos since = WallNow();
  Child load({WorkloadPath("spin_a"), "200"});
  load.Wait();
  const std::string request = "window {" + Time("since", since) + Time("until", WallNow()) +
                              "} filter { pids: " + std::to_string(load.pid()) + " }";
  const v1::SnapshotSummary alone = SummaryOf(ApiClient(daemon), request);
  ASSERT_GT(alone.samples(), 0U);
  std::vector<std::future<v1::SnapshotSummary>> summaries(24);
  for (auto& summary : summaries) {
    summary = std::async(std::launch::async, [&] { return SummaryOf(ApiClient(daemon), request); });
  }
  for (auto& summary : summaries) EXPECT_EQ(summary.get().sha256(), alone.sha256());
}

TEST(Clients, StalledOnesHoldTheirSlotsAndNothingElse) {
  const Daemon daemon(kFramePointers + Argv{"server.max_exports=6", "server.idle_timeout=1h"});
  const LargeSnapshot large = RecordSeveralChunks(daemon);
  const ApiClient client(daemon);
  // More than the pool computes at a time.
  std::list<SnapshotCall> stalled;
  for (int i = 0; i < 5; ++i) ASSERT_TRUE(stalled.emplace_back(client, large.request).ReadOne());
  EXPECT_GT(SummaryOf(client, large.request).samples(), 0U);

  ASSERT_TRUE(stalled.emplace_back(client, large.request).ReadOne());
  const grpc::Status refused = SnapshotCall(client, large.request).Finish();
  EXPECT_EQ(refused.error_code(), grpc::RESOURCE_EXHAUSTED);
  EXPECT_THAT(refused.error_message(), HasSubstr("server.max_exports"));
  const uint64_t samples = client.Status().samples_total();
  OutputOf({WorkloadPath("spin_a"), "50"});
  EXPECT_TRUE(Eventually([&] { return client.Status().samples_total() > samples; }));

  EXPECT_TRUE(stalled.front().Finish().ok());
  EXPECT_EQ(stalled.front().bytes.size(), stalled.front().summary.bytes());
  for (SnapshotCall& call : stalled) call.Cancel();
  EXPECT_TRUE(AwaitExports(client, 0));
}

TEST(Clients, OneThatReadsNothingIsCutOff) {
  Daemon daemon(kFramePointers);
  const LargeSnapshot large = RecordSeveralChunks(daemon);
  const ApiClient client(daemon);
  daemon.dir().Write("profd.toml", "server.idle_timeout = '500ms'");
  daemon.process().Signal(SIGHUP);
  SnapshotCall call(client, large.request);
  ASSERT_TRUE(Eventually([&] { return Calls(client, "Snapshot", "DEADLINE_EXCEEDED") == 1; }));
  const grpc::Status status = call.Finish();
  EXPECT_EQ(status.error_code(), grpc::DEADLINE_EXCEEDED);
  EXPECT_THAT(status.error_message(), HasSubstr("server.idle_timeout"));

  // With so wide a window it is the socket that fills, since no thread here is in gRPC to read it.
  // gRPC's own poller does every five seconds, and a call that gets through by that is made again.
  const ApiClient deaf(daemon, 64 * kMiB);
  ASSERT_TRUE(deaf.TryStatus().ok());
  std::list<SnapshotCall> unread;
  // From the log, since a call on any channel would read all of this process's sockets.
  const auto logged = [&](std::string_view text) {
    const std::string log = daemon.process().err();
    return std::ranges::count_if(Split(log, '\n'), [&](std::string_view line) {
      return line.find(text) != std::string_view::npos;
    });
  };
  const auto served = logged("took a snapshot");
  EXPECT_TRUE(Eventually([&] {
    if (logged("took a snapshot") == served + std::ssize(unread))
      unread.emplace_back(deaf, large.request);
    return logged("read nothing") == 2;
  }));
  EXPECT_TRUE(AwaitExports(client, 0));
}

TEST(Clients, KilledOnesLeaveNothingBehind) {
  Daemon daemon(kFramePointers);
  const LargeSnapshot large = RecordSeveralChunks(daemon);
  const ApiClient client(daemon);
  const auto sockets = [&] {
    const std::string fds = "/proc/" + std::to_string(daemon.process().pid()) + "/fd";
    return Split(RunCommand({"find", fds, "-lname", "socket:*"}).out, '\n').size();
  };
  ASSERT_TRUE(client.TryStatus().ok());
  const size_t before = sockets();
  {
    const Child command(daemon.Profctl({"snapshot", "--", "sleep", "100"}), daemon.dir().path());
    const Child waiter(daemon.Profctl({"snapshot", "--after", "100s"}), daemon.dir().path());
    const Child reader(
        Argv{"sh", "-c", R"("$@" | (head -c 1 >/dev/null; echo began; sleep 100))", "sh"} +
        daemon.Profctl(
            {"snapshot", "--last", "10m", "--pid", std::to_string(large.pid), "-o", "-"}));
    ASSERT_TRUE(reader.AwaitOutput("began"));
    ASSERT_TRUE(Eventually([&] { return client.Status().server().watched_commands() == 1; }));
  }
  EXPECT_TRUE(AwaitExports(client, 0));
  EXPECT_TRUE(Eventually([&] { return client.Status().server().watched_commands() == 0; }));
  EXPECT_TRUE(Eventually([&] { return sockets() <= before; }));
}

TEST(Clients, WaitersAreLimitedAndHoldNoExportSlot) {
  const Daemon daemon(kLightSampling + Argv{"server.max_exports=1"});
  const ApiClient client(daemon);
  std::list<SnapshotCall> waiters;
  for (int i = 0; i < 65; ++i) waiters.emplace_back(client, kNextMinutes);
  ASSERT_TRUE(Eventually([&] { return Calls(client, "Snapshot", "RESOURCE_EXHAUSTED") == 1; }));
  EXPECT_GT(SummaryOf(client, "").bytes(), 0U);
  for (SnapshotCall& waiter : waiters) waiter.Cancel();
  EXPECT_TRUE(Eventually([&] { return Calls(client, "Snapshot", "CANCELLED") == 64; }));
  EXPECT_EQ(SnapshotCall(client, kNextMinutes, 300 * kMillisecond).Finish().error_code(),
            grpc::DEADLINE_EXCEEDED);
}

TEST(Clients, NeitherStalledNorWaitingOnesDelayAStop) {
  Daemon daemon(kFramePointers + Argv{"server.idle_timeout=1h"});
  const LargeSnapshot large = RecordSeveralChunks(daemon);
  const ApiClient client(daemon);
  SnapshotCall waiter(client, kNextMinutes);
  SnapshotCall stalled(client, large.request);
  ASSERT_TRUE(stalled.ReadOne());
  const ApiClient deaf(daemon, 64 * kMiB);
  ASSERT_TRUE(deaf.TryStatus().ok());
  const SnapshotCall unread(deaf, large.request);
  EXPECT_EQ(daemon.Stop(SIGTERM).status, 0);
  EXPECT_EQ(waiter.Finish().error_code(), grpc::UNAVAILABLE);
  EXPECT_EQ(stalled.Finish().error_code(), grpc::UNAVAILABLE);
}

class Watch {
 public:
  Watch(const ApiClient& client, int pid) {
    v1::WatchCommandRequest request;
    request.set_pid(pid);
    reader_ = client.stub().WatchCommand(&context_, request);
    if (!reader_->Read(&response_)) status_ = reader_->Finish();
  }

  const grpc::Status& status() const { return status_; }
  void End() { context_.TryCancel(); }
  std::string Request(const std::string& options = "") const {
    return "window { command { id: " + std::to_string(response_.id()) + " " + options + " } }";
  }

 private:
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReader<v1::WatchCommandResponse>> reader_;
  v1::WatchCommandResponse response_;
  grpc::Status status_;
};

TEST(Command, ItsWindowRunsFromItsExecToItsExit) {
  const Daemon daemon(kFramePointers + Argv{"server.max_exports=1"});
  const ApiClient client(daemon);
  const std::string gate = daemon.dir() / "gate";
  ASSERT_EQ(mkfifo(gate.c_str(), 0600), 0);
  Child command(
      {"sh", "-c", R"(echo held; read _ <"$0"; exec "$1" 200)", gate, WorkloadPath("spin_a")});
  ASSERT_TRUE(command.AwaitOutput("held"));
  Watch watch(client, command.pid());
  ASSERT_TRUE(watch.status().ok());
  EXPECT_EQ(SnapshotCall(client, watch.Request()).Finish().error_code(), grpc::FAILED_PRECONDITION);

  const Nanos released = WallNow();
  OutputOf({"sh", "-c", R"(echo >"$0")", gate});
  command.Wait();
  const Nanos reaped = WallNow();
  SnapshotCall only(client, watch.Request("only_command: true"));
  ASSERT_TRUE(only.Finish().ok());
  const v1::Coverage coverage = only.summary.coverage();
  EXPECT_GT(NanosOf(coverage.start()), released);
  EXPECT_LT(NanosOf(coverage.end()), reaped);
  EXPECT_GE(LengthOf(coverage), 190 * kMillisecond);
  const auto samples = PerfScript(daemon.dir().Write("perf.data", only.bytes));
  EXPECT_GT(samples.size(), 20U);
  EXPECT_EQ(SamplesOf(samples, command.pid()).size(), samples.size());

  EXPECT_EQ(LengthOf(SummaryOf(client, watch.Request("delay { nanos: 50000000 }")).coverage()),
            LengthOf(coverage) - 50 * kMillisecond);
  EXPECT_EQ(SnapshotCall(client, watch.Request("delay { seconds: 999 }")).Finish().error_code(),
            grpc::OUT_OF_RANGE);
  watch.End();
  EXPECT_TRUE(Eventually([&] { return client.Status().server().watched_commands() == 0; }));
  EXPECT_EQ(SnapshotCall(client, watch.Request()).Finish().error_code(), grpc::NOT_FOUND);
}

TEST(Command, WatchesAreCheckedAndLimited) {
  const Daemon daemon(kLightSampling);
  const ApiClient client(daemon);
  EXPECT_EQ(Watch(client, 0).status().error_code(), grpc::INVALID_ARGUMENT);
  EXPECT_EQ(Watch(client, INT32_MAX).status().error_code(), grpc::NOT_FOUND);
  const Child command({"sleep", "100"});
  std::list<Watch> watches;
  for (int i = 0; i < 64; ++i)
    ASSERT_TRUE(watches.emplace_back(client, command.pid()).status().ok());
  EXPECT_EQ(Watch(client, command.pid()).status().error_code(), grpc::RESOURCE_EXHAUSTED);
}

TEST(Command, IsFoundFromInsideAPidNamespace) {
  const Daemon daemon(kFramePointers);
  const std::string file = daemon.dir() / "command.folded";
  // The leak check cannot stop threads whose numbers are not those in /proc.
  OutputOf(Argv{"env", "LSAN_OPTIONS=detect_leaks=0", "unshare", "--pid", "--fork"} +
           daemon.Profctl(
               {"snapshot", "--only-command", "-o", file, "--", WorkloadPath("spin_a"), "100"}));
  EXPECT_THAT(OutputOf({"cat", file}), HasSubstr("spin_a;"));
}

TEST(Health, GrpcurlWatchingHearsOfEachChangeOnce) {
  Daemon daemon(kLightSampling);
  const auto ask = [&](const std::string& method, const std::string& service) {
    return Argv{"grpcurl",
                "-plaintext",
                "-d",
                R"({"service": ")" + service + "\"}",
                "unix://" + daemon.socket(),
                "grpc.health.v1.Health/" + method};
  };
  EXPECT_THAT(RunCommand(ask("Check", "other")).err, HasSubstr("NotFound"));
  Child known(ask("Watch", ""));
  const Child unknown(ask("Watch", "other"));
  ASSERT_TRUE(known.AwaitOutput("SERVING"));
  ASSERT_TRUE(unknown.AwaitOutput("SERVICE_UNKNOWN"));
  Sleep(1500 * kMillisecond);  // The daemon looks again meanwhile.
  daemon.Stop(SIGTERM);
  EXPECT_THAT(known.Wait().out, MatchesRegex(R"([^A-Z]*SERVING[^A-Z]*NOT_SERVING[^A-Z]*)"));
}

TEST(ListCaptures, PagesGiveEachOnceThoughCapturesComeAndGo) {
  const Daemon daemon(kLightSampling);
  const ApiClient client(daemon);
  const auto keep = [&](const std::string& label) {
    return std::string(Trim(OutputOf(daemon.Profctl(
        {"snapshot", "--keep", "--pid", std::to_string(getpid()), "--label", "set=" + label}))));
  };
  v1::ListCapturesRequest request;
  request.set_page_size(2);
  (*request.mutable_labels())["set"] = "wanted";
  const auto next_page = [&] {
    grpc::ClientContext context;
    v1::ListCapturesResponse page;
    EXPECT_TRUE(client.stub().ListCaptures(&context, request, &page).ok());
    request.set_page_token(page.next_page_token());
    Argv ids;
    for (const v1::Capture& capture : page.captures()) ids.push_back(capture.id());
    return ids;
  };
  keep("other");
  const Argv ids = {keep("wanted"), keep("wanted"), keep("other"), keep("wanted"), keep("wanted")};

  EXPECT_EQ(next_page(), (Argv{ids[4], ids[3]}));
  ASSERT_TRUE(client.Delete(ids[3]).ok());
  keep("wanted");
  EXPECT_EQ(next_page(), (Argv{ids[1], ids[0]}));
  EXPECT_EQ(request.page_token(), "");

  request.set_page_token("2");
  grpc::ClientContext context;
  v1::ListCapturesResponse page;
  EXPECT_EQ(client.stub().ListCaptures(&context, request, &page).error_code(),
            grpc::INVALID_ARGUMENT);
}

}  // namespace
}  // namespace profd::test
