// Figures, names and call paths as top and diff print them.
#include <gtest/gtest.h>

#include "client/console.h"
#include "client/figures.h"
#include "client/fitting.h"
#include "client/top_text.h"
#include "lib/base/text.h"
#include "lib/recording/name_pattern.h"
#include "support/complaint.h"

namespace profd::client {
namespace {

using Names = std::vector<std::string>;
using test::Mentions;

TEST(Figures, HaveThePrecisionOfTheLargestInTheirColumn) {
  EXPECT_EQ(RateFormat(12.5)(12.5), "12.50");
  EXPECT_EQ(RateFormat(12.5)(0.034), "0.03");
  EXPECT_EQ(RateFormat(0.05)(0.004), "0.004");
  EXPECT_EQ(RateFormat(2500)(31.2), "31");
  EXPECT_EQ(RateFormat(2.5e6)(40'000), "0.04M");
}

TEST(Figures, TellALittleFromNothing) {
  EXPECT_EQ(RateFormat(1)(0), "0.00");
  EXPECT_EQ(RateFormat(1)(0.0001), "<0.01");
  EXPECT_EQ(FormatPercent(0), "0.0%");
  EXPECT_EQ(FormatPercent(0.01), "<0.1%");
}

TEST(Fitting, TakesTemplateArgumentsFromANameBeforeItsMiddle) {
  const std::string name = "Table<int, std::less<int> >::Find";
  EXPECT_EQ(Shorten(name, 0), name);
  EXPECT_EQ(Shorten(name, 20), "Table<…>::Find");
  EXPECT_EQ(Shorten("größenänderung_größe", 9), "größ…röße");
}

TEST(Fitting, GivesNamesThatStillSelectTheirFunction) {
  const std::string name = "shop::Table<int, std::less<int> >::FindOrInsert<long>";
  for (size_t width = 12; width < name.size(); ++width) {
    EXPECT_TRUE(MatchesFunction(PatternOfShortened(Shorten(name, width)), name)) << width;
  }
}

TEST(Fitting, KeepsTheInnerEndOfAPath) {
  const Names steps = JoinRecursion(Names{"_start", "main", "serve", "walk", "walk", "hash"});
  EXPECT_EQ(FitPath(steps, 0), "_start > main > serve > walk ×2 > hash");
  EXPECT_EQ(FitPath(steps, 28), "… > serve > walk ×2 > hash");
  EXPECT_EQ(FitPath(steps, 28, 1), "… > main > … > hash");
}

TEST(Fitting, NeverGivesAPathThatIsTooWide) {
  const Names steps = {"a", std::string(90, 'b'), "cc", std::string(30, 'd'), std::string(70, 'e')};
  for (size_t width = 13; width < 220; ++width) {
    for (size_t wanted = 0; wanted < steps.size(); ++wanted) {
      EXPECT_LE(CharactersIn(FitPath(steps, width, wanted)), width) << wanted;
    }
  }
}

TEST(Fitting, BreaksALineOnlyBetweenParts) {
  EXPECT_EQ(Flow({"one", "two", "three"}, " ", 8), (Names{"one two", "three"}));
  EXPECT_EQ(Flow({"one", "two", "three"}, " ", 0), Names{"one two three"});
}

void SetUsage(v1::Usage& usage, double cores) {
  usage.set_cores(cores);
  usage.set_percent(cores * 5);
}

v1::TopRow& AddRow(google::protobuf::RepeatedPtrField<v1::TopRow>& rows, const std::string& name,
                   double self, double total) {
  v1::TopRow& row = *rows.Add();
  row.set_name(name);
  row.set_process("python3");
  row.set_script("api.py");
  row.set_binary("app");
  SetUsage(*row.mutable_self(), self);
  SetUsage(*row.mutable_total(), total);
  return row;
}

v1::Top TopBy(v1::Grouping by) {
  v1::Top top;
  top.set_by(by);
  top.set_in_cores(true);
  top.mutable_recorded()->set_seconds(10);
  return top;
}

TEST(TopText, HasTheRowsBeforeTheSparklines) {
  v1::Top top = TopBy(v1::GROUPING_FUNCTION);
  AddRow(*top.mutable_rows(), "hash", 12, 12);
  AddRow(*top.mutable_rows(), "main", 0, 0.001);
  for (const double cores : {0.0, 0.001, 8.0}) {
    top.add_timeline()->set_recorded(1);
    SetUsage(*top.mutable_timeline()->rbegin()->mutable_usage(), cores);
  }
  const std::string text = FormatTop(top, {}, 0);
  EXPECT_TRUE(
      text.starts_with(" SELF      %  TOTAL      %  PROCESS         BINARY  FUNCTION\n"
                       "12.00  60.0%  12.00  60.0%  python3 api.py  app     hash\n"
                       " 0.00   0.0%  <0.01  <0.1%  python3 api.py  app     main\n"
                       "\n"
                       "cores   ▁█"))
      << text;
}

TEST(TopText, SaysWhoseVitalSignsItShows) {
  v1::Top top = TopBy(v1::GROUPING_FUNCTION);
  v1::TimelinePoint& point = *top.add_timeline();
  point.mutable_vitals()->set_cpu_busy(100);
  top.set_no_cgroup(v1::NO_CGROUP_SEVERAL);
  EXPECT_TRUE(Mentions(FormatTop(top, {}, 0),
                       "whole host  since the filter matches several cgroups\nCPU busy    █"));

  top.clear_no_cgroup();
  top.set_cgroup("/system.slice/api.service");
  v1::CgroupVitalSigns& signs = *point.mutable_cgroup_vitals();
  signs.set_throttled(100);
  signs.set_io_pressure(0.5);
  signs.set_memory_bytes(1 << 29);
  signs.set_memory_limit_bytes(1 << 30);
  const std::string text = FormatTop(top, {}, 0);
  EXPECT_TRUE(Mentions(text, "cgroup     /system.slice/api.service\nthrottled  █  mean 100%"));
  EXPECT_TRUE(Mentions(text, "memory     ▅  peak 512 MiB of 1 GiB\n"));
  EXPECT_TRUE(Mentions(text, "under 1%   I/O pressure\n"));
  EXPECT_EQ(text.find("CPU busy"), std::string::npos);
}

TEST(TopText, ListsMemoryChangesAndOomKills) {
  v1::Top top = TopBy(v1::GROUPING_FUNCTION);
  v1::MemoryChange& change = *top.add_memory_changes();
  change.set_name("python3");
  change.set_script("api.py");
  change.set_pid(12);
  change.set_from_bytes(100 << 20);
  change.set_to_bytes(900 << 20);
  v1::OomKills& kills = *top.add_oom_kills();
  kills.set_cgroup("/api");
  kills.set_kills(2);
  kills.set_host("web1");
  const std::string text = FormatTop(top, {}, 0);
  EXPECT_TRUE(Mentions(text, "resident   100 MiB to 900 MiB  "));
  EXPECT_TRUE(Mentions(text, "python3 api.py (pid 12)\nOOM kills  2 by "));
  EXPECT_TRUE(text.ends_with("/api on web1\n")) << text;
}

TEST(TopText, PutsTheFunctionAboveItsCallers) {
  v1::Top top = TopBy(v1::GROUPING_FUNCTION);
  AddRow(*top.mutable_matched(), "hash", 1, 1);
  AddRow(*top.mutable_rows(), "walk", 1, 1);
  v1::TopOptions options;
  options.set_callers("hash");
  EXPECT_EQ(FormatTop(top, options, 0),
            "SELF     %  TOTAL     %  PROCESS         BINARY  FUNCTION\n"
            "1.00  5.0%   1.00  5.0%  python3 api.py  app     hash\n"
            "\n"
            "SELF     %  TOTAL     %  PROCESS         BINARY  CALLER\n"
            "1.00  5.0%   1.00  5.0%  python3 api.py  app     walk\n");
}

TEST(TopText, KeepsWhatTellsTwoLongStacksApart) {
  v1::Top top = TopBy(v1::GROUPING_STACK);
  for (const char* handler : {"get", "put"}) {
    v1::TopRow& row = AddRow(*top.mutable_rows(), "hash", 1, 1);
    for (const char* frame :
         {"main", handler, "authorize", "load_session", "verify_token", "hash"}) {
      row.add_frames(frame);
    }
  }
  const std::string text = FormatTop(top, {}, 70);
  EXPECT_TRUE(Mentions(text, "… > get > … > verify_token > hash\n"));
  EXPECT_TRUE(Mentions(text, "… > put > … > verify_token > hash\n"));
}

TEST(TopText, NarrowsLongNamesSoThatEveryColumnShows) {
  v1::Top top = TopBy(v1::GROUPING_FUNCTION);
  AddRow(*top.mutable_rows(), std::string(200, 'f') + "::Run", 1, 1)
      .set_script(std::string(99, 's'));
  const std::string text = FormatTop(top, {}, 80);
  EXPECT_EQ(CharactersIn(Split(text, '\n').at(1)), 80);
  EXPECT_TRUE(text.ends_with("::Run\n")) << text;
}

TEST(TopText, NamesTheSourceOfExecsOnlyInAStorm) {
  v1::Top top = TopBy(v1::GROUPING_FUNCTION);
  v1::ExecSource& source = *top.add_exec_sources();
  source.set_name("bash");
  source.set_script("poll.sh");
  source.set_pid(50);
  source.set_program("grep");
  source.set_execs(30);
  top.set_execs(30);
  EXPECT_EQ(FormatTop(top, {}, 0), "");
  source.set_execs(900);
  top.set_execs(1000);
  EXPECT_EQ(FormatTop(top, {}, 0),
            "1,000 execs, 100 a second\n  900 from bash poll.sh (pid 50), most often grep\n");
}

}  // namespace
}  // namespace profd::client
