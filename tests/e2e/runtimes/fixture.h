// The programs of tests/workloads/runtimes, and a judge of their stacks.
#pragma once

#include <map>
#include <regex>
#include <set>

#include "e2e/waits/stage.h"

namespace profd::test {

inline constexpr char kSecret[] = "planted-secret";

// The innermost last. Each of them is printed with the number of its samples.
using Stacks = std::map<std::vector<std::string>, int>;

inline Stacks ReadFolded(const std::string& file) {
  const std::string text = Must(ReadFile(file));
  EXPECT_EQ(text.find(kSecret), text.npos);
  Stacks stacks;
  for (const std::string_view line : Split(text, '\n')) {
    if (line.empty()) continue;
    const auto frames = Split(line.substr(0, line.rfind(' ')), ';');
    stacks[{frames.begin(), frames.end()}] +=
        ParseInteger<int>(line.substr(line.rfind(' ') + 1)).value();
  }
  return stacks;
}

inline int LineOf(const std::string& workload, std::string_view text) {
  const std::string source = Must(ReadFile(SourcePath("tests/workloads/runtimes/" + workload)));
  return 1 + static_cast<int>(std::ranges::count(source.substr(0, source.find(text)), '\n'));
}

inline Argv PythonGraph(const std::string& scene) {
  return {SourcePath("tests/workloads/runtimes/graph.py"), scene, WorkloadPath("libbridge.so")};
}

inline Argv JavaGraph(const TempDir& dir, const std::string& scene) {
  OutputOf({"javac", "-J-XX:TieredStopAtLevel=1", "--release", "11", "-d", dir.path(),
            SourcePath("tests/workloads/runtimes/Graph.java")});
  return {"-cp", dir.path(), "Graph", scene, WorkloadPath("libbridge.so")};
}

// For each thread, the paths of do_ functions that it runs, without that prefix. "gen" stands for
// the generation that the thread is named after.
using CallGraph = std::multimap<std::string, std::string>;

inline std::string Repeated(const std::string& words, int times) {
  std::string all;
  while (times-- > 0) all += words;
  return all;
}

// A stack is right if it reaches the thread's entry, has no unknown frame, and is on a path.
inline void ExpectCallGraph(const Stacks& stacks, const CallGraph& graph) {
  const std::regex own(R"(^(?:py::(?:\w+\.)?|[\w$]+\.|(?=do_native))do_(\w+))");
  int all = 0;
  int right = 0;
  std::map<std::string, int> right_by_path;
  std::string others;
  for (const auto& [frames, count] : stacks) {
    const std::string thread = std::regex_replace(frames[0], std::regex(R"(^gen\d+)"), "gen");
    const auto [first, last] = graph.equal_range(thread);
    if (first == last) continue;
    std::string path;
    bool whole =
        frames.size() > 1 && (frames[1] == "_start" || frames[1].find("clone") != path.npos);
    for (const std::string& frame : frames) {
      whole &= frame != "py::[unknown]" && frame != "[unknown method]";
      std::smatch found;
      if (!std::regex_search(frame, found, own)) continue;
      const std::string name = (found[1] == frames[0] ? thread : found[1].str()) + " ";
      path += name;
      const auto has_it = [&](const auto& known) {
        return (" " + known.second + " ").find(" " + name) != path.npos;
      };
      EXPECT_TRUE(std::any_of(first, last, has_it)) << frames[0] << " did not run " << frame;
    }
    const auto leads_to = [&](const auto& known) { return (known.second + " ").starts_with(path); };
    all += count;
    if (whole && std::any_of(first, last, leads_to)) {
      right += count;
      right_by_path[thread + " " + path] += count;
    } else {
      others += fmt::format("{} {} {}\n", count, frames[0], path.substr(0, 80));
    }
  }
  EXPECT_GT(all, 500);
  EXPECT_GE(right, 0.95 * all) << others;
  for (const auto& [thread, path] : graph) {
    EXPECT_GT(right_by_path[thread + " " + path + " "], 0) << thread << " " << path;
  }
  fmt::print("{} of {} samples have the right stack\n", right, all);
}

class Runtimes : public Stage {
 protected:
  explicit Runtimes(const Argv& settings = {}) : Stage(Argv{"sampling.frequency=499"} + settings) {}

  // Until a frame that `pattern` matches is among the program's latest samples.
  void AwaitFrame(const Argv& filter, const std::string& pattern) const {
    const Argv top = Argv{"top", "--last", "1s", "--limit", "2000", "--sort", "total"} + filter;
    ASSERT_TRUE(Eventually(
        [&] { return std::regex_search(daemon_.Ctl(top).out, std::regex(pattern)); }, kMinute))
        << daemon_.StatusText(".runtimes");
  }

  Stacks Folded(const Argv& selection) const {
    return ReadFolded(daemon_.Snapshot(selection, "stacks.folded"));
  }

  // The hottest row of `top --by line` in a function whose name has `part`.
  Json HottestLine(const Argv& selection, std::string_view part) const {
    const Json top = Ask(Argv{"top", "--by", "line"} + selection)["top"];
    for (const Json& row : top["rows"]) {
      if (row["name"].get<std::string>().find(part) != std::string::npos) return row;
    }
    return {};
  }
};

}  // namespace profd::test
