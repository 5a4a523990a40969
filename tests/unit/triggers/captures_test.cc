#include <fmt/core.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <future>
#include <set>
#include <thread>

#include "daemon/keep/captures/capture_files.h"
#include "daemon/keep/captures/capture_service.h"
#include "daemon/keep/captures/unprivileged_command.h"
#include "daemon/keep/symbols/symbol_store.h"
#include "lib/recording/framing.h"
#include "support/paths.h"
#include "support/recording.h"
#include "unit/store/faulty_disk.h"
#include "unit/store/inspect.h"

namespace profd::test {
namespace {

constexpr Nanos kPeriod = 10 * kMillisecond;

// Stands in for the recorder: two processes take turns, from three seconds ago on.
class Tape final : public SegmentSource {
 public:
  Status Flush(Nanos until) {
    const std::lock_guard lock(mutex_);
    while (end_ < until) {
      if (!writer_ || end_ >= writer_->sealed().header->begin + kSecond) {
        SegmentHeader header = SyntheticHeader(end_);
        header.wall_offset = wall_offset_;
        header.run_started = started_;
        writer_ = std::make_unique<SegmentWriter>(header);
      }
      end_ = std::min(until, end_ + 250 * kMillisecond);
      for (; next_ < end_; next_ += kPeriod) {
        AddSample(*writer_, {.time = next_, .pid = 100 + static_cast<int>(next_ / kPeriod % 2)});
      }
      writer_->Seal(end_);
      segments_[writer_->sealed().header->begin] = writer_->sealed();
    }
    return {};
  }

  // As after a restart without a history.
  void Restart() {
    const std::lock_guard lock(mutex_);
    segments_.clear();
    writer_.reset();
    started_ = end_ = next_ = MonotonicNow();
  }

  std::vector<BootSpan> Boots() const override { return {{"boot-a"}}; }
  std::vector<SegmentRef> Find(const std::string&, Nanos begin, Nanos end) const override {
    const std::lock_guard lock(mutex_);
    std::vector<SegmentRef> found;
    for (const auto& [start, segment] : segments_) {
      if (start < end && segment.end() > begin) found.push_back(PinSegment(segment));
    }
    return found;
  }
  std::vector<SegmentRef> FindByWallTime(const std::string& boot_id, Nanos begin,
                                         Nanos end) const override {
    return Find(boot_id, begin - wall_offset_, end - wall_offset_);
  }

 private:
  const Nanos wall_offset_ = WallNow() - MonotonicNow();
  mutable std::mutex mutex_;
  Nanos started_ = MonotonicNow() - 3 * kSecond;
  Nanos end_ = started_;
  Nanos next_ = started_;
  std::unique_ptr<SegmentWriter> writer_;
  std::map<Nanos, Segment> segments_;
};

// A symbol store that is still reading a table, until it is told otherwise.
struct LateSymbols final : SymbolStore {
  std::unique_ptr<Symbolizer> NewSymbolizerWithoutLines() override { return NewSymbolizer("", ""); }
  void OnFile(const InspectedFile&) override {}
  void OnJit(const ProcessHandle&, bool) override {}
  void OnKernelSymbols() override {}
  void OnBlock(const std::shared_ptr<const SegmentHeader>&, const std::shared_ptr<const Block>&,
               bool) override {}
  void Reconfigure(const SymbolsConfig&) override {}
  SymbolUsage usage() const override { return {}; }
  bool HasOnlyExports(const std::string&) override { return false; }
  std::unique_ptr<Symbolizer> NewSymbolizer(const std::string& boot_id,
                                            const std::string&) override {
    return std::make_unique<Symbolizer>(boot_id, [](const std::string&) { return nullptr; });
  }
  Result<uint64_t> CopyForWindow(const Window&, const Filter&,
                                 const std::string& directory) override {
    ++calls;
    if (unopenable) return failure;
    Must(Disk().MakeDirectory(directory));
    if (shelved.empty()) {
      std::ofstream(directory + "/table") << std::string(16 * kKiB, 's');
    } else {
      std::ignore = link(shelved.c_str(), (directory + "/table").c_str());
    }
    if (!ready) return Error{Code::kUnavailable, "still being read"};
    return uint64_t{0};
  }

  std::atomic<int> calls = 0;
  std::atomic<bool> ready = false;
  std::string shelved;  // A table to link to, in place of a copy.
  std::atomic<bool> unopenable = false;
  Error failure;
};

CaptureRequest Last(Nanos last, Nanos after = 0, CaptureDetails details = {}) {
  return {{.last = last, .after = after}, {MonotonicNow(), WallNow()}, std::move(details)};
}

CaptureDetails FromTrigger() { return {.cause = CaptureCause::kTrigger, .trigger = "noisy"}; }

class CapturesTest : public testing::Test {
 protected:
  CapturesTest() { config_.state_dir = dir_.path(); }

  void Start() {
    service_.reset();
    service_ = CaptureService::Start(config_, {.timeline = &timeline_,
                                               .flush = [this](Nanos t) { return tape_.Flush(t); },
                                               .symbols = symbols_.get(),
                                               .disk = disk_,
                                               .spool_directory = spool_.path(),
                                               .retry_interval = 10 * kMillisecond});
  }

  Capture Keep(const CaptureRequest& request) { return Must(service_->Create(request)).capture; }
  size_t SamplesIn(const std::string& id) {
    return SampleTimes(Must(service_->Open(id)).window).size();
  }
  std::string PathOf(const Capture& capture) const { return dir_ / ("captures/" + capture.id); }
  uint64_t Used() const { return UsedBelow(dir_ / "captures"); }
  bool Warns(std::string_view text) const {
    return std::ranges::any_of(service_->GetStatus().warnings,
                               [&](const std::string& warning) { return Contains(warning, text); });
  }
  CommandOutcome AwaitCommand() const {
    Eventually([&] { return service_->List().at(0).command.state != CommandState::kPending; });
    return service_->List().at(0).command;
  }

  TempDir dir_;
  TempDir spool_;
  Tape tape_;
  Timeline timeline_{"boot-a", {&tape_}};
  std::shared_ptr<FaultyDisk> disk_ = std::make_shared<FaultyDisk>();
  std::unique_ptr<LateSymbols> symbols_;
  Config config_;
  std::unique_ptr<CaptureService> service_;
};

TEST_F(CapturesTest, ItOutlivesTheRecordingWithAllItsDetails) {
  config_.labels = {{"region", "eu"}, {"team", "host's"}};
  Start();
  const Capture made = Keep(
      Last(2 * kSecond, 0, {.filter = {.pids = {100}}, .labels = {{"team", "db"}}, .note = "why"}));
  EXPECT_EQ(made.state, CaptureState::kComplete);
  tape_.Restart();
  Start();
  const OpenCapture open = Must(service_->Open(made.id.substr(0, 18)));
  EXPECT_EQ(open.capture.samples, 100);
  EXPECT_EQ(SampleTimes(open.window, open.capture.details.filter).size(), 100);
  EXPECT_EQ(open.capture.details.labels, (Labels{{"region", "eu"}, {"team", "db"}}));
  EXPECT_EQ(open.capture.details.note, "why");
  EXPECT_TRUE(open.capture.holes.empty());
  EXPECT_EQ(open.capture.bytes, Used());
  EXPECT_EQ(ExposedBelow(dir_.path()), std::vector<std::string>());
}

TEST_F(CapturesTest, BadRequestsAreRefusedAndLeaveNothing) {
  Start();
  const auto code = [&](const CaptureRequest& r) { return service_->Create(r).error().code; };
  EXPECT_EQ(code(Last(kSecond, 0, {.note = std::string(5000, 'n')})), Code::kInvalidArgument);
  EXPECT_EQ(code(Last(kSecond, 0, {.filter = {.cpus = {99}}})), Code::kInvalidArgument);
  EXPECT_EQ(code(Last(kSecond, 0, {.filter = {.comms = std::vector<std::string>(300, "a")}})),
            Code::kInvalidArgument);
  EXPECT_EQ(code(Last(kSecond, 2 * kDay)), Code::kInvalidArgument);
  CaptureRequest ancient = Last(0);
  ancient.window = {.wall_since = kDay, .wall_until = 2 * kDay};
  EXPECT_EQ(code(ancient), Code::kOutOfRange);
  CaptureRequest abandoned = Last(kSecond);
  abandoned.cancelled = [] { return true; };
  EXPECT_EQ(code(abandoned), Code::kCancelled);
  EXPECT_TRUE(service_->List().empty());
  EXPECT_TRUE(FilesBelow(dir_.path()).empty());

  Keep(Last(kSecond));
  Keep(Last(kSecond));
  EXPECT_EQ(service_->Remove("").error().code, Code::kInvalidArgument);
  EXPECT_EQ(service_->Remove("2").error().code, Code::kInvalidArgument);
  EXPECT_EQ(service_->Remove("../history").error().code, Code::kNotFound);
  config_.captures.disk = 0;
  Start();
  EXPECT_EQ(code(Last(kSecond)), Code::kFailedPrecondition);
  EXPECT_EQ(service_->List().size(), 2);
}

TEST_F(CapturesTest, AKeyMakesOneCaptureAcrossThreadsAndRestarts) {
  Start();
  const auto create = [&] {
    return Must(service_->Create(Last(kSecond, 0, {.idempotency_key = "once"})));
  };
  std::vector<std::future<CreatedCapture>> calls(6);
  for (auto& call : calls) call = std::async(std::launch::async, create);
  int fresh = 0;
  for (auto& call : calls) fresh += call.get().existed ? 0 : 1;
  EXPECT_EQ(fresh, 1);
  Start();
  EXPECT_TRUE(create().existed);
  Must(service_->Remove(service_->List().at(0).id));
  EXPECT_FALSE(create().existed);
}

TEST_F(CapturesTest, RemovalWaitsForAReader) {
  Start();
  const Capture made = Keep(Last(kSecond));
  std::optional<OpenCapture> reader = Must(service_->Open(made.id));
  Must(service_->Remove(made.id));
  EXPECT_EQ(service_->Open(made.id).error().code, Code::kNotFound);
  EXPECT_EQ(SampleTimes(reader->window).size(), 100);
  reader.reset();
  EXPECT_TRUE(Eventually([&] { return !std::filesystem::exists(PathOf(made)); }));
}

TEST_F(CapturesTest, APendingOneKeepsItsLeadUpOverARestartAndDeclaresTheGap) {
  Start();
  CaptureRequest request = Last(kSecond, 1500 * kMillisecond);
  const Capture pending = Keep(request);
  EXPECT_EQ(service_->Open(pending.id).error().code, Code::kFailedPrecondition);
  service_.reset();
  Sleep(20 * kMillisecond);
  tape_.Restart();
  Start();
  const Capture done = Must(service_->Await(pending.id, {}));
  EXPECT_EQ(done.state, CaptureState::kComplete);
  EXPECT_GE(done.samples, 100);
  EXPECT_EQ(done.held_begin, done.begin);
  ASSERT_EQ(done.holes.size(), 1);
  EXPECT_EQ(done.holes[0].cause, HoleCause::kNotRecording);
  EXPECT_GE(done.holes[0].begin, request.now.monotonic);
}

TEST_F(CapturesTest, APendingOneFromAnEarlierBootEndsWithWhatItHas) {
  Start();
  const Capture pending = Keep(Last(kSecond, kHour));
  CaptureRequest future = Last(0);
  future.window = {.wall_since = future.now.wall + kHour,
                   .wall_until = future.now.wall + 2 * kHour};
  const Capture empty = Keep(future);
  service_.reset();
  timeline_ = Timeline("boot-b", {});
  Start();
  EXPECT_GE(Must(service_->Await(pending.id, {})).samples, 100);
  EXPECT_EQ(Must(service_->Await(empty.id, {})).state, CaptureState::kFailed);
}

TEST_F(CapturesTest, ItStaysPendingWhileItsSymbolsAreBeingRead) {
  symbols_ = std::make_unique<LateSymbols>();
  Start();
  const Capture made = Keep(Last(kSecond));
  ASSERT_TRUE(Eventually([&] { return symbols_->calls > 2; }));
  EXPECT_EQ(service_->List().at(0).state, CaptureState::kPending);
  symbols_->ready = true;
  const Capture done = Must(service_->Await(made.id, {}));
  EXPECT_EQ(done.samples, 100);
  EXPECT_EQ(done.error, "");
}

TEST_F(CapturesTest, ATableThatCannotBeOpenedRefusesARequest) {
  symbols_ = std::make_unique<LateSymbols>();
  symbols_->failure = SystemError("cannot open a table", EMFILE);
  symbols_->unopenable = true;
  Start();
  EXPECT_TRUE(Contains(service_->Create(Last(kSecond)).error().message, "cannot open a table"));
  EXPECT_TRUE(service_->List().empty());
}

// After a reboot, a capture no longer waits for tables that are being read.
TEST_F(CapturesTest, APendingOneWaitsForATableThatCannotBeOpened) {
  symbols_ = std::make_unique<LateSymbols>();
  symbols_->failure = {Code::kUnavailable, "cannot open a table", EMFILE};
  Start();
  const Capture made = Keep(Last(kSecond, kHour));
  service_.reset();
  timeline_ = Timeline("boot-b", {});
  symbols_->unopenable = true;
  Start();
  ASSERT_TRUE(Eventually([&] { return Warns("cannot open a table"); }));
  EXPECT_EQ(service_->List().at(0).state, CaptureState::kPending);
  symbols_->ready = true;
  symbols_->unopenable = false;
  const Capture done = Must(service_->Await(made.id, {}));
  EXPECT_EQ(done.state, CaptureState::kComplete);
  EXPECT_EQ(done.error, "");
}

TEST_F(CapturesTest, APendingOneFailsWithTheCauseIfATableIsLost) {
  symbols_ = std::make_unique<LateSymbols>();
  symbols_->failure = {Code::kDataLoss, "a table is damaged"};
  Start();
  const Capture made = Keep(Last(kSecond));
  symbols_->unopenable = true;
  const Capture done = Must(service_->Await(made.id, {}));
  EXPECT_EQ(done.state, CaptureState::kFailed);
  EXPECT_TRUE(Contains(done.error, "a table is damaged"));
}

TEST_F(CapturesTest, StatusAndListCountASharedTableOnce) {
  symbols_ = std::make_unique<LateSymbols>();
  symbols_->ready = true;
  symbols_->shelved = dir_.Write("shelved", std::string(kMiB, 's'));
  config_.captures.disk = kMiB + 256 * kKiB;
  Start();
  for (int i = 0; i < 5; ++i) Keep(Last(kSecond, 0, i % 2 == 1 ? FromTrigger() : CaptureDetails()));
  const uint64_t real = Used();
  for (int starts = 0; starts < 2; ++starts, Start()) {
    uint64_t listed = 0;
    for (const Capture& capture : service_->List()) listed += capture.bytes;
    EXPECT_EQ(service_->GetStatus().captures, 5);
    EXPECT_EQ(service_->GetStatus().bytes, real);
    EXPECT_EQ(listed, real);
  }
}

TEST_F(CapturesTest, ANoisyTriggerEvictsOnlyItsOwn) {
  config_.captures.disk = 64 * kKiB;
  Start();
  const Capture mine = Keep(Last(2 * kSecond));
  for (int i = 0; i < 20; ++i) service_->Submit(Last(2 * kSecond, 0, FromTrigger()));
  ASSERT_TRUE(Eventually([&] { return service_->GetStatus().completed_total == 21; }));
  EXPECT_GE(service_->GetStatus().evicted_total, 15);
  EXPECT_LE(Used(), config_.captures.disk);
  EXPECT_TRUE(service_->LastFired("noisy"));
  EXPECT_FALSE(service_->LastFired("other"));

  config_.captures.disk = mine.bytes + 4096;
  service_->Reconfigure(config_);
  service_->Submit(Last(2 * kSecond, 0, FromTrigger()));
  ASSERT_TRUE(Eventually([&] { return service_->GetStatus().failed_total == 1; }));
  EXPECT_TRUE(Warns("raise captures.disk"));
  EXPECT_EQ(SamplesIn(mine.id), 200);
}

TEST_F(CapturesTest, APendingOneThatOutgrowsItsRoomIsCutShortAndEvictsNothing) {
  symbols_ = std::make_unique<LateSymbols>();
  symbols_->ready = true;
  Start();
  const Capture neighbour = Keep(Last(kSecond));
  const Capture pending = Keep(Last(500 * kMillisecond, kHour, FromTrigger()));
  config_.captures.disk = neighbour.bytes + pending.bytes + 4096;
  config_.buffer.max_age = 300 * kMillisecond;
  Start();
  const Capture done = Must(service_->Await(pending.id, {}));
  EXPECT_TRUE(Contains(done.error, "cut short"));
  EXPECT_EQ(done.holes.at(0).cause, HoleCause::kEvicted);
  EXPECT_EQ(done.holes.at(0).end, done.end);
  Start();
  Start();  // Each start and stop applies the limits.
  EXPECT_GE(SamplesIn(done.id), 50);
  EXPECT_EQ(SamplesIn(neighbour.id), 100);
  EXPECT_TRUE(std::filesystem::exists(PathOf(done) + "/symbols/table"));
  EXPECT_LE(Used(), config_.captures.disk);
}

TEST_F(CapturesTest, ItsRecordIsChargedToo) {
  Start();
  CaptureDetails details;
  for (int i = 0; i < 20; ++i) details.labels[std::to_string(i)] = std::string(1000, 'v');
  const Capture made = Keep(Last(kSecond, 0, details));
  EXPECT_EQ(made.bytes, Used());
}

TEST_F(CapturesTest, AShortageOfDescriptorsIsNoHole) {
  Must(tape_.Flush(MonotonicNow()));
  Window live = Must(timeline_.Open("boot-a", -kDay, MonotonicNow()));
  live.segments[0].load = []() -> Result<Segment> { return SystemError("cannot open", EMFILE); };
  CaptureRecord record;
  const auto copied =
      CaptureFiles(*disk_, dir_.path(), "id").CopySegments(live, record, [](uint64_t) {
        return Status();
      });
  EXPECT_EQ(copied.error().system_errno, EMFILE);
  EXPECT_TRUE(record.segments.empty());
}

TEST_F(CapturesTest, ATriggersCaptureWaitsOutAFullDisk) {
  Start();
  disk_->SetCapacity(dir_.path(), kGiB, kGiB);
  EXPECT_EQ(service_->Create(Last(kSecond)).error().code, Code::kResourceExhausted);
  service_->Submit(Last(kSecond, 0, FromTrigger()));
  ASSERT_TRUE(Eventually([&] { return Warns("waits in memory"); }));
  disk_->SetCapacity(dir_.path(), kGiB);
  ASSERT_TRUE(Eventually([&] { return service_->GetStatus().completed_total == 1; }));
  EXPECT_EQ(service_->List().at(0).samples, 100);
  EXPECT_TRUE(service_->GetStatus().warnings.empty());
}

TEST_F(CapturesTest, ADamagedRecordIsSalvagedAndANewerOneLeftAlone) {
  Start();
  const Capture damaged = Keep(Last(kSecond));
  const Capture newer = Keep(Last(kSecond));
  service_.reset();
  Overwrite(PathOf(damaged) + "/capture", 30, "damage");
  Overwrite(PathOf(newer) + "/capture", 0,
            Preamble({kCaptureFormat.magic, kCaptureFormat.version + 1}));
  const auto before = FilesBelow(PathOf(newer));
  Start();
  ASSERT_EQ(service_->List().size(), 1);
  EXPECT_GE(SamplesIn(damaged.id), 100);
  EXPECT_TRUE(Contains(service_->List()[0].error, "damaged"));
  EXPECT_TRUE(Warns("a newer profd"));
  service_.reset();
  EXPECT_EQ(FilesBelow(PathOf(newer)), before);
}

// Fails each open, write, sync, rename and removal in turn, once and for good, then cuts the power.
TEST_F(CapturesTest, NoFaultLosesWhatWasAcknowledged) {
  int runs = 0;
  for (const bool lasting : {false, true}) {
    for (int nth = 0;; ++nth, ++runs) {
      SCOPED_TRACE(testing::Message() << "fault " << nth << (lasting ? ", lasting" : ""));
      const TempDir live;
      const TempDir cut;
      Tape tape;  // Short, however long the sweep has run.
      timeline_ = Timeline("boot-a", {&tape});
      const auto start = [&](const TempDir& dir) {
        config_.state_dir = dir.path();
        return CaptureService::Start(
            config_, {&timeline_, [&](Nanos t) { return tape.Flush(t); }, nullptr, disk_});
      };
      disk_ = std::make_shared<FaultyDisk>();
      disk_->FailAt(nth, lasting);
      auto service = start(live);
      const auto doomed = service->Create(Last(kSecond));
      const auto kept = service->Create(Last(kSecond));
      const auto pending = service->Create(Last(kSecond, kHour));
      const bool removed = doomed.ok() && service->Remove(doomed->capture.id).ok();
      if (disk_->faults() == 0) break;
      disk_->CopyAfterPowerCut(live.path(), cut.path());
      service.reset();

      disk_ = std::make_shared<FaultyDisk>();
      timeline_ = Timeline("boot-b", {});
      for (const TempDir* image : {&cut, &live}) {
        service = start(*image);
        std::set<std::string> listed;
        for (const Capture& capture : service->List()) {
          listed.insert(capture.id);
          EXPECT_TRUE(Must(service->Await(capture.id, {})).error.empty());
          EXPECT_GE(SampleTimes(Must(service->Open(capture.id)).window).size(), 100);
        }
        EXPECT_TRUE(!kept.ok() || listed.contains(kept->capture.id));
        EXPECT_TRUE(!pending.ok() || listed.contains(pending->capture.id));
        EXPECT_TRUE(!removed || !listed.contains(doomed->capture.id));
        service.reset();
        EXPECT_EQ(ListDirectory(*image / "captures").value_or({}).size(), listed.size());
      }
    }
  }
  EXPECT_GT(runs, 100);
}

TEST_F(CapturesTest, AFailingCommandIsRetriedAndItsOutcomeKept) {
  config_.captures.command = {"sh", "-c", "test -s $PROFD_BUNDLE && echo no bucket >&2; exit 3"};
  config_.captures.command_retries = 2;
  Start();
  Keep(Last(kSecond));
  EXPECT_EQ(AwaitCommand().state, CommandState::kFailed);
  EXPECT_EQ(service_->GetStatus().command_failures_total, 1);
  EXPECT_TRUE(Warns("attempt 3 of 3"));
  Start();
  EXPECT_EQ(AwaitCommand().attempts, 3);
  EXPECT_EQ(AwaitCommand().message, "exit status 3: no bucket");
  EXPECT_TRUE(std::filesystem::is_empty(spool_.path()));
}

TEST_F(CapturesTest, ACommandThatAStopInterruptsRunsAgain) {
  config_.captures.command = {"sh", "-c", "sleep 1000"};
  Start();
  Keep(Last(kSecond));
  ASSERT_TRUE(Eventually([&] { return !std::filesystem::is_empty(spool_.path()); }));
  config_.captures.command = {"true"};
  Start();
  EXPECT_EQ(AwaitCommand().state, CommandState::kSucceeded);
  EXPECT_EQ(AwaitCommand().attempts, 1);
}

TEST_F(CapturesTest, ABundleThatAKilledDaemonOfTheFirstReleaseLeftIsRemoved) {
  struct stat state{};
  ASSERT_EQ(stat(dir_.path().c_str(), &state), 0);
  const std::string left =
      spool_ / fmt::format("profd-capture-{:08x}-a1b2c3",
                           Checksum(fmt::format("{} {}", state.st_dev, state.st_ino)));
  std::filesystem::create_directory(left);
  Start();
  EXPECT_TRUE(Eventually([&] { return !std::filesystem::exists(left); }));
}

std::string FailureOf(const std::string& script, Nanos limit = kMinute) {
  const Status status =
      RunUnprivileged({{"sh", "-c", script}, {}, limit}, Must(FindAccount("nobody")));
  return status.ok() ? "" : status.error().message;
}

TEST(UnprivilegedCommandTest, ItInheritsNothing) {
  const UniqueFd leaky(fcntl(STDERR_FILENO, F_DUPFD, 50));
  setenv("PROFD_TEST_SECRET", "1", 1);
  EXPECT_EQ(
      FailureOf("id -u; id -G; echo x$PROFD_TEST_SECRET; ls /proc/self/fd | xargs;"
                "awk '/^(CapEff|NoNewPrivs|SigIgn)/ {print $2 + 0}' /proc/self/status; exit 1"),
      "exit status 1: 65534 | 65534 | x | 0 1 2 3 | 0 | 0 | 1");
}

TEST(UnprivilegedCommandTest, ItHasItsThreadsOwnPriorityEvenDuringALoan) {
  std::jthread([] {
    setpriority(PRIO_PROCESS, gettid(), 7);
    const sched_param lent{.sched_priority = 1};
    sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &lent);
    // Its nice value, and its policy.
    EXPECT_EQ(FailureOf("cut -d' ' -f19,41 /proc/self/stat; exit 1"), "exit status 1: 7 0");
  });
}

TEST(UnprivilegedCommandTest, TheDefaultUserSharesNoIdWithAnother) {
  const Status status = RunUnprivileged({{"sh", "-c", "id -u; id -G; exit 1"}},
                                        Must(FindAccount(CapturesConfig().command_user)));
  EXPECT_EQ(status.error().message, "exit status 1: 2107000001 | 2107000001");
}

TEST(UnprivilegedCommandTest, EveryInstallationGivesTheDefaultUserItsId) {
  const std::string id = std::to_string(kCommandUid);
  EXPECT_TRUE(Contains(Must(ReadFile(SourcePath("deploy/deb/postinst"))), "\nid=" + id + "\n"));
  EXPECT_TRUE(Contains(Must(ReadFile(SourcePath("systemd/profd.sysusers"))),
                       "\nu " + std::string(kCommandUser) + " " + id + " "));
}

TEST(UnprivilegedCommandTest, TheTimeLimitHoldsAgainstAStubbornTalker) {
  const std::string failure = FailureOf("trap '' TERM; while :; do echo x; sleep 0.1; done", 1);
  EXPECT_TRUE(failure.starts_with("timed out")) << failure;
  EXPECT_LT(FailureOf("yes", 50 * kMillisecond).size(), 1000);
}

TEST(UnprivilegedCommandTest, WhatItLeavesRunningIsEnded) {
  const std::string failure = FailureOf("sleep 1000 & echo $!; exit 1");
  const std::string stat = "/proc/" + failure.substr(failure.rfind(' ') + 1) + "/stat";
  EXPECT_TRUE(Eventually([&] { return Contains(ReadFile(stat).value_or(") Z"), ") Z"); }));
}

TEST(UnprivilegedCommandTest, MistakesAreNamed) {
  EXPECT_TRUE(Contains(FindAccount("no-such-user").error().message, "captures.command_user"));
  EXPECT_FALSE(FindAccount("4294967295").ok());
  const Status missing = RunUnprivileged({{"/no/such"}}, Must(FindAccount("54321")));
  EXPECT_EQ(missing.error().message, "cannot run /no/such as 54321: No such file or directory");
  EXPECT_EQ(FailureOf("kill -9 $$"), "killed by signal 9");
}

}  // namespace
}  // namespace profd::test
