#include "e2e/waits/stage.h"

namespace profd::test {
namespace {

using UntouchedPages = Stage;

TEST_F(UntouchedPages, DoNotCutAThreadsStacksForLong) {
  const std::string source = desk_.Write("gap.c", R"(
      #include <stdio.h>
      void inner(void) {
        volatile char gap[20000];
        for (;;) snprintf((char*)gap, 64, "%f", 1.5);
      }
      int main(void) { puts("ready"); fflush(stdout); inner(); })");
  OutputOf({"musl-gcc", "-O1", "-fno-inline", "-fno-builtin", "-o", desk_ / "gap", source});
  const Player program(Argv{desk_ / "gap"});
  std::string folded;
  EXPECT_TRUE(Eventually([&] {
    folded = Must(ReadFile(daemon_.Snapshot(Next(kSecond / 2) + program.Filter(), "s.folded")));
    return std::ranges::all_of(Split(Trim(folded), '\n'), [](std::string_view stack) {
      return stack.starts_with("gap;_start;") && stack.find(";main;inner") != stack.npos;
    });
  })) << folded;
}

}  // namespace
}  // namespace profd::test
