#pragma once

#include <gtest/gtest.h>

#include <string_view>

namespace profd::test {

inline testing::AssertionResult Mentions(std::string_view text, std::string_view part) {
  if (text.find(part) != text.npos) return testing::AssertionSuccess() << "found in: " << text;
  return testing::AssertionFailure() << "no \"" << part << "\" in: " << text;
}

// That a Result or Status is an error whose message has this part.
template <typename Outcome>
testing::AssertionResult Complains(const Outcome& outcome, std::string_view part) {
  if (outcome.ok()) return testing::AssertionFailure() << "it was accepted";
  return Mentions(outcome.error().message, part);
}

}  // namespace profd::test
