// The filters of threads, users and stacks, and narrowing the filter that something was kept with.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lib/query/convert.h"
#include "lib/query/summaries.h"
#include "lib/recording/name_pattern.h"
#include "lib/recording/narrow_filter.h"
#include "support/complaint.h"
#include "support/scene.h"

namespace profd::test {
namespace {

TEST(Patterns, TakeOnlyAStarForOtherText) {
  for (const char* pattern :
       {"abcab", "*", "a*", "*b", "*ca*", "a*b", "ab*ab", "a**c*", "abcab*"}) {
    EXPECT_TRUE(MatchesPattern(pattern, "abcab")) << pattern;
  }
  for (const char* pattern : {"", "abc", "b*", "*a", "abc*cab", "a?cab", "[a]bcab", "*c*c*"}) {
    EXPECT_FALSE(MatchesPattern(pattern, "abcab")) << pattern;
  }
}

TEST(Patterns, MatchALongNameThatTheKernelCut) {
  EXPECT_TRUE(MatchesComm("shop-backup-worker", "shop-backup-wor"));
  EXPECT_TRUE(MatchesComm("shop-backup-worker-*", "shop-backup-wor"));
  EXPECT_FALSE(MatchesComm("*-cleaner", "shop-backup-wor"));
}

TEST(Patterns, MatchAFunctionWithOrWithoutItsParameters) {
  EXPECT_TRUE(MatchesFunction("Cart::Total", "Cart::Total(void (*)(int)) const"));
  EXPECT_TRUE(MatchesFunction("*::Total", "Cart::Total(int)"));
  EXPECT_TRUE(MatchesFunction("Cart::Total(char const*) const", "Cart::Total"));
  EXPECT_TRUE(MatchesFunction("Cart::operator()", "Cart::operator()(int)"));
  EXPECT_FALSE(MatchesFunction("Cart::Total(long)", "Cart::Total(int)"));
  EXPECT_FALSE(MatchesFunction("Cart::operator", "Cart::operator()"));
  EXPECT_FALSE(MatchesFunction("main.", "main.(*Cart).Total"));
  EXPECT_FALSE(MatchesFunction("*(int)", "main"));
}

TEST(Patterns, MatchAFunctionWithoutItsTemplateArguments) {
  EXPECT_TRUE(MatchesFunction("Table::Find", "Table<int, less<int> >::Find<long>"));
  EXPECT_FALSE(MatchesFunction("Table<long>::Find", "Table<int>::Find"));
  EXPECT_FALSE(MatchesFunction("Cart::operator", "Cart::operator<"));
}

const Load kLoads[] = {
    {.comm = "python3", .stack = "main;serve;parse", .pid = 1, .details = {33, "www", "api.py"}},
    {.comm = "python3",
     .stack = "main;serve;read;k:sys_read",
     .pid = 1,
     .tid = 11,
     .thread = "io",
     .details = {33, "www", "api.py"}},
    {.comm = "pypy", .stack = "main;parse", .pid = 2, .details = {1000}},
    {.comm = "kworker", .stack = "k:kthread;k:flush", .pid = 3, .details = {0, "root"}}};

// Each load has one more sample than the one before.
void PlayLoads(Scene& scene, const std::function<bool(int)>& wanted = nullptr) {
  for (int i = 0; i < std::ssize(kLoads); ++i) {
    Load load = kLoads[i];
    load.to = kSecond;
    if (!wanted || wanted(i)) scene.PlayExactly(load, i + 1);
  }
  scene.Seal(kSecond);
}

class Filters : public testing::Test {
 protected:
  Filters() { PlayLoads(scene_); }

  std::string Folded(const Filter& filter) {
    return scene_.Export({ExportFormat::kFolded, filter});
  }

  std::string Warnings(const Filter& filter) {
    const Window window = scene_.Whole();
    const auto answer = Must(SummarizeTop({window, scene_.symbolizer(), filter}, {}));
    return fmt::format("{}", fmt::join(answer.warnings(), "|"));
  }

  const std::string api_ = "python3;main;serve;parse 1\n";
  const std::string io_ = "io;main;serve;read;sys_read 2\n";
  const std::string pypy_ = "pypy;main;parse 3\n";
  Scene scene_;
};

TEST_F(Filters, SelectAThread) { EXPECT_EQ(Folded({.tids = {11}}), io_); }

TEST_F(Filters, SelectAUserByNameOrNumber) {
  EXPECT_EQ(Folded({.users = {"www"}}), io_ + api_);
  EXPECT_EQ(Folded({.users = {"33", "1000"}}), io_ + pypy_ + api_);
}

TEST_F(Filters, SelectNamesByPattern) {
  EXPECT_EQ(Folded({.comms = {"py*"}}), io_ + pypy_ + api_);
  EXPECT_EQ(Folded({.comms = {"*o"}}), io_);
}

TEST_F(Filters, SelectStacksByAnyOfTheirFunctions) {
  EXPECT_EQ(Folded({.functions = {"serve"}}), io_ + api_);
  EXPECT_EQ(Folded({.functions = {"pars*", "sys_read"}}), io_ + pypy_ + api_);
  EXPECT_EQ(Folded({.functions = {"pars"}}), "");
}

TEST_F(Filters, GiveTheKernelsTimeToItsCaller) {
  EXPECT_EQ(Folded({.no_kernel = true}), "io;main;serve;read 2\n" + pypy_ + api_);
}

TEST_F(Filters, ApplyToEveryFormat) {
  const Window window = scene_.Whole();
  const WindowFacts facts = Must(ReadFacts(window));
  for (const ExportFormat format :
       {ExportFormat::kPerf, ExportFormat::kPerfPipe, ExportFormat::kPprof, ExportFormat::kFolded,
        ExportFormat::kHtml, ExportFormat::kBundle}) {
    const auto samples = [&](const Filter& filter) {
      StringSink sink;
      return Must(Export(window, facts, {format, filter}, scene_.symbolizer(), sink)).samples;
    };
    EXPECT_EQ(samples({.functions = {"parse"}}), 4);
    EXPECT_EQ(samples({.no_kernel = true}), 6);
  }
}

TEST_F(Filters, ThatMatchNothingAreExplained) {
  const std::pair<Filter, const char*> cases[] = {
      {{.tids = {9}}, "not a thread ID of the host; the busiest in the window: 3 (kworker)"},
      {{.pids = {11}}, "give --pid 1 or --tid 11"},
      {{.users = {"ww"}}, "--user \"ww\" matches no sample; the nearest in the window: www"},
      {{.comms = {"pyh*"}}, "nearest in the window: py"},
      {{.comms = {"api.py"}}, "it is the script of process 1 (python3), so give --pid 1"},
      {{.functions = {"pasre"}},
       "--function \"pasre\" matches no sample; the nearest in the window: parse"},
      {{.functions = {"sys_*"}, .no_kernel = true}, "leave out --no-kernel"},
      {{.pids = {3}, .no_kernel = true}, "all their frames are the kernel's"}};
  for (const auto& [filter, expected] : cases) EXPECT_TRUE(Mentions(Warnings(filter), expected));
}

TEST_F(Filters, SurviveTheTripToAClientAndBack) {
  const Filter filter{.tids = {8}, .users = {"www"}, .functions = {"f*"}, .no_kernel = true};
  EXPECT_EQ(FilterArguments(Must(FromProto(ToProto(filter)))), FilterArguments(filter));
}

TEST_F(Filters, AreRefusedWithValuesThatSelectNothing) {
  EXPECT_TRUE(Complains(FromProto(ToProto(Filter{.tids = {-1}})), "filter.tids"));
  EXPECT_TRUE(Complains(FromProto(ToProto(Filter{.users = {""}})), "filter.users"));
  EXPECT_TRUE(Complains(FromProto(ToProto(Filter{.functions = {""}})), "filter.functions"));
}

TEST_F(Filters, NarrowToTheStacksThatHaveBothFunctions) {
  EXPECT_EQ(Folded(Must(NarrowFilter({.functions = {"serve"}}, {.functions = {"parse"}}, ""))),
            api_);
}

TEST_F(Filters, NarrowAPatternOrAUserToWhatItHolds) {
  EXPECT_EQ(Folded(Must(NarrowFilter({.comms = {"py*"}}, {.comms = {"pypy"}}, ""))), pypy_);
  EXPECT_EQ(Folded(Must(NarrowFilter({.comms = {"py*"}}, {.comms = {"pyp*"}}, ""))), pypy_);
  EXPECT_EQ(Folded(Must(NarrowFilter({.users = {"www"}}, {.users = {"33"}}, ""))), io_ + api_);
}

TEST_F(Filters, CannotBeWidened) {
  EXPECT_TRUE(Complains(NarrowFilter({.comms = {"pypy"}}, {.comms = {"py*"}}, "bundle"),
                        "this bundle was kept with --comm pypy, so it does not have --comm py*"));
  EXPECT_TRUE(Complains(NarrowFilter({.users = {"www"}}, {.users = {"root"}}, ""), "--user root"));
  EXPECT_TRUE(Complains(NarrowFilter({.tids = {1}}, {.tids = {1, 2}}, ""), "not have --tid 2"));
}

TEST_F(Filters, OnceNarrowedNeedOnlyWhatWasKept) {
  const Filter filters[] = {{},
                            {.comms = {"py*"}},
                            {.comms = {"python3"}},
                            {.comms = {"*o*"}},
                            {.comms = {"io"}},
                            {.tids = {11, 2}},
                            {.users = {"www"}},
                            {.users = {"1000"}},
                            {.users = {"33", "root"}},
                            {.functions = {"serve"}},
                            {.functions = {"parse", "flush"}},
                            {.functions = {"sys_read"}},
                            {.no_kernel = true}};
  for (const Filter& kept : filters) {
    Scene file;
    PlayLoads(file, [&](int i) {
      return Folded(kept).find(fmt::format(" {}\n", i + 1)) != std::string::npos;
    });
    for (const Filter& asked : filters) {
      const Result<Filter> both = NarrowFilter(kept, asked, "bundle");
      if (!both.ok()) continue;
      EXPECT_EQ(file.Export({ExportFormat::kFolded, *both}), Folded(*both))
          << fmt::format("{}", fmt::join(FilterArguments(*both), " "));
    }
  }
}

}  // namespace
}  // namespace profd::test
