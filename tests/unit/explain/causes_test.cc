// Each kind of cause, on a synthetic recording.
#include "story.h"

namespace profd::test {
namespace {

using enum WaitReason;
using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr WaitKind kOfProcess{.reason = kNetwork, .holder_is_process = true};

TEST_F(Story, SteadyWorkIsNoFinding) {
  const v1::ExplainResponse answer = Ask();
  EXPECT_THAT(answer.findings(), IsEmpty());
  EXPECT_TRUE(answer.coverage().complete());
}

TEST_F(Story, ASpikeHasItsTimeItsSizeAndTheProgramsOwnFunction) {
  scene_.Play(Api("main;serve;export_all;copy_rows;__memmove_avx;k:asm_exc_page_fault"));
  const v1::Finding finding = OnlyFinding();
  EXPECT_EQ(Gist(finding), "cpu api copy_rows");
  EXPECT_NEAR(SecondOf(finding.start()), 60, 1);
  EXPECT_NEAR(SecondOf(finding.end()), 75, 1);
  EXPECT_FALSE(finding.ongoing());
  EXPECT_NEAR(finding.level(), 1.3, 0.15);
  EXPECT_NEAR(finding.baseline(), 0.3, 0.05);
  EXPECT_THAT(finding.summary(), AllOf(HasSubstr("`export_all`"), Not(HasSubstr("memmove"))));
  EXPECT_THAT(finding.command(), testing::StartsWith("profctl diff --since 2023-11-14T22:14:"));
}

TEST_F(Story, ANewCallerOfAnOldHelperIsTheCause) {
  scene_.Play(Api("main;reindex;parse"));
  EXPECT_EQ(Gist(OnlyFinding()), "cpu api reindex");
}

TEST_F(Story, WorkThatShiftsAtOneTotalIsFound) {
  for (const auto& [from, to] : {std::pair(Nanos{0}, kFrom), {kTo, kLength}}) {
    scene_.Play(Of("cache", 300, "main;get", 1, from, to));
  }
  scene_.Play(Of("cache", 300, "main;list_keys", 1, kFrom, kTo));
  EXPECT_EQ(Gist(OnlyFinding()), "cpu cache list_keys");
}

TEST_F(Story, AStepIsOngoingAndNoNewsOnceItIsOlderThanTheWindow) {
  scene_.Play(Api("main;poll_harder", 1, kFrom, kLength));
  EXPECT_TRUE(OnlyFinding().ongoing());
  EXPECT_NEAR(SecondOf(OnlyFinding({}, kFrom - kSecond).start()), 60, 1);
  EXPECT_THAT(Ask({}, kTo).findings(), IsEmpty());
}

TEST_F(Story, ADipSaysThatItsCauseIsUnknownAndItsEndIsNoSpike) {
  for (const auto& [from, to] : {std::pair(Nanos{0}, kFrom), {kTo, kLength}}) {
    scene_.Play(Of("queue", 300, "main;consume", 0.6, from, to));
  }
  const v1::Finding finding = OnlyFinding();
  EXPECT_EQ(Gist(finding), "dip queue ");
  EXPECT_NEAR(SecondOf(finding.end()), 75, 1);
}

TEST_F(Story, AConvoyAndItsHoldersWaitAreOneFinding) {
  for (int32_t tid = 101; tid <= 112; ++tid) {
    scene_.PlayWait(OnThread(tid, Api("main;serve;Cache::Get;pthread_mutex_lock;k:futex_wait")),
                    {kLock}, 120);
  }
  scene_.PlayWait(OnThread(120, Api("main;Cache::Save;fsync;k:__x64_sys_fsync;k:io_schedule")),
                  {kDisk});
  // What the holder did at other times is not why.
  scene_.Play(OnThread(120, Api("main;tidy", 0.1, 0, kFrom)));
  const v1::Finding finding = OnlyFinding();
  EXPECT_EQ(Gist(finding), "lock api Cache::Get");
  EXPECT_EQ(finding.holder().tid(), 120);
  EXPECT_EQ(finding.holder().function(), "Cache::Save");
  EXPECT_EQ(finding.summary(),
            "12 threads of api waited for a lock in `Cache::Get`, under `serve`, up from none. "
            "Thread 120 held "
            "it, and was waiting for the disk in `fsync`, under `Cache::Save`.");
}

TEST_F(Story, AChainOfHoldersIsFollowedOutOfTheFilter) {
  scene_.PlayWait(OnThread(101, Api("main;serve;get")), {kLock}, 102);
  scene_.PlayWait(OnThread(102, Api("main;refresh")), kOfProcess, Db(""));
  scene_.Play(Db("main;vacuum", 0.8));
  const v1::Finding finding = OnlyFinding({.tids = {101}});
  EXPECT_EQ(Gist(finding), "lock api get");
  EXPECT_EQ(finding.holder().process() + " " + finding.holder().function(), "db vacuum");
}

TEST_F(Story, ABusyPeerLeadsItsClients) {
  for (const int32_t tid : {101, 102, 103})
    scene_.PlayWait(OnThread(tid, Api("main;ask_db")), kOfProcess, Db(""));
  scene_.Play(Db("main;scan_table", 0.8));
  const v1::Finding finding = OnlyFinding({.units = {"api"}});
  EXPECT_EQ(Gist(finding), "cpu db scan_table");
  EXPECT_THAT(finding.summary(),
              HasSubstr("3 threads of api waited for a network peer in `ask_db`"));
}

TEST_F(Story, APeerOrHolderThatWasNotRecordedIsNotGuessed) {
  scene_.PlayWait(OnThread(101, Api("main;call_bank")), {kNetwork});
  const v1::Finding finding = OnlyFinding();
  EXPECT_EQ(Gist(finding), "peer api call_bank");
  EXPECT_FALSE(finding.has_holder());
  EXPECT_THAT(finding.summary(), HasSubstr("not recorded"));
}

TEST_F(Story, ADeadlockIsFoundThoughItIsOlderThanTheRecording) {
  scene_.PlayWait(OnThread(101, Api("main;transfer", 1, 0, kLength)), {kLock}, 102);
  scene_.PlayWait(OnThread(102, Api("main;audit", 1, 0, kLength)), {kLock}, 101);
  const v1::Finding finding = OnlyFinding();
  EXPECT_EQ(Gist(finding), "deadlock api transfer");
  EXPECT_EQ(finding.holder().function(), "audit");
}

TEST_F(Story, ALongHangIsOneFinding) {
  for (const int32_t tid : {101, 102, 103})
    scene_.PlayWait(OnThread(tid, Api("main;get", 1, kFrom, kLength)), {kLock}, 120);
  EXPECT_NEAR(SecondOf(OnlyFinding().start()), 60, 1);
}

TEST_F(Story, AHangIsFoundThoughItIsOlderThanTheRecording) {
  for (const int32_t tid : {101, 102, 103})
    scene_.PlayWait(OnThread(tid, Api("main;get", 1, 0, kLength)), {kLock}, 120);
  EXPECT_EQ(OnlyFinding().holder().tid(), 120);
}

TEST_F(Story, AWorkerThatEndsDoesNotLeadASpike) {
  Load worker = Api("main;serve;parse", 0.05, 0, kFrom);
  worker.pid = 101;
  scene_.Play(worker);
  scene_.PlayWait(OnThread(102, worker), {.reason = kPoll, .awaits_work = true});
  scene_.End(worker);
  scene_.Play(Api("main;export_all"));
  EXPECT_EQ(Gist(OnlyFinding()), "cpu api export_all");
}

TEST_F(Story, AStandbyThatAlwaysWaitsForALockIsNoFinding) {
  scene_.PlayWait(OnThread(101, Api("main;become_leader", 1, 0, kLength)), {kLock}, 102);
  EXPECT_THAT(Ask().findings(), IsEmpty());
}

TEST_F(Story, APoolThatGrowsIsNoStall) {
  constexpr WaitKind kIdle{.reason = kCondition, .awaits_work = true, .resting = true};
  for (int32_t tid = 101; tid < 120; ++tid)
    scene_.PlayWait(OnThread(tid, Api("main;take_job", 1, kFrom, kLength)), kIdle);
  EXPECT_THAT(Ask().findings(), IsEmpty());
}

TEST_F(Story, AQuotaLeadsTheWorkThatUsedItUp) {
  scene_.Play(Api("main;resize_images", 0.2));
  scene_.PlayWait(OnThread(101, Api("main;resize_images")), {kThrottled});
  const v1::Finding finding = OnlyFinding();
  EXPECT_EQ(Gist(finding), "quota api resize_images");
  EXPECT_THAT(finding.summary(), HasSubstr("/api.service"));
}

TEST_F(Story, ANeighbourIsNamedToItsVictimAndNotToABystander) {
  scene_.Play(Of("encoder", 300, "main;encode", 6, kFrom, kTo));
  scene_.PlayWait(OnThread(101, Api("main;serve;parse")), {kCpu});
  EXPECT_EQ(Gist(OnlyFinding({.units = {"api"}})), "noisy_neighbour encoder encode");
  EXPECT_THAT(Ask({.units = {"db"}}).findings(), IsEmpty());
}

TEST_F(Story, StealIsOfTheWholeHost) {
  for (Nanos time = kSecond; time < kLength; time += kSecond) {
    scene_.writer().Add(
        Vitals{.time = time, .cpu_steal = time > kFrom && time <= kTo ? 40.0F : 1.0F});
  }
  const v1::Finding finding = OnlyFinding({.units = {"api"}});
  EXPECT_EQ(Gist(finding), "steal  ");
  EXPECT_NEAR(finding.level(), 40, 1);
}

TEST_F(Story, CollectorsAreToldFromTheWorkThatFeedsThem) {
  scene_.Play(OnThread(101, Api("runtime.gcBgMarkWorker;runtime.scanobject", 1.5)));
  scene_.Play(Api("main;build_report", 0.4));
  EXPECT_EQ(Gist(OnlyFinding()), "gc api build_report");
}

TEST_F(Story, ALeakAndItsKillAreOneFinding) {
  Load leak = Of("worker", 300, "main;cache_all;k:asm_exc_page_fault", 0.1, kFrom, kTo);
  scene_.Play(Of("worker", 300, "main;work", 0.3, 0, kTo));
  scene_.Play(leak);
  for (uint64_t size = 100 * kMiB; (leak.from += 2 * kSecond) < kTo; size += 100 * kMiB) {
    scene_.PlayResize(leak, size, size + 100 * kMiB);
  }
  scene_.End(leak);
  const uint32_t root = scene_.writer().dictionary().InternCgroup({0, "/"});
  scene_.writer().Add(WorkloadVitals{kTo + kSecond, {{root, 2 * kSecond, {.oom_kills = 1}}}});
  const v1::Finding finding = OnlyFinding();
  EXPECT_EQ(Gist(finding), "oom worker cache_all");
  EXPECT_THAT(finding.summary(), HasSubstr("800 MiB"));
  EXPECT_NEAR(SecondOf(finding.start()), 60, 2);
}

TEST_F(Story, MemoryPressureNamesTheCodeThatFaults) {
  scene_.Play(Api("main;look_up;k:handle_mm_fault", 0.1));
  for (Nanos time = kFrom + kSecond; time <= kTo; time += kSecond)
    scene_.writer().Add(Vitals{.time = time, .memory_pressure = 5});
  EXPECT_EQ(Gist(OnlyFinding()), "memory api look_up");
}

TEST_F(Story, AStormNamesItsParent) {
  for (Nanos time = kFrom; time < kTo; time += kSecond / 10)
    scene_.PlayExecs(Db("", 1, time), "curl", 30);
  const v1::Finding finding = OnlyFinding();
  EXPECT_EQ(Gist(finding), "process_storm db ");
  EXPECT_THAT(finding.summary(),
              HasSubstr("300 short processes a second, up from none, mostly curl"));
}

TEST_F(Story, AnEndLeadsItsDip) {
  const Load mailer = Of("mailer", 300, "main;send", 0.4, 0, kFrom);
  scene_.Play(mailer);
  scene_.End(mailer);
  EXPECT_EQ(Gist(OnlyFinding()), "exit mailer ");
}

TEST_F(Story, ARestartThatFailsCountsItsTries) {
  RunMailer(300, 0, 60);
  RunMailer(301, 62, 64);
  RunMailer(302, 66, 100);
  const v1::Finding finding = OnlyFinding();
  EXPECT_EQ(Gist(finding), "restart mailer ");
  EXPECT_THAT(finding.summary(),
              AllOf(HasSubstr("restarted as pid 301"), HasSubstr("at least 2 were started")));
}

TEST_F(Story, ACommandThatIsRunTwiceMoreMuchLaterWasNotRestarted) {
  RunMailer(300, 50, 60);
  RunMailer(301, 75, 77);
  RunMailer(302, 80, 82);
  const v1::ExplainResponse answer = Ask();
  const auto exit = std::ranges::find(answer.findings(), "exit", &v1::Finding::kind);
  ASSERT_NE(exit, answer.findings().end()) << answer.DebugString();
  EXPECT_THAT(exit->summary(),
              AllOf(HasSubstr("no other took its place soon"), Not(HasSubstr("were started"))));
}

TEST_F(Story, AnIncidentOutweighsAProgramThatStartedBefore) {
  scene_.Play(Of("indexer", 300, "main;index", 0.8, 10 * kSecond, kLength));
  scene_.Play(Api("main;export_all", 0.8));
  const v1::ExplainResponse answer = Ask();
  ASSERT_EQ(answer.findings_size(), 2);
  EXPECT_EQ(Gist(answer.findings(0)), "cpu api export_all");
}

TEST_F(Story, APeriodicJobIsRoutineUnlessItIsNew) {
  for (Nanos time = 10 * kSecond; time < kLength; time += 20 * kSecond) {
    scene_.Play(Db("main;checkpoint", 1, time, time + 3 * kSecond));
  }
  for (Nanos time = kFrom; time < 95 * kSecond; time += 12 * kSecond) {
    scene_.Play(Api("main;flush", 1, time, time + 3 * kSecond));
  }
  const v1::Finding finding = OnlyFinding();
  EXPECT_EQ(Gist(finding), "cpu api flush");
  EXPECT_EQ(finding.occurrences(), 3);
}

TEST_F(Story, TwoSpikesWithTheirOwnCausesAreNoRepeat) {
  scene_.Play(Api("main;export_all", 0.8, 20 * kSecond, 28 * kSecond));
  scene_.Play(Api("main;reindex", 0.8, kFrom, kFrom + 8 * kSecond));
  const v1::ExplainResponse answer = Ask();
  ASSERT_EQ(answer.findings_size(), 2);
  for (const v1::Finding& finding : answer.findings()) EXPECT_EQ(finding.occurrences(), 1);
}

TEST_F(Story, ASpikeAfterALongWarmUpIsFound) {
  scene_.Play(Api("main;serve;parse", 1, 0, 16 * kSecond));
  scene_.Play(Api("main;serve;parse"));
  EXPECT_EQ(Gist(Ask().findings().at(0)), "cpu api parse");
}

TEST_F(Story, OneOfTwoContainersOfAProgramStandsAlone) {
  Load other = Api("main;serve;parse", 2, 0, kLength);
  other.pid = 300;
  other.cgroup = "/other";
  scene_.Play(other);
  scene_.Play(Api("main;export_all", 0.5));
  const v1::Finding finding = OnlyFinding();
  EXPECT_EQ(finding.cgroup(), "/api.service");
  EXPECT_NEAR(finding.level(), 0.8, 0.1);
}

TEST_F(Story, AClientsSmallSideEffectDoesNotLeadItsSlowPeer) {
  for (int32_t tid = 101; tid < 110; ++tid)
    scene_.PlayWait(OnThread(tid, Api("main;call_bank")), {kNetwork});
  scene_.Play(Db("main;log_error", 0.2));
  EXPECT_EQ(Gist(OnlyFinding()), "peer api call_bank");
}

TEST_F(Story, TooManySamplesAreThinnedAndKeepTheirAmount) {
  Load dense = Api("main;export_all");
  dense.period = 20 * kMicrosecond;
  scene_.Play(dense);
  // A block has a limit of its own.
  for (Nanos end = kFrom + kSecond; end < kTo; end += kSecond) scene_.writer().Seal(end);
  EXPECT_NEAR(OnlyFinding().level(), 1.3, 0.1);
}

TEST_F(Story, WhatACaptureWasNotKeptWithStaysUnseen) {
  scene_.Play(Db("main;scan_table"));
  const Filter api{.units = {"api"}};
  EXPECT_THAT(Ask(api, 0, api).findings(), IsEmpty());
}

TEST_F(Story, AFilterThatMatchesNothingWarns) {
  EXPECT_THAT(Ask({.comms = {"apo"}}).warnings(), Contains(HasSubstr("api")));
  EXPECT_THAT(Ask({.comms = {"api"}}).warnings(), IsEmpty());
}

TEST_F(Story, AFilterThatMatchesOnlyWaitsDoesNotWarn) {
  scene_.PlayWait(Of("agent", 300, "main;await_work", 0, 0, kLength),
                  {WaitReason::kPoll, true, true});
  EXPECT_THAT(Ask({.comms = {"agent"}}).warnings(), IsEmpty());
  EXPECT_THAT(Ask({.comms = {"agent"}, .functions = {"await_wrok"}}).warnings(),
              Contains(HasSubstr("await_work")));
}

TEST_F(Story, ACaptureThatWasCutShortDeclaresTheRestAndGivesNoAdvice) {
  scene_.Seal(kLength);
  Window window = scene_.Between(0, kHour);
  const auto header = std::make_shared<const SegmentHeader>(SyntheticHeader(kHour));
  window.segments.push_back(PinSegment({header, {}}));
  Recording recording{.window = window, .filter = {.units = {"api"}}, .new_symbolizer = [&] {
                        return scene_.NewSymbolizer();
                      }};
  const v1::ExplainResponse answer = Must(Explain({&recording, 1}, nullptr, 0));
  EXPECT_THAT(answer.findings(), IsEmpty());
  EXPECT_THAT(answer.warnings(), IsEmpty());
  ASSERT_EQ(answer.coverage().holes_size(), 1) << answer.DebugString();
  EXPECT_NEAR(SecondOf(answer.coverage().holes(0).start()), 100, 1);
  EXPECT_NEAR(SecondOf(answer.coverage().holes(0).end()), 3600, 1);

  recording.window.segments.erase(recording.window.segments.begin());
  EXPECT_FALSE(Explain({&recording, 1}, nullptr, 0).ok());
}

TEST_F(Story, AHostileNameStaysOneWordOfTheCommand) {
  const std::string name = "-a'; rm \x1b\n";
  scene_.Play(Of(name, 300, "main;work", 0.1, 0, kLength));
  scene_.Play(Of(name, 300, "main;spin", 1, kFrom, kTo));
  const v1::Finding finding = OnlyFinding();
  EXPECT_THAT(finding.command(), testing::EndsWith(R"( --comm='-a'\''; rm \x1b\x0a')"));
  EXPECT_EQ(finding.summary(), Printable(finding.summary()));
}

class StoryWithoutWaits : public Story {
 protected:
  StoryWithoutWaits() : Story(false) {}
};

TEST_F(StoryWithoutWaits, SaysSoAndStillFindsASpike) {
  scene_.Play(Api("main;export_all"));
  const v1::ExplainResponse answer = Ask();
  EXPECT_EQ(Gist(answer.findings().at(0)), "cpu api export_all");
  EXPECT_EQ(answer.coverage().holes().at(0).cause(), v1::HOLE_CAUSE_NO_WAITS);
  EXPECT_THAT(answer.warnings(), Contains(HasSubstr("waits were not recorded")));
}

TEST(MergeHosts, JoinsWhatIsAlikeAtOneTime) {
  const auto answer = [](const std::string& function, Nanos start) {
    v1::ExplainResponse response;
    v1::Finding& finding = *response.add_findings();
    finding.set_function(function);
    finding.set_weight(1);
    SetNanos(finding.mutable_start(), start);
    SetNanos(finding.mutable_end(), start + 10 * kSecond);
    return response;
  };
  const std::vector<std::pair<std::string, v1::ExplainResponse>> answers = {
      {"a", answer("g", 0)},
      {"b", answer("f", 0)},
      {"c", answer("f", kHour)},
      {"d", answer("f", kSecond)}};
  const v1::ExplainResponse merged = MergeHosts(answers, 2);
  EXPECT_THAT(merged.findings(0).hosts(), testing::ElementsAre("b", "d"));
  EXPECT_EQ(merged.findings_omitted(), 1);
}

}  // namespace
}  // namespace profd::test
