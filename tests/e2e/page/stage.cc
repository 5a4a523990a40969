#include "e2e/page/stage.h"

#include <fmt/core.h>

#include <csignal>
#include <filesystem>

#include "daemon/keep/history/history.h"
#include "daemon/keep/symbols/table_file.h"
#include "lib/explain/summarizer.h"
#include "lib/symbols/table_key.h"

namespace profd::test {
namespace {

// Nothing was recorded from 6 s to 12 s.
constexpr Nanos kHoleBegin = 6 * kSecond;
constexpr Nanos kHoleEnd = 12 * kSecond;

void PlayAllAlong(Scene& scene, Load load) {
  for (const auto& [from, to] : {std::pair(Nanos{0}, kHoleBegin), {kHoleEnd, kStagedLength}}) {
    load.from = from;
    load.to = to;
    scene.Play(load);
  }
}

Load Service(const std::string& name, int32_t pid, const std::string& stack, double cores) {
  return {.comm = name,
          .stack = stack,
          .cores = cores,
          .pid = pid,
          .path = "/usr/bin/" + name,
          .cgroup = "/system.slice/" + name + ".service"};
}

void PlayServices(Scene& scene) {
  PlayAllAlong(scene, Service("db", 700, "main;run_query;scan_index", 0.5));
  PlayAllAlong(scene, Service("db", 700, "main;run_query;sort_rows;lib:memcmp", 0.2));
  PlayAllAlong(scene, Service("db", 700, "main;flush_log;lib:write;k:ksys_write;k:vfs_write", 0.2));
  for (const auto& [script, pid, stack] : {std::tuple("api.py", 810, "py:serve;py:render_page"),
                                           {"mail.py", 820, "py:serve;py:send_mail"}}) {
    Load python = Service("python3", pid, std::string("main;") + stack, pid == 810 ? 0.3 : 0.1);
    python.details = {.uid = 33, .user = "www", .script = script};
    PlayAllAlong(scene, python);
  }
  Load java = Service("java", 900, "java:Search.run;java:Search.rank;java:Scorer.score", 0.3);
  java.cgroup = fmt::format("/system.slice/docker-3f4e5d6c7b8a{}.scope", std::string(52, '0'));
  PlayAllAlong(scene, java);
}

// From 24 s to 30 s a compiler uses 0.69 cores, spread so thinly that no function's own time tells.
void PlayCompiler(Scene& scene) {
  constexpr int kPasses = 138;
  for (int pass = 0; pass < kPasses; ++pass) {
    Load load =
        Service("cc1plus", 3000, fmt::format("main;compile_file;optimize;pass_{}", pass), 1);
    load.cgroup = "/system.slice/build.service";
    load.from = 24 * kSecond + 2 * kSecond * pass / kPasses + kMillisecond;
    load.to = load.from + 6 * kSecond;
    scene.PlayExactly(load, 3);
  }
}

// From 42 s to 48 s eight threads of shop wait for a lock, whose holder runs.
void PlayConvoy(Scene& scene) {
  constexpr Nanos kFrom = 42 * kSecond;
  constexpr Nanos kTo = 48 * kSecond;
  const auto thread = [](int32_t tid, const std::string& stack, Nanos from, Nanos to) {
    Load load = Service("shop", 4700, stack, 1);
    load.tid = tid;
    load.thread = tid == 4711 ? "reloader" : "handler";
    load.from = from;
    load.to = to;
    return load;
  };
  const WaitKind idle{WaitReason::kCondition, true, true};
  const std::string awaits = ";await_work;lib:pthread_cond_wait;k:do_futex;k:futex_wait";
  for (int32_t tid = 4701; tid <= 4708; ++tid) {
    const Nanos stuck = kFrom + (tid - 4701) * 40 * kMillisecond;
    scene.PlayWait(thread(tid, "serve" + awaits, 0, stuck - 1), idle);
    scene.PlayWait(
        thread(tid,
               "serve;handle_request;look_up_price;lib:pthread_mutex_lock;k:do_futex;k:futex_wait",
               stuck, kTo - 1),
        {WaitReason::kLock}, 4711);
    scene.PlayWait(thread(tid, "serve" + awaits, kTo, kStagedLength), idle);
    for (const auto& [from, to] :
         {std::pair(Nanos{0}, kHoleBegin), {kHoleEnd, kFrom}, {kTo, kStagedLength}}) {
      Load work = thread(tid, "serve;handle_request;render_template", from, to);
      work.cores = 0.08;
      scene.Play(work);
    }
  }
  scene.PlayExactly(thread(4711, "reload_prices;regex_backtrack", kFrom, kTo), 600);
}

}  // namespace

void PlayShop(Scene& scene) {
  constexpr Nanos kPassGap = 100 * kMillisecond;

  scene.writer().Add(Hole{HoleCause::kNotRecording, kHoleBegin, kHoleEnd});
  for (Nanos time = kPassGap / 2; time < kStagedLength; time += kPassGap)
    scene.writer().waits().AddPass(time);
  for (Nanos time = kSecond; time <= kStagedLength; time += kSecond) {
    const bool compiling = time > 24 * kSecond && time <= 30 * kSecond;
    if (time <= kHoleBegin || time > kHoleEnd)
      scene.writer().Add(Vitals{
          .time = time, .cpu_busy = compiling ? 40.0F : 30, .cpu_pressure = compiling ? 12.0F : 1});
  }
  PlayServices(scene);
  PlayCompiler(scene);
  PlayConvoy(scene);
  // 200 processes that do a little, from 54 s on.
  for (int i = 0; i < 200; ++i) {
    Load load = Service(fmt::format("job-{}", i), 5000 + i, "main;poll_queue", 1);
    load.cgroup = "/system.slice/jobs.service";
    load.from = 54 * kSecond + i * 25 * kMillisecond;
    load.to = kStagedLength;
    scene.PlayExactly(load, 1);
  }
}

Argv Stage(Daemon& daemon, const std::function<void(Scene&)>& play, int minutes) {
  SegmentHeader header = SyntheticHeader(0);
  header.host.hostname = "web1";
  header.wall_offset = (WallNow() - 2 * kHour) / kMinute * kMinute;
  Scene scene(1, header);
  play(scene);
  scene.Seal(kStagedLength);
  daemon.Stop(SIGTERM);
  std::filesystem::remove_all(daemon.state_dir());
  std::filesystem::create_directories(daemon.state_dir() + "/symbols");
  const Segment segment = scene.writer().sealed();
  {
    const auto summarize = [&](const Segment& one) {
      return SummarizeSegment(one, {}, scene.symbolizer());
    };
    const auto history = History::Open(daemon.state_dir(), {.disk = kGiB, .max_age = kNever},
                                       {.summarize = summarize});
    for (Nanos shift = 0; shift < minutes * kStagedLength; shift += kStagedLength) {
      const Segment later = Shifted(segment, shift, segment.header->wall_offset);
      for (const auto& block : later.blocks)
        history->Add(later.header, block, block == later.blocks.back());
    }
    Must(history->Sync());
  }
  const std::string key = BinaryKey({.build_id = std::string(20, 'a')});
  Must(Disk().Replace(TablePath(daemon.state_dir() + "/symbols", key), scene.table_bytes()));
  daemon.Start({"sampling.frequency=9", "sampling.stacks=none"});
  const Nanos begin = segment.header->wall_offset / kSecond;
  return {"--since", fmt::format("@{}", begin), "--until",
          fmt::format("@{}", begin + kStagedLength / kSecond)};
}

Ui::Ui(const Argv& command) : process_(command) {
  if (!process_.AwaitOutput("token=")) throw std::runtime_error("no address: " + process_.err());
  address_ = Trim(process_.out());
}

Argv CheckCommand(const std::string& file, const std::string& check, const std::string& page,
                  const Daemon& daemon) {
  return Argv{"node", SourcePath("tests/e2e/page/" + file), check, page} + daemon.Profctl({});
}

}  // namespace profd::test
