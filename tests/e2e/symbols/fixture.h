// A daemon, workloads that it has sampled, and their names in each output.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "support/check.h"
#include "support/daemon.h"
#include "support/perf_script.h"

namespace profd::test {

namespace fs = std::filesystem;
using Samples = std::vector<ScriptSample>;

inline Samples Of(const Samples& samples, std::string_view comm) {
  Samples chosen;
  std::ranges::copy_if(samples, std::back_inserter(chosen),
                       [&](const ScriptSample& sample) { return sample.comm == comm; });
  return chosen;
}

inline int CountWith(const Samples& samples, std::string_view part_of_symbol) {
  return static_cast<int>(std::ranges::count_if(samples, [&](const ScriptSample& sample) {
    return std::ranges::any_of(sample.frames, [&](const ScriptFrame& frame) {
      return frame.symbol.find(part_of_symbol) != std::string::npos;
    });
  }));
}

// Tests wait until a workload has twice as many samples.
inline constexpr int kMany = 15;

inline std::string Jq(const std::string& file, const std::string& expression) {
  return std::string(Trim(OutputOf({"jq", "-r", expression, file})));
}

class Symbols : public testing::Test {
 protected:
  // Repeats an export while the daemon says that it is still reading, as on an overloaded machine.
  std::string Export(const std::string& file, const Argv& options = {}) {
    Outcome outcome;
    EXPECT_TRUE(Eventually(
        [&] {
          outcome = daemon_.Ctl(Argv{"snapshot", "-o", file} + Window() + options);
          return outcome.status != 0 || outcome.err.find("ask again later") == std::string::npos;
        },
        4 * kMinute));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return daemon_.dir() / file;
  }

  // Runs spin_a or spin_b, however `command` starts it, until the daemon has its names.
  void RunUntilKnown(const Argv& command, const std::function<void()>& meanwhile = [] {}) {
    Child child(command + Argv{"1000000"});
    ASSERT_TRUE(child.AwaitOutput("ready")) << child.err();
    meanwhile();
    AwaitSamples(child.pid());
  }

  // Of the process or of its child, which is what `unshare --fork` makes.
  void AwaitSamples(int pid) {
    const std::string children =
        ReadFile(fmt::format("/proc/{0}/task/{0}/children", pid)).value_or("");
    const std::string target = children.empty() ? std::to_string(pid) : std::string(Trim(children));
    pids_.insert(pids_.end(), {"--pid", target});
    const Nanos since = WallNow();
    ASSERT_TRUE(Eventually([&] {
      const Outcome outcome =
          daemon_.Ctl({"snapshot", "--since", fmt::format("@{:.3f}", ToSeconds(since)), "--pid",
                       target, "--no-buildid-cache", "--json", "-o", "poll.data"});
      return outcome.status == 0 &&
             std::stoi(Jq(dir_.Write("poll.json", outcome.out), ".samples // 0")) > 2 * kMany;
    }));
    Folded();  // It waits for the workloads' tables.
  }

  // A mount and a pid namespace, with a /tmp of its own that holds `program` as /tmp/app.
  static Argv Container(const std::string& program, const std::string& name) {
    const std::string script =
        "exec 3<\"$1\" && mount -t tmpfs none /tmp && cat <&3 >/tmp/app && exec 3<&- && "
        "chmod +x /tmp/app && ln -s app /tmp/$0 && shift && exec /tmp/$0 \"$@\"";
    return {"unshare", "--mount", "--pid", "--fork", "--kill-child",
            "sh",      "-c",      script,  name,     program};
  }

  // With a build ID that no other test's program has.
  void BuildSpin(const std::string& name, const std::string& option) {
    OutputOf({"cc", option, "-O1", "-DHOT=hot_a", "-Wl,--build-id=uuid", "-I",
              SourcePath("tests/workloads"), "-o", dir_ / name,
              SourcePath("tests/workloads/spin.c")});
  }

  // Returns the command that runs it.
  Argv BuildJavaSpin() {
    OutputOf({"javac", "-J-XX:TieredStopAtLevel=1", "-d", dir_.path(),
              SourcePath("tests/workloads/symbols/Spin.java")});
    return {"java",
            "-XX:+PreserveFramePointer",
            "-XX:+StartAttachListener",
            "-XX:CompileCommand=dontinline,Spin::hotInJava",
            "-cp",
            dir_.path(),
            "Spin"};
  }

  Argv Window() const { return Argv{"--last", "5m"} + pids_; }

  // Unpacks it where perf has no cache but the bundle's.
  std::string Unpack(const std::string& bundle) {
    const std::string folder = dir_ / fmt::format("unpacked-{}", ++unpacked_);
    fs::create_directory(folder);
    const Outcome tar = RunCommand({"tar", "-xf", bundle, "-C", folder});
    EXPECT_EQ(tar.status, 0);
    EXPECT_EQ(tar.err, "");
    return folder;
  }

  Samples FromBundle() { return PerfScript(Unpack(Export("b.tar.zst")) + "/perf.data"); }
  Samples FromPlainSnapshot() { return PerfScript(Export("plain.data")); }
  std::string Folded() { return Must(ReadFile(Export("s.folded"))); }

  // Java stands for a runtime that profd does not read, and that writes its map on request.
  const Argv settings_ = {"sampling.frequency=199", "sampling.runtimes=[]"};
  Daemon daemon_{settings_};
  TempDir dir_;
  Argv pids_;
  int unpacked_ = 0;
};

inline void ExpectOnly(const Samples& samples, const std::string& function,
                       const std::string& other) {
  EXPECT_GT(CountWith(samples, function), kMany) << function;
  EXPECT_EQ(CountWith(samples, other), 0) << other;
}

// A pid namespace and a /tmp of its own.
inline Argv Sandboxed(const Argv& command) {
  return Argv{"unshare", "--mount",      "--pid",
              "--fork",  "--kill-child", "--mount-proc",
              "sh",      "-c",           "mount -t tmpfs none /tmp && exec \"$@\"",
              "sh"} +
         command;
}

}  // namespace profd::test
