// What the tests of profctl share.
#pragma once

#include <algorithm>
#include <string>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "support/check.h"
#include "support/complaint.h"
#include "support/daemon.h"

namespace profd::test {

// An empty working directory, so that any file that profctl leaves behind shows.
class Desk : public TempDir {
 public:
  Argv Files() const {
    Argv names = Must(ListDirectory(path()));
    std::ranges::sort(names);
    return names;
  }

  std::string Read(std::string_view name) const { return Must(ReadFile(*this / name)); }
};

inline testing::AssertionResult Ends(const Outcome& outcome, int status,
                                     std::string_view saying = "") {
  if (outcome.status == status) return Mentions(outcome.err, saying);
  return testing::AssertionFailure() << "the status is " << outcome.status << ":\n" << outcome.err;
}

inline std::string Jq(const std::string& json, const std::string& expression) {
  const TempDir dir;
  return std::string(Trim(OutputOf({"jq", "-rc", expression, dir.Write("input", json)})));
}

// For words with no single quote.
inline std::string ShellLine(const Argv& argv) {
  std::string line;
  for (const std::string& word : argv) line += "'" + word + "' ";
  return line;
}

// All that it writes then comes back as standard output.
inline Argv OnTerminal(const Argv& argv) {
  return {"env",      "TERM=xterm", "SHELL=/bin/sh", "script", "-qec", "exec " + ShellLine(argv),
          "/dev/null"};
}

}  // namespace profd::test
