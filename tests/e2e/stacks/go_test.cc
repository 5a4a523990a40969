// Go programs, whose stacks switch between the goroutine's and the thread's.
#include <optional>
#include <regex>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "support/check.h"
#include "support/daemon.h"

namespace profd::test {
namespace {

constexpr size_t kEnoughOfGo = 20;
const std::string kAnyC = "[^;]+";  // A stripped program has no names for its C functions.
const std::string kInC = "runtime.asmcgocall(;" + kAnyC + "){7,8}";
const std::string kInCLeaf = R"(;([^;]+);\1;\1;[^;]+;[^;]+$)";

struct GoBuild {
  std::string name;
  std::string compiler;
  Argv options;
};

void PrintTo(const GoBuild& build, std::ostream* out) { *out << build.name; }

class GoProgram : public testing::TestWithParam<GoBuild> {
 protected:
  GoProgram(const std::string& source, const std::string& cgo) {
    OutputOf(Argv{"env", "GOCACHE=" + BuildPath("go-cache"), "GOFLAGS=", "GOTOOLCHAIN=local",
                  "CGO_ENABLED=" + cgo, "CC=gcc", GetParam().compiler, "build", "-o", dir_ / "go"} +
             GetParam().options + Argv{SourcePath("tests/workloads/stacks/" + source)});
    daemon_.emplace();
  }

  // Of the samples whose stack, outermost first, has `among`, all are `whole`. Both are patterns.
  void ExpectStacks(const std::string& mode, const std::string& among, const std::string& whole) {
    Child child({dir_ / "go", mode, "250"});
    const std::string pid = std::to_string(child.pid());
    ASSERT_EQ(child.Wait().status, 0);
    const std::string folded =
        Must(ReadFile(daemon_->Snapshot({"--last", "10m", "--pid", pid}, mode + ".folded")));
    const std::regex selected(among);
    const std::regex expected("go;" + whole);
    const std::regex suffix(R"(\.abi0)");
    size_t count = 0;
    size_t cut_short = 0;
    for (const std::string_view line : Split(folded, '\n')) {
      const size_t space = line.rfind(' ');
      const std::string stack = std::regex_replace(std::string(line.substr(0, space)), suffix, "");
      // A signal's handler has a stack of its own.
      if (!std::regex_search(stack, selected) || stack.find("sigtramp") != std::string::npos)
        continue;
      const size_t samples = ParseInteger<size_t>(line.substr(space + 1)).value();
      // Around a call of duffzero, it keeps its frame pointer below the stack that is copied.
      if (IsDebians() && stack.starts_with("go;runtime.systemstack;")) {
        cut_short += samples;
        continue;
      }
      count += samples;
      EXPECT_TRUE(std::regex_match(stack, expected)) << line << "\ninstead of\n" << whole;
    }
    EXPECT_GE(count, kEnoughOfGo) << mode << ":\n" << folded;
    EXPECT_LT(cut_short, count / 4) << mode;
  }

  bool IsDebians() const { return GetParam().compiler == "go"; }

  TempDir dir_;
  std::optional<Daemon> daemon_;
};

class PureGo : public GoProgram {
 protected:
  PureGo() : GoProgram("paths.go", "0") {}
};

TEST_P(PureGo, StacksAreWhole) {
  const std::string main = "runtime.goexit;runtime.main;main.main;";
  ExpectStacks("plain", "main.leaf$", main + "main.outer;main.leaf");
  ExpectStacks("deep", "main.leaf$", main + "(main.descend;){60}main.outer;main.leaf");
}

INSTANTIATE_TEST_SUITE_P(
    Builds, PureGo,
    testing::Values(GoBuild{"Go126Stripped", "go1.26", {"-ldflags=-s -w"}},
                    GoBuild{"Go126StrippedPie", "go1.26", {"-buildmode=pie", "-ldflags=-s -w"}}),
    testing::PrintToStringParamName());

class Cgo : public GoProgram {
 protected:
  Cgo() : GoProgram("paths_cgo.go", "1") {}
};

TEST_P(Cgo, StacksCrossEverySwitch) {
  const std::string main = "runtime.goexit;runtime.main;main.main;";
  // Until Go 1.21, a switch sets up no frame, and the return address of its caller is not sampled.
  const auto since_121 = [&](const std::string& frame) { return IsDebians() ? "" : frame + ";"; };

  ExpectStacks("leaf", "main.leaf$", main + "main.spend;main.leaf");
  ExpectStacks(
      "c", kInCLeaf,
      main + "main.spend;main.inC;main._Cfunc_c_outer;" + since_121("runtime.cgocall") + kInC);
  ExpectStacks("system", "systemstack;runtime.callers.func1",
               main + "main.spend;main.onSystemStack;(runtime.Callers;)?" +
                   since_121("runtime.callers") + "runtime.systemstack;runtime.callers.func1.*");
  ExpectStacks("vdso", "time.now;(?!runtime.asyncPreempt)",
               main + "main.spend;main.inVdso;time.Now;(time.runtimeNow;)?time.now;.*");

  const std::string callback =
      "runtime.cgocallback;(runtime.cgocallbackg;)+runtime.cgocallbackg1;_cgoexp_\\w+_goCallback;"
      "(main.goCallback;)?main.spend;main.leaf";
  if (IsDebians()) {
    ExpectStacks("callback", "main.leaf$", kAnyC + ";crosscall2;" + callback);
    return;
  }
  ExpectStacks(
      "callback", "main.leaf$",
      main + "main._Cfunc_c_calls_go;runtime.cgocall;runtime.systemstack_switch;" + callback);
  ExpectStacks("thread", "main.leaf$", "runtime.goexit;" + callback);
}

TEST_P(Cgo, StacksEndWhereTheWayBackIsLost) {
  ExpectStacks("clobbering", kInCLeaf, kInC);
  ExpectStacks("nested", kInCLeaf,
               (IsDebians() ? kAnyC + ";" : "") + "crosscall2;runtime.cgocallback;.*;main.inC;.*");
}

INSTANTIATE_TEST_SUITE_P(
    Builds, Cgo,
    testing::Values(GoBuild{"Debians", "go", {}}, GoBuild{"Go126", "go1.26", {}},
                    GoBuild{"Go126Stripped", "go1.26", {"-ldflags=-s -w"}},
                    GoBuild{"Go126StrippedPie", "go1.26", {"-buildmode=pie", "-ldflags=-s -w"}},
                    GoBuild{"Go126StrippedPieByLld",
                            "go1.26",
                            {"-buildmode=pie", "-ldflags=-s -w -extldflags=-fuse-ld=lld"}}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace profd::test
