// Real interpreters and shells are told apart, and their arguments stay their own.

#include <fmt/core.h>
#include <pwd.h>
#include <algorithm>

#include <deque>
#include <filesystem>
#include <map>

#include <fcntl.h>
#include "lib/base/file.h"
#include "lib/recording/columns.h"
#include "lib/recording/dictionary_format.h"
#include "lib/recording/segment_file.h"
#include "lib/recording/segment_reader.h"
#include "life.h"

namespace profd::test {
namespace {

constexpr char kSecret[] = "hunter2secret";
constexpr char kPython[] = "/usr/bin/python3";
constexpr uint32_t kNobody = 65534;

// What a daemon's state directory holds once it has stopped.
struct State {
  explicit State(Daemon& daemon) : text(daemon.Stop(SIGTERM).err) {
    for (const auto& file : std::filesystem::recursive_directory_iterator(daemon.state_dir())) {
      if (file.is_regular_file()) text += Must(ReadFile(file.path()));
      if (file.path().extension() != ".seg") continue;
      Add(Must(SegmentReader::Open(Must(ReadSegmentFile(file.path())).segment)),
          file.path().parent_path().filename() == "history");
    }
  }

  void Add(const SegmentReader& reader, bool counts) {
    const Dictionary& dictionary = reader.dictionary();
    const auto process_of = [&](uint32_t thread) -> const StoredProcess& {
      return dictionary.processes[dictionary.threads[thread].process];
    };
    for (const auto& block : reader.segment().blocks) {
      std::string unpacked;
      std::array<ColumnReader, dictionary_format::kColumns> columns;
      Must(UnpackColumns(block->dictionary, unpacked, columns));
      text += unpacked;
      if (!counts) continue;
      std::vector<Sample> read;
      Must(reader.ReadSamples(*block, read));
      for (const Sample& sample : read) {
        const StoredProcess& process = process_of(sample.thread);
        samples[process.key.pid].push_back(
            {process.key.started, process.parent_pid, process.details});
      }
      for (const ExecCount& exec : Must(reader.ReadExecs(*block))) {
        const StoredProcess& parent = process_of(exec.parent);
        execs[parent.key.pid][parent.details.script + " " + exec.program] += exec.count;
      }
    }
  }

  struct Sampled {
    Nanos started;
    int32_t parent;
    ProcessDetails details;
  };

  // The samples of the last program that the process ran.
  std::vector<Sampled> Of(int32_t pid) {
    std::vector<Sampled> own = samples[pid];
    if (own.empty()) throw std::runtime_error(fmt::format("{} has no sample", pid));
    const Nanos last = std::ranges::max(own, {}, &Sampled::started).started;
    std::erase_if(own, [&](const Sampled& each) { return each.started != last; });
    return own;
  }

  std::string text;  // Its log, and every file, with the dictionaries decompressed too.
  std::map<int32_t, std::vector<Sampled>> samples;
  std::map<int32_t, std::map<std::string, uint32_t>> execs;
};

struct Interpreter {
  Argv command;
  std::string script;
};

// Each reads a line from the FIFO `go`, works a little, says "done" and sleeps.
std::vector<Interpreter> Interpreters(const TempDir& dir) {
  const std::string secret = kSecret;
  const std::string python =
      "import time; open('go').close(); sum(range(3000000)); print('done', flush=True); "
      "time.sleep(300)";
  const std::string shell =
      ": <go; i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done; echo done; sleep 300; :";
  const std::string perl =
      "$|=1; open(F, 'go'); $x++ for 1..2000000; print qq(done\\n); sleep 300;";
  const std::string node =
      "require('fs').openSync('go'); for (let i = 0; i < 5e7; ++i); console.log('done'); "
      "setTimeout(() => {}, 3e5);";
  dir.Write("job.py", python);
  dir.Write("job.sh", shell);
  dir.Write("job.pl", perl);
  dir.Write("job.js", node);
  dir.Write("Job.java",
            "class Job { public static void main(String[] a) throws Exception { "
            "new java.io.FileInputStream(\"go\"); System.gc(); System.gc(); "
            "System.out.println(\"done\"); Thread.sleep(300000); } }");
  OutputOf({"javac", "Job.java"}, dir.path());
  OutputOf({"jar", "cfe", "job.jar", "Job", "Job.class"}, dir.path());
  dir.Write("options", "-cp . Job");
  const auto executable = [&](const std::string& name, const std::string& text) {
    std::filesystem::permissions(dir.Write(name, text), std::filesystem::perms::owner_all);
    return dir / name;
  };
  dir.Copy(kPython, "dialect");
  return {
      {{kPython, "-X", secret, "-uW", "ignore:" + secret, "job.py", secret}, "job.py"},
      {{kPython, "-Bm", "job", secret}, "job"},
      {{kPython, "-c", python + " #" + secret, secret}, ""},
      {{"sh", "-c", fmt::format("exec {} - {} <job.py", kPython, secret)}, ""},
      {{executable("direct", "#!/usr/bin/python3 -u\n" + python), secret}, "direct"},
      {{executable("by-env", "#!/usr/bin/env bash\n" + shell), secret}, "by-env"},
      {{executable("of-an-unknown-interpreter", "#!" + dir / "dialect" + "\n" + python), secret},
       "of-an-unknown-interpreter"},
      {{"bash", "-euo", "pipefail", "job.sh", secret}, "job.sh"},
      {{"dash", "--", "job.sh", secret}, "job.sh"},
      {{"zsh", "-f", "job.sh", secret}, "job.sh"},
      {{"bash", "-ec", shell + " #" + secret, secret}, ""},
      {{"perl", "-I", secret, "-w", "job.pl", secret}, "job.pl"},
      {{"perl", "-le", perl + " #" + secret, secret}, ""},
      {{"perl", "-e", "$0 = 'perl';" + perl, secret}, ""},
      {{"node", "-C", secret, "job.js", secret}, "job.js"},
      {{"node", "-e", node + " //" + secret, secret}, ""},
      {{"java", "-Dpassword=" + secret, "-cp", ".:" + secret, "Job", secret}, "Job"},
      {{"java", "-jar", "job.jar", secret}, "job.jar"},
      {{"java", "@options", secret}, ""},
      {{"unshare", "--mount", "--user", "--map-root-user", kPython, "job.py", secret}, "job.py"},
  };
}

std::string EveryOutputOf(const Daemon& daemon, const Argv& filter) {
  std::string text = OutputOf(daemon.Profctl(Argv{"top", "--json", "--by", "process"} + filter));
  for (const char* name : {"all.data", "all.folded", "all.html"}) {
    text += Must(ReadFile(daemon.Snapshot(filter, name)));
  }
  text += OutputOf({"zcat", daemon.Snapshot(filter, "all.pb.gz")});
  return text + OutputOf({"zstdcat", daemon.Snapshot(filter, "all.tar.zst")});
}

void CheckInterpreters(bool before_the_daemon) {
  const TempDir dir;
  const std::vector<Interpreter> cases = Interpreters(dir);
  OutputOf({"mkfifo", dir / "go"});
  std::optional<Daemon> daemon;
  const Argv settings = {"sampling.stacks=fp"};
  if (!before_the_daemon) daemon.emplace(settings);
  std::deque<Child> children;
  Argv filter = {"--last", "10m"};
  for (const Interpreter& each : cases) {
    filter = filter +
             Argv{"--pid", std::to_string(children.emplace_back(each.command, dir.path()).pid())};
  }
  if (before_the_daemon) daemon.emplace(settings);
  const UniqueFd go = Must(OpenFile(dir / "go", O_RDWR));
  for (const Child& child : children) ASSERT_TRUE(child.AwaitOutput("done")) << child.err();

  const std::string outputs = EveryOutputOf(*daemon, filter);
  EXPECT_EQ(outputs.find(kSecret), std::string::npos);
  OutputOf(daemon->Profctl({"snapshot", "--last", "10m", "--keep"}));
  State state(*daemon);
  EXPECT_EQ(state.text.find(kSecret), std::string::npos);
  EXPECT_NE(state.text.find("of-an-unknown-interpreter"), std::string::npos);
  for (size_t i = 0; i < cases.size(); ++i) {
    const ProcessDetails expected{0, "root", cases[i].script, "recording_e2e"};
    for (const State::Sampled& sample : state.Of(children[i].pid())) {
      ASSERT_EQ(sample.details.script, expected.script) << i;
      ASSERT_EQ(sample.details, expected) << i;
      ASSERT_EQ(sample.parent, getpid()) << i;
    }
  }
}

TEST(Scripts, OfInterpretersBegunBeforeTheDaemonAreAllThatIsKept) { CheckInterpreters(true); }
TEST(Scripts, OfInterpretersBegunAfterTheDaemonAreAllThatIsKept) { CheckInterpreters(false); }

TEST(Details, OfAShortForkedWorkerAreItsMasters) {
  Daemon daemon;
  const TempDir dir;
  dir.Write("master.py", R"(
import os, time
time.sleep(1)
for _ in range(10):
    if pid := os.fork():
        print(os.wait()[0])
    else:
        sum(range(1000000))
        os._exit(0)
)");
  const std::string pids =
      OutputOf({"setpriv", "--reuid", std::to_string(kNobody), kPython, "master.py"}, dir.path());
  State state(daemon);
  ASSERT_EQ(Split(pids, '\n').size(), 10);
  for (const std::string_view pid : Split(pids, '\n')) {
    EXPECT_EQ(
        state.Of(*ParseInteger<int>(pid)).front().details,
        (ProcessDetails{kNobody, getpwuid(kNobody)->pw_name, "master.py", "python3", "master.py"}));
  }
}

TEST(Details, FollowAProcessThatDropsItsPrivileges) {
  Daemon daemon;
  Life life({"burn", "100", "wait", "drop", "burn", "300", "wait"});
  Sleep(kSecond);
  life.Go();
  ASSERT_TRUE(Eventually([&] { return std::ranges::count(life.child().out(), '\n') == 2; }));
  Sleep(kSecond);
  std::map<std::optional<uint32_t>, int> samples;
  for (const auto& sample : State(daemon).Of(life.pid())) ++samples[sample.details.uid];
  EXPECT_EQ(samples.size(), 2);
  EXPECT_NEAR(samples[0], 100, 50);
  EXPECT_NEAR(samples[kNobody], 300, 100);
}

TEST(Execs, OfOneShellAreAllCounted) {
  Daemon daemon({"sampling.frequency=1"});
  const TempDir dir;
  dir.Write("storm.sh", "for ((i = 0; i < 2000; ++i)); do /bin/true; done");
  Child shell({"bash", "storm.sh"}, dir.path());
  const int pid = shell.pid();
  ASSERT_EQ(shell.Wait().status, 0);
  EXPECT_EQ(State(daemon).execs[pid], (std::map<std::string, uint32_t>{{"storm.sh true", 2000}}));
}

}  // namespace
}  // namespace profd::test
