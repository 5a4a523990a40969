#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <string>

namespace profd::test {

// In the columns of bench.py.
inline void PrintRow(const std::string& measure, const std::string& value,
                     const std::string& target = "", const std::string& verdict = "") {
  fmt::print("{:<52} {:>14}  {:<24} {}\n", measure, value, target, verdict);
  fflush(stdout);
}

inline bool Judge(const std::string& measure, const std::string& value, const std::string& target,
                  bool met) {
  PrintRow(measure, value, target, met ? "ok" : "MISSED");
  return met;
}

// `run` says whether all targets were met.
inline int ExitStatusOf(const char* program, bool (*run)()) {
  try {
    return run() ? 0 : 1;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}: {}\n", program, error.what());
    return 1;
  }
}

}  // namespace profd::test
