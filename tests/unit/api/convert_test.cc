#include "lib/query/convert.h"

#include <google/protobuf/text_format.h>

#include <cctype>

#include "lib/output/snapshot.h"
#include "support/check.h"

namespace profd::test {
namespace {

template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

TEST(Convert, AnEmptyWindowIsTheLastHalfMinuteOfAnyBoot) {
  const WindowSpec spec = Must(FromProto(v1::Window()));
  EXPECT_EQ(spec.last, 30 * kSecond);
  EXPECT_FALSE(spec.wall_since || spec.wall_until || spec.boot);
  EXPECT_EQ(Must(FromProto(Parse<v1::Window>("boot: 0"))).boot, 0);
}

TEST(Convert, RefusesTimesThatWouldOverflowOrContradict) {
  for (const char* text :
       {"last { seconds: -1 }", "last { nanos: -1 }", "last { nanos: 1000000000 }",
        "after { seconds: 9223372036854775807 }", "since { seconds: 253402300799 }",
        "last { seconds: 1 } since { seconds: 1 }", "command { id: 1 }"}) {
    const auto spec = FromProto(Parse<v1::Window>(text));
    ASSERT_FALSE(spec.ok()) << text;
    EXPECT_EQ(spec.error().code, Code::kInvalidArgument);
  }
}

TEST(Convert, ATimestampBefore1970IsStillWellFormed) {
  const auto timestamp = ToTimestamp(-kSecond / 4);
  EXPECT_EQ(timestamp.seconds(), -1);
  EXPECT_EQ(timestamp.nanos(), 750'000'000);
}

TEST(Convert, ANameSurvivesTheTripToAClientAndBack) {
  const Filter filter{.comms = {"a\nb", "\xff\x1b[0m", "", R"(a\x2db)", "\\x"}};
  const v1::Filter message = ToProto(filter);
  EXPECT_EQ(message.comms(0), R"(a\x0ab)");
  EXPECT_EQ(Must(FromProto(message)).comms, filter.comms);
}

TEST(Convert, BoundsFiltersAndLabels) {
  EXPECT_FALSE(FromProto(Parse<v1::Filter>("pids: -2")).ok());
  EXPECT_FALSE(FromProto(Parse<v1::Filter>("cgroups: ''")).ok());
  v1::Filter filter;
  for (int pid = 0; pid < 1024; ++pid) filter.add_pids(pid);
  EXPECT_TRUE(FromProto(filter).ok());
  filter.add_pids(1024);
  EXPECT_FALSE(FromProto(filter).ok());

  EXPECT_FALSE(FromProto(ToProto(Labels{{"", "x"}})).ok());
  EXPECT_FALSE(FromProto(ToProto(Labels{{"a", std::string(1025, 'x')}})).ok());
  EXPECT_FALSE(FromProto(static_cast<v1::Format>(99)).ok());
}

TEST(Convert, EachCauseOfAHoleHasItsOwnNameInTheApi) {
  for (size_t number = 0; number < kHoleCauses; ++number) {
    const auto cause = static_cast<HoleCause>(number);
    std::string expected = "HOLE_CAUSE_";
    for (const char letter : NameOf(cause)) expected += static_cast<char>(std::toupper(letter));
    EXPECT_EQ(v1::HoleCause_Name(ToProto(Hole{cause}, 0).cause()), expected);
  }
}

TEST(Convert, CoverageListsAThousandHolesInWallTime) {
  const Window window{"boot", kSecond, 9 * kSecond, 100 * kSecond};
  WindowFacts facts;
  EXPECT_TRUE(ToCoverage(window, facts).complete());
  facts.holes.assign(1003, {HoleCause::kCpuOffline, 2 * kSecond, 3 * kSecond, 0});
  const v1::Coverage coverage = ToCoverage(window, facts);
  EXPECT_FALSE(coverage.complete());
  EXPECT_EQ(coverage.holes_size(), 1000);
  EXPECT_EQ(coverage.holes_omitted(), 3U);
  EXPECT_EQ(coverage.holes(0).start().seconds(), 102);
  EXPECT_TRUE(coverage.holes(0).has_cpu());
}

TEST(Convert, APathThatIsNotTextIsAlsoGivenExactly) {
  const v1::Binary binary = ToProto(ShownBinary{{{BinaryKind::kFile, "/a\xff"}}});
  EXPECT_EQ(binary.kind(), v1::BINARY_KIND_FILE);
  EXPECT_EQ(binary.path(), R"(/a\xff)");
  EXPECT_EQ(binary.raw_path(), "/a\xff");
}

}  // namespace
}  // namespace profd::test
