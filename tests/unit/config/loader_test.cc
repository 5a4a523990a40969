#include "daemon/config/loader.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "daemon/config/settings.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "support/check.h"
#include "support/complaint.h"
#include "support/paths.h"

namespace profd::test {
namespace {

using Keys = std::vector<std::string>;

class Loader : public testing::Test {
 protected:
  Result<Config> Load(std::string_view toml, const Keys& overrides = {}) const {
    return LoadConfig({dir_.Write("profd.toml", toml), true, overrides});
  }

  TempDir dir_;
};

std::string Replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != text.npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

TEST_F(Loader, OnlyAFileThatWasNamedMustExist) {
  EXPECT_EQ(ChangedKeys(Config(), Must(LoadConfig({dir_ / "absent.toml"}))), Keys());
  EXPECT_TRUE(Complains(LoadConfig({dir_ / "absent.toml", true}), "absent.toml"));
  EXPECT_TRUE(Complains(LoadConfig({dir_.path(), true}), dir_.path()));
}

TEST_F(Loader, OnlyAllTakesInIsolatedCpus) {
  EXPECT_FALSE(Must(Load("")).sampling.isolated_cpus_too);
  const Config all = Must(Load("sampling.cpus = 'All'"));
  EXPECT_TRUE(all.sampling.isolated_cpus_too);
  EXPECT_EQ(ChangedKeys(Config(), all), Keys{"sampling.cpus"});
  EXPECT_EQ(Must(Load("sampling.cpus = 'all'", {"sampling.cpus=auto"})).sampling, SamplingConfig());
}

TEST_F(Loader, ReadsEachKindOfValueAndPrintsWhatLoadsTheSame) {
  const Config config = Must(Load(R"(
    [sampling]
    events = ["cpu-clock", "faults"]
    frequency = 999
    cpus = "0-2, 8"
    stacks = "fp"
    ring_memory = "1.5M"
    max_cpu_percent = 0.25
    include_idle = true
    [history]
    disk = 0
    [captures]
    max_age = "1h30m"
    command = ["/bin/upload", "a \"b\"\n", ""]
    [labels]
    "app.kubernetes.io/name" = "café"
    rack = 12
    [[trigger]]
    name = "throttled"
    when = "throttling"
    above = 12.5
    for = "1500ms"
    cgroup = "/sys/fs/cgroup/system.slice/api.service/"
  )"));
  EXPECT_EQ(config.sampling, (SamplingConfig{.events = {"cpu-clock", "page-faults"},
                                             .frequency = 999,
                                             .cpus = {0, 1, 2, 8},
                                             .stacks = StackMode::kFramePointer,
                                             .ring_memory = 1536 * kKiB,
                                             .include_idle = true,
                                             .max_cpu_percent = 0.25}));
  EXPECT_EQ(config.history.disk, 0u);
  EXPECT_EQ(config.captures.max_age, 90 * kMinute);
  EXPECT_EQ(config.captures.command, (Keys{"/bin/upload", "a \"b\"\n", ""}));
  EXPECT_EQ(config.labels, (Labels{{"app.kubernetes.io/name", "café"}, {"rack", "12"}}));
  EXPECT_EQ(config.triggers,
            (std::vector<TriggerConfig>{{"throttled", TriggerKind::kThrottling, 12.5,
                                         1500 * kMillisecond, "/system.slice/api.service"}}));
  EXPECT_EQ(ChangedKeys(config, Must(Load(PrintConfig(config)))), Keys());
}

TEST_F(Loader, AMistakeIsNamedWithItsFileLineAndRemedy) {
  const std::pair<const char*, const char*> mistakes[] = {
      {"[sampling]\nfrequncy = 9",
       "profd.toml:2: sampling.frequncy: unknown setting; the nearest valid key is "
       "sampling.frequency"},
      {"frequency = 9", "nearest valid key is sampling.frequency"},
      {"[bufer]\n\nmax_age = '1m'", "nearest valid key is buffer.max_age"},
      {"[label]\nteam = 'a'", "nearest valid key is labels.team"},
      {"[[triggers]]\nname = 'a'", "nearest valid key is trigger"},
      {"[buffer]\nmax_age = 30", "profd.toml:2: buffer.max_age: \"30\" needs a unit"},
      {"[buffer]\nmax_age = 30s", "put the value in quotes: \"30s\""},
      {"[buffer]\nmax_age = “30s”", "use straight quotes"},
      {"[buffer]\nmax_age =\u00a0'1m'", "replace the no-break space"},
      {"```toml\n[buffer]\n```", "remove the Markdown fence"},
      {"sampling.cpus = 'all.'", "or \"all\""},
      {"[buffer]\nmemory = 64", "too small; the least is 1MiB"},
      {"[buffer]\nmemory = '8M'\nmemory = '9M'", "profd.toml:3: "},
      {"buffer = 3", "is a section"},
      {"sampling.frequency = 0", "from 1 to"},
      {"sampling.frequency = [1]", "takes one value"},
      {"sampling.stacks = 'unwnd'", "the nearest is \"unwind\""},
      {"sampling.events = ['cycle']", "the nearest is \"cycles\""},
      {"sampling.events = ['cs', 'context-switches']", "twice"},
      {"sampling.events = []", "needs an event"},
      {"sampling.stack_bytes = '1M'", "kernel's limit"},
      {"sampling.max_cpu_percent = nan", "not a percentage"},
      {"labels.version = 1.10", "put the value in quotes"},
      {"captures.command = 'cp $1 /srv'", "without a shell"},
      {"server.listen = '7443'", "not HOST:PORT"},
      {"[trigger]\nname = 'a'", "double brackets"},
      {"\n[[trigger]]\nname = 'a'", "profd.toml:2: trigger: needs a \"when\""},
      {"[[trigger]]\nname = 'a'\nwhen = 'oom'", "the nearest is \"oom_kill\""},
      {"[[trigger]]\nname = 'a'\ncooldwn = '1m'", "nearest valid key is cooldown"},
      {"[[trigger]]\nname = 'a'\nwhen = 'cpu'\ncgroup = '/a/../..'", "profd.toml:4: "},
      {"trigger = [{name = 'a', when = 'cpu'}, {name = 'a', when = 'cpu'}]", "already used"},
      {"\nserver.listen = ':7443'\nserver.tls.cert = 'c'",
       "profd.toml:2: server.listen: TCP is served only with mutual TLS; set server.tls.key, "
       "server.tls.client_ca"},
      {"http.listen = '0.0.0.0:80'\nhttp.token_file = 't'", "the token needs TLS"},
      {"http.listen = '0.0.0.0:80'\nhttp.read_token_file = 't'", "the token needs TLS"},
      {"http.tls.cert = 'c'", "set http.tls.key"},
      {"alerts.forward.hosts = ['a:1']", "only with mutual TLS"},
  };
  for (const auto& [toml, complaint] : mistakes) {
    EXPECT_TRUE(Complains(Load(toml), complaint)) << toml;
  }
  EXPECT_TRUE(Load("http.listen = '127.0.0.1:80'\nhttp.token_file = 't'").ok());
}

TEST_F(Loader, OneRunShowsEveryMistake) {
  dir_.Write("conf.d/a.toml", "\n\nhistory.dsk = 0");
  const auto loaded = Load("buffer.memory = 'lots'\nbuffer.max_age = 'long'", {"nonsense"});
  for (const char* place : {"profd.toml:1: ", "profd.toml:2: ", "conf.d/a.toml:3: ", "--set: "}) {
    EXPECT_TRUE(Complains(loaded, place));
  }
}

TEST_F(Loader, AFileMeansTheSameHoweverAnEditorSavedIt) {
  const std::string plain = "# A comment\n[buffer]\nmax_age = \"5m\"\n";
  std::string utf16 = "\xff\xfe";
  for (const char c : Replaced(plain, "\n", "\r\n")) utf16 += {c, '\0'};
  for (const std::string& saved : {Replaced(plain, "\n", "\r\n"), Replaced(plain, "\n", "\r"),
                                   "\ufeff" + Replaced(plain, "\n", "\r\n"), utf16}) {
    EXPECT_EQ(Must(Load(saved)).buffer.max_age, 5 * kMinute);
  }
  EXPECT_TRUE(Complains(Load("\ufeff\r\n\r\nbuffer.max_ag = 1\r\n"), "profd.toml:3: "));
  EXPECT_TRUE(Complains(Load("labels.city = 'Z\xfcrich'"), "save the file as UTF-8"));
}

TEST_F(Loader, LaterSourcesWin) {
  dir_.Write("conf.d/20-b.TOML", "buffer.max_age = '3m'\nlabels.b = 'b'");
  dir_.Write("conf.d/10-a.toml", "buffer.max_age = '2m'\nbuffer.memory = '2M'");
  dir_.Write("conf.d/.#30-c.toml", "not toml");
  dir_.Write("conf.d/30-c.toml.dpkg-old", "not toml");
  const Config config = Must(Load("buffer.max_age = '1m'\nlabels.a = 'a'", {"buffer.memory=4M"}));
  EXPECT_EQ(config.buffer.max_age, 3 * kMinute);
  EXPECT_EQ(config.buffer.memory, 4 * kMiB);
  EXPECT_EQ(config.labels, (Labels{{"a", "a"}, {"b", "b"}}));
  EXPECT_EQ(ChangedKeys(Config(), config), (Keys{"buffer.memory", "buffer.max_age", "labels"}));
}

TEST_F(Loader, ALaterTriggerReplacesItsNamesakeAndAnEmptyListRemovesAll) {
  const std::string main = "trigger = [{name = 'a', when = 'cpu'}, {name = 'b', when = 'cpu'}]";
  dir_.Write("conf.d/a.toml", "[[trigger]]\nname = 'a'\nwhen = 'oom_kill'");
  EXPECT_EQ(Must(Load(main)).triggers,
            (std::vector<TriggerConfig>{{"b", TriggerKind::kCpu}, {"a", TriggerKind::kOomKill}}));
  EXPECT_EQ(Must(Load(main, {"trigger=[]", "trigger=[{name='c', when='cpu'}]"})).triggers,
            (std::vector<TriggerConfig>{{"c", TriggerKind::kCpu}}));
}

TEST_F(Loader, SetNeedsNoQuotesAndToleratesThem) {
  for (const char* events : {"cpu-clock,cs", "[cpu-clock, cs]", "[\"cpu-clock\", \"cs\"]"}) {
    EXPECT_EQ(Must(Load("", {std::string("sampling.events=") + events})).sampling.events,
              (Keys{"cpu-clock", "context-switches"}));
  }
  const Config config = Must(Load("", {" buffer.max_age = 5s ", "history.max_age=\"2h\"",
                                       "labels.v=1.10", "labels.q=a=b", "http.listen=[::1]:80"}));
  EXPECT_EQ(config.buffer.max_age, 5 * kSecond);
  EXPECT_EQ(config.history.max_age, 2 * kHour);
  EXPECT_EQ(config.labels, (Labels{{"v", "1.10"}, {"q", "a=b"}}));
  EXPECT_EQ(config.http.listen, "[::1]:80");
}

TEST_F(Loader, TheShippedFileAddsTwoTriggersAndItsCommentsShowTheDefaults) {
  const std::string shipped = Must(ReadFile(SourcePath("config/profd.toml")));
  const Config config = Must(Load(shipped));
  EXPECT_EQ(ChangedKeys(Config(), config), Keys{"trigger"});
  ASSERT_EQ(config.triggers.size(), 2u);
  EXPECT_EQ(config.triggers[0].when, TriggerKind::kCpu);
  EXPECT_EQ(config.triggers[1].when, TriggerKind::kOomKill);

  std::string uncommented;
  for (const std::string_view line : Split(shipped, '\n')) {
    const bool is_key = line.size() > 1 && line[0] == '#' && line[1] != ' ';
    uncommented += std::string(line.substr(is_key ? 1 : 0)) + "\n";
  }
  EXPECT_EQ(ChangedKeys(config, Must(Load(uncommented))), Keys());

  const auto assignments = Must(ReadAssignments(uncommented, "profd.toml"));
  const std::string manual = Must(ReadFile(SourcePath("docs/configuration.md")));
  Config defaults;
  for (const Setting& setting : SettingsOf(defaults)) {
    EXPECT_EQ(std::ranges::count(assignments, setting.key, &Assignment::key), 1) << setting.key;
    EXPECT_NE(manual.find("`" + setting.key + "`"), manual.npos) << setting.key;
  }
}

}  // namespace
}  // namespace profd::test
