// An answer says what it is of, and why it is empty.
#include <fmt/core.h>

#include "desk.h"

namespace profd::test {
namespace {

class Answers : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(Eventually([&] {
      const Outcome top = daemon_.Ctl({"top", "--comm", "spin_a", "--json"});
      return top.status == 0 && Jq(top.out, ".top.rows | length > 0") == "true";
    }));
  }

  std::string Keep(const Argv& options) {
    return std::string(Trim(OutputOf(daemon_.Profctl(Argv{"snapshot", "--keep"} + options))));
  }

  Outcome InTokyo(const Argv& words) {
    return RunCommand(Argv{"env", "TZ=JST-9"} + daemon_.Profctl(words), daemon_.dir().path());
  }

  Daemon daemon_{{"sampling.frequency=199"}, {"TZ=EST5"}};
  Child load_{{WorkloadPath("spin_a"), "1000000"}};
};

TEST_F(Answers, OfEveryCommandNameWhatAnEmptyFilterMayHaveMeant) {
  const Argv commands[] = {{"top"},
                           {"diff", "--last", "50ms"},
                           {"snapshot"},
                           {"snapshot", "-o", "x.html"},
                           {"snapshot", "-o", "x.tar.zst"},
                           {"snapshot", "--keep"},
                           {"get", Keep({})}};
  for (const Argv& command : commands) {
    EXPECT_TRUE(Eventually([&] {
      return Ends(daemon_.Ctl(command + Argv{"--comm", "spin-a"}), 0, "window: spin_a");
    })) << command.back();
  }
}

TEST_F(Answers, OfListNameWhatAnEmptySelectionMayHaveMeant) {
  Keep({"--label", "ticket=OPS-12"});
  EXPECT_TRUE(Ends(daemon_.Ctl({"list", "--label", "ticket=OPS12", "--trigger", "manul"}), 0,
                   "--trigger manual --label ticket=OPS-12"));
}

TEST_F(Answers, TellAThreadFromItsProcess) {
  Child threads({"python3", "-c",
                 "import threading\n"
                 "def spin():\n"
                 "  print(threading.get_native_id(), 'runs', flush=True)\n"
                 "  while True: pass\n"
                 "threading.Thread(target=spin).start()"});
  ASSERT_TRUE(threads.AwaitOutput("runs"));
  const std::string tid = std::to_string(std::stoi(threads.out()));
  EXPECT_TRUE(Eventually([&] {
    return Ends(daemon_.Ctl({"top", "--pid", tid}), 0, fmt::format("give --pid {}", threads.pid()));
  }));
}

TEST_F(Answers, InABundleGiveTheFilterTheNoteAndTheCapture) {
  const std::string id = Keep({"--comm", "spin_a", "--note", "p99 doubled"});
  const Desk desk;
  ASSERT_TRUE(Ends(daemon_.Ctl({"get", id, "--cpu", "0", "-o", desk / "b.tar.zst"}), 0));
  OutputOf({"tar", "-xf", "b.tar.zst"}, desk.path());
  EXPECT_EQ(Jq(desk.Read("manifest.json"), "[.capture_id, .note, .filter]"),
            fmt::format(R"(["{}","p99 doubled",{{"comms":["spin_a"],"cpus":[0]}}])", id));
  for (const std::string& text :
       {desk.Read("report.html"), OutputOf({"perf", "report", "--header-only"}, desk.path())}) {
    for (const char* fact : {id.c_str(), "p99 doubled", "--comm spin_a --cpu 0"}) {
      EXPECT_NE(text.find(fact), std::string::npos) << fact;
    }
  }
}

TEST_F(Answers, GiveTimesInTheReadersZone) {
  const Outcome missed = InTokyo({"top", "--around", "2020-03-01T12:00:00Z"});
  EXPECT_TRUE(Ends(missed, 1, "2020-03-01 20:59:30.000 to 21:00:30.000 +09:00 (1m)"));
  EXPECT_FALSE(Mentions(missed.err, "-05:00"));
  Keep({});
  for (const char* command : {"top", "status", "list"}) {
    EXPECT_TRUE(Mentions(InTokyo({command}).out, "+09:00")) << command;
  }
}

}  // namespace
}  // namespace profd::test
