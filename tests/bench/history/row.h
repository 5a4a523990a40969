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

}  // namespace profd::test
