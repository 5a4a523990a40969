// Asks a daemon about what it holds.
#pragma once

#include <cstdint>
#include <string>

#include "lib/base/text.h"
#include "support/check.h"
#include "support/daemon.h"

namespace profd::test {

inline std::string Jq(const Daemon& daemon, const std::string& json, const std::string& query) {
  return std::string(Trim(OutputOf({"jq", "-r", query, daemon.dir().Write("query.json", json)})));
}

// A jq expression over `list --json`.
inline std::string Listed(const Daemon& daemon, const std::string& query) {
  return Jq(daemon, OutputOf(daemon.Profctl({"list", "--json"})), ".captures // [] | " + query);
}

// Runs `snapshot --keep` and returns the ID.
inline std::string Keep(const Daemon& daemon, const Argv& arguments) {
  return std::string(Trim(OutputOf(daemon.Profctl(Argv{"snapshot", "--keep"} + arguments))));
}

// The output of `snapshot` or `get` as folded stacks.
inline std::string Folded(const Daemon& daemon, const Argv& command) {
  return OutputOf(daemon.Profctl(command + Argv{"--format", "folded", "-o", "-"}));
}

// The samples of the folded lines that have `part`.
inline uint64_t CountIn(std::string_view folded, std::string_view part) {
  uint64_t count = 0;
  for (const std::string_view line : Split(folded, '\n')) {
    if (line.find(part) == std::string_view::npos) continue;
    count += ParseInteger<uint64_t>(line.substr(line.rfind(' ') + 1)).value_or(0);
  }
  return count;
}

// Settings that keep the daemon light, since these tests are about what becomes of the samples.
inline Argv Light(const Argv& settings = {}) {
  return Argv{"sampling.frequency=199", "sampling.stacks=fp"} + settings;
}

// A finished run of spin_a whose binary is gone.
struct Spin {
  Argv filter;
  uint64_t samples = 0;
  uint64_t hot_samples = 0;

  // Whether the output of `snapshot` or `get` has all its samples, with their names.
  testing::AssertionResult IsWholeIn(const Daemon& daemon, const Argv& command) const {
    const std::string folded = Folded(daemon, command + filter);
    if (CountIn(folded, "") == samples && CountIn(folded, "hot_a") == hot_samples) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure()
           << "expected " << samples << " samples, " << hot_samples << " in hot_a:\n"
           << folded;
  }
};

inline Spin SpinAndVanish(const Daemon& daemon) {
  const std::string copy = daemon.dir().Copy(WorkloadPath("spin_a"), "spin_a");
  Child child({copy, "300"});
  child.Wait();
  Spin spin{{"--pid", std::to_string(child.pid())}};
  EXPECT_TRUE(Eventually([&] {
    const std::string folded = Folded(daemon, Argv{"snapshot", "--last", "10m"} + spin.filter);
    spin.samples = CountIn(folded, "");
    spin.hot_samples = CountIn(folded, "hot_a");
    return spin.hot_samples > 20;
  }));
  unlink(copy.c_str());
  return spin;
}

}  // namespace profd::test
