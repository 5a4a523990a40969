// Source lines and inlined functions, from real compilers and Debian's debuginfod.
#include <sched.h>

#include <csignal>
#include <filesystem>
#include <regex>

#include "e2e/waits/stage.h"

namespace profd::test {
namespace {

class Lines : public Stage {
 protected:
  Lines() : Stage({"sampling.frequency=499", "waits.frequency=0"}) {}

  // The script makes ./app from $source.
  void Build(const std::string& extension, const std::string& script) {
    source_ = SourcePath("tests/workloads/symbols/lines." + extension);
    OutputOf({"env", "source=" + source_, "bash", "-ec", script}, desk_.path());
  }

  // Returns the selection of its samples, once it has exited.
  Argv Run() {
    const Player program(Argv{desk_ / "app"});
    const Argv selection = Next(kSecond) + program.Filter();
    Ask(Argv{"top"} + selection);
    return selection;
  }

  Json Hottest(const Argv& selection) const {
    return Ask(Argv{"top", "--by", "line"} + selection)["top"]["rows"][0];
  }

  void ExpectTheHotLine(const Argv& selection) const {
    const std::string text = Must(ReadFile(source_));
    const Json row = Hottest(selection);
    EXPECT_TRUE(Mentions(row["name"].get<std::string>(), "innermost"));
    EXPECT_EQ(row["file"], source_);
    EXPECT_EQ(row["line"], 1 + std::ranges::count(text.substr(0, text.find("The hot line")), '\n'));
  }

  std::string source_;
};

struct Recipe {
  std::string name, extension, script;
};
void PrintTo(const Recipe& recipe, std::ostream* out) { *out << recipe.name; }

constexpr char kCompile[] = "gcc -O2 -g -Wl,--build-id=uuid -o app $source; ";
const std::string kSplit = "objcopy --only-keep-debug app app.debug; strip app; ";

class Built : public Lines, public testing::WithParamInterface<Recipe> {};

TEST_P(Built, HasItsLinesAndInlinedFunctions) {
  Build(GetParam().extension, GetParam().script);
  const Argv selection = Run();
  ExpectTheHotLine(selection);
  const std::regex inlined("main[^;]*;[^;]*between[^;]*;[^;]*innermost");
  EXPECT_TRUE(std::regex_search(
      Must(ReadFile(daemon_.Snapshot(selection + Argv{"--inline"}, "i.folded"))), inlined));
  EXPECT_FALSE(std::regex_search(Must(ReadFile(daemon_.Snapshot(selection, "s.folded"))), inlined));
  const std::string pprof = OutputOf({"go", "tool", "pprof", "-symbolize=none", "-top", "-lines",
                                      daemon_.Snapshot(selection, "s.pb.gz")});
  EXPECT_TRUE(std::regex_search(pprof, std::regex(R"(innermost\S* \S*lines\.\w+:\d+ \(inline\))")))
      << pprof;
}

INSTANTIATE_TEST_SUITE_P(
    , Built,
    testing::Values(
        Recipe{"Gcc", "c", kCompile},
        Recipe{"Cpp", "c", "g++ -x c++ -O2 -g -flto -no-pie -o app $source"},
        Recipe{"Dwarf4", "c", "gcc -O2 -gdwarf-4 -o app $source"},
        Recipe{"Clang", "c", "clang-19 -O2 -g -fuse-ld=lld -o app $source"},
        Recipe{"Zlib", "c", "gcc -O2 -g -gz=zlib -o app $source"},
        Recipe{"Zstd", "c", kCompile + std::string("objcopy --compress-debug-sections=zstd app")},
        Recipe{"DebugLink", "c", kCompile + kSplit + "objcopy --add-gnu-debuglink=app.debug app"},
        Recipe{"Dwz", "c", kCompile + std::string("cp app twin; dwz -m $PWD/shared app twin")},
        Recipe{"Rust", "rs", "rustc -O -g -o app $source"},
        Recipe{"Go", "go",
               "GOCACHE=$PWD/cache GOPATH=$PWD/go CGO_ENABLED=0 go build -o app $source"}),
    testing::PrintToStringParamName());

TEST_F(Lines, StayInCapturesAndBundlesOnceTheBinaryIsGone) {
  Build("c", kCompile);
  const Argv selection = Run();
  const std::string id = Ask(Argv{"snapshot", "--keep"} + selection)["capture"]["id"];
  const std::string bundle = daemon_.Snapshot(selection, "b.tar.zst");
  std::filesystem::remove(desk_ / "app");
  ExpectTheHotLine({"--capture", id});
  ExpectTheHotLine({"-i", bundle});
  EXPECT_TRUE(Ends(daemon_.Ctl(Argv{"top", "--by", "line"} + selection), 0, "no source lines"));
  EXPECT_EQ(Hottest(selection)["name"], "main");
}

TEST_F(Lines, AreNotTakenFromOtherCodeWithTheSameBuildId) {
  const std::string options =
      " -O2 -g -Wl,--build-id=0x1234567812345678 -o new; cat new >app; chmod +x app";
  Build("c", "gcc $source" + options);
  const Argv selection = Run();
  Build("c", "sed s/100000/100001/ $source >other.c; gcc other.c" + options);
  EXPECT_EQ(Hottest(selection).value("line", 0), 0);
}

TEST_F(Lines, ComeFromDebuginfodOnlyOnceItIsSet) {
  Build("c", kCompile + kSplit + "mkdir served; mv app.debug served");
  const std::string port = "8002";
  // It cannot be told to listen on loopback alone, so it shares a private network with the daemon.
  ASSERT_EQ(unshare(CLONE_NEWNET), 0);
  OutputOf({"ip", "link", "set", "lo", "up"});
  const Child server({"env", "-u", "DEBUGINFOD_URLS", "debuginfod", "-p", port, "-d",
                      desk_ / "index", "-F", desk_ / "served"});
  const std::string url = "http://127.0.0.1:" + port;
  ASSERT_TRUE(Eventually([&] {
    return RunCommand({"curl", "-s", "--noproxy", "*", url + "/metrics"})
               .out.find("found_debuginfo_total{source=\"files\"} 1") != url.npos;
  }));
  const Argv selection = Run();
  EXPECT_EQ(Hottest(selection).value("line", 0), 0);

  setenv("no_proxy", "*", 1);
  const Argv settings = {"symbols.debuginfod=[\"" + url + "\"]"};
  daemon_.Stop(SIGTERM);
  daemon_.Start(settings);
  ExpectTheHotLine(selection);
  const Player again(Argv{desk_ / "app"});
  EXPECT_TRUE(Eventually([&] {
    return daemon_.Ctl(Argv{"top", "--last", "1s"} + again.Filter()).out.find(" main\n") !=
           url.npos;
  }));

  server.Signal(SIGKILL);
  daemon_.Stop(SIGTERM);
  daemon_.Start(settings);
  ExpectTheHotLine(selection);
  daemon_.Stop(SIGTERM);
  daemon_.Start();
  EXPECT_EQ(Must(ListDirectory(daemon_.state_dir() + "/debuginfod")), Argv());
}

}  // namespace
}  // namespace profd::test
