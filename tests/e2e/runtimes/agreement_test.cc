// Real programs, profiled at once by profd and by their runtime's own profiler.
#include <fmt/ranges.h>

#include "e2e/runtimes/fixture.h"

namespace profd::test {
namespace {

using Totals = std::map<std::string, double>;

std::vector<std::string> Top(const Totals& totals, size_t count) {
  std::vector<std::string> names;
  for (const auto& [name, total] : totals) names.push_back(name);
  std::ranges::stable_sort(names, std::greater(),
                           [&](const auto& name) { return totals.at(name); });
  names.resize(count);
  return names;
}

// Further down the list too, each function must have about the same share.
void ExpectAgreement(Totals ours, Totals theirs) {
  const std::vector<std::string> our_top = Top(ours, 5);
  const std::vector<std::string> their_top = Top(theirs, 5);
  fmt::print("profd: {}\nits own: {}\n", fmt::join(our_top, " "), fmt::join(their_top, " "));
  EXPECT_GE(std::ranges::count_if(
                our_top, [&](const auto& name) { return std::ranges::count(their_top, name) > 0; }),
            4);
  for (const std::string& name : Top(theirs, 15)) {
    EXPECT_NEAR(ours[name] / ours[our_top[0]], theirs[name] / theirs[their_top[0]], 0.15) << name;
  }
}

// Each match of `pattern` is a function, which its groups name.
Totals TotalsOf(const Stacks& stacks, const std::regex& pattern, const char* format) {
  Totals totals;
  for (const auto& [frames, count] : stacks) {
    std::set<std::string> names;
    for (const std::string& frame : frames) {
      if (std::smatch found; std::regex_match(frame, found, pattern))
        names.insert(found.format(format));
    }
    for (const std::string& name : names) totals[name] += count;
  }
  return totals;
}

class QuietAgreement : public Runtimes {
 protected:
  Stacks Record(const Argv& command) {
    Child program(command, desk_.path());
    const Argv filter = {"--pid", std::to_string(program.pid()), "--last", "5m"};
    const Outcome outcome = program.Wait();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return Folded(filter);
  }
};

TEST_F(QuietAgreement, Lib2to3WithCProfile) {
  // Python 3.13 has no lib2to3, which lives on as fissix.
  const bool has_own = RunCommand({"/usr/bin/python3", "-c", "import lib2to3.main"}).status == 0;
  const std::string library(
      Trim(OutputOf({"/usr/bin/python3", "-c", "import os; print(os.path.dirname(os.__file__))"})));
  const Stacks stacks =
      Record({"/usr/bin/python3", "-B", "-m", "cProfile", "-o", "own.prof", "-m",
              has_own ? "lib2to3" : "fissix", "--no-diffs", library + "/_pydecimal.py",
              library + "/argparse.py", library + "/inspect.py"});
  // cProfile has no class names, and does not see itself or what starts the program.
  Totals ours =
      TotalsOf(stacks, std::regex(R"(py::(?:.*\.)?(\w+):.*/(?:lib2to3|fissix)/(.*))"), "$2:$1");
  Totals theirs;
  const std::string rows = OutputOf({"/usr/bin/python3", "-c", R"(
import pstats
for (file, _, name), row in pstats.Stats("own.prof").stats.items():
    file = file.replace("/fissix/", "/lib2to3/")
    if "/lib2to3/" in file and name.isidentifier():
        print(file.split("/lib2to3/")[1] + ":" + name, row[3]))"},
                                    desk_.path());
  for (std::string_view row : Split(Trim(rows), '\n')) {
    // Of two methods with one name, one often calls the other.
    double& total = theirs[std::string(TakeWord(row))];
    total = std::max(total, std::stod(std::string(row)));
  }
  ExpectAgreement(std::move(ours), std::move(theirs));
}

TEST_F(QuietAgreement, JavacWithFlightRecorder) {
  OutputOf({SourcePath("tests/workloads/runtimes/java_sources.sh"), desk_.path(), "600"});
  Stacks stacks = Record({"javac", "-J-XX:FlightRecorderOptions=stackdepth=1024",
                          "-J-XX:StartFlightRecording=filename=own.jfr,settings=profile", "-d",
                          "classes", "Many.java"});
  const std::regex method(R"(com\.sun\.tools\.javac\.(.*))");
  Stacks own;
  const Json recording =
      Json::parse(OutputOf({"jfr", "print", "--json", "--stack-depth", "1024", "--events",
                            "jdk.ExecutionSample", desk_ / "own.jfr"}),
                  [](int, Json::parse_event_t event, const Json& parsed) {
                    return event != Json::parse_event_t::key ||
                           (parsed != "classLoader" && parsed != "package");
                  });
  for (const Json& event : recording["recording"]["events"]) {
    std::vector<std::string> frames;
    for (const Json& frame : event["values"]["stackTrace"]["frames"]) {
      std::string name = frame["method"]["type"]["name"];
      std::ranges::replace(name, '/', '.');
      frames.push_back(name + "." + frame["method"]["name"].get<std::string>());
    }
    ++own[frames];
  }
  ExpectAgreement(TotalsOf(stacks, method, "$1"), TotalsOf(own, method, "$1"));
}

}  // namespace
}  // namespace profd::test
