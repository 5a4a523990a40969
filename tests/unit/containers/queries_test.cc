// Containers and pods in filters and answers.
#include <fcntl.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "lib/base/file.h"
#include "lib/browse/browse.h"
#include "lib/explain/explain.h"
#include "lib/explain/summarizer.h"
#include "lib/output/bundle_reader.h"
#include "lib/output/snapshot.h"
#include "lib/query/container_message.h"
#include "lib/query/convert.h"
#include "lib/query/profile_builder.h"
#include "lib/query/profile_message.h"
#include "lib/query/summaries.h"
#include "lib/query/summary_merger.h"
#include "lib/recording/narrow_filter.h"
#include "support/child.h"
#include "support/complaint.h"
#include "support/paths.h"
#include "support/scene.h"

namespace profd::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;

std::string IdOf(const std::string& start) { return start + std::string(64 - start.size(), '0'); }

Load In(const std::string& comm, int32_t pid, Container container) {
  container.id = IdOf(container.id);
  return {.comm = comm,
          .to = kMinute,
          .pid = pid,
          .cgroup = "/kubepods/" + container.id,
          .container = container};
}

// Each has 100 samples more than the next.
const Load kLoads[] = {In("first", 11, {"db11", "app", "app:1", "shop", "web-0"}),
                       In("again", 12, {"1212", "app", "app:1", "shop", "web-0"}),
                       In("staged", 13, {"1313", "app", "app:2", "staging", "web-0"}),
                       In("proxy", 14, {"1414", "proxy", "envoy", "shop", "web-0"}),
                       In("postgres", 15, {"1515", "db", "postgres:16"}),
                       In("rootless", 16, {"1616", "alice/db"}),
                       In("nameless", 17, {"1717"}),
                       {.comm = "sshd", .to = kMinute, .pid = 18}};

class Containers : public testing::Test {
 protected:
  Containers() {
    int samples = 900;
    for (const Load& load : kLoads) scene_.PlayExactly(load, samples -= 100);
  }

  Recording Whole(const Filter& filter = {}) {
    if (!std::exchange(sealed_, true)) scene_.Seal(kMinute);
    return {scene_.Whole(), filter, [this] { return scene_.NewSymbolizer(); }};
  }

  static v1::SummarizeResponse Top(const Recording& recording, v1::Grouping by) {
    v1::TopOptions options;
    options.set_by(by);
    return Must(
        SummarizeTop({recording.window, *recording.new_symbolizer(), recording.filter}, options));
  }

  static std::vector<std::string> Rows(const v1::Top& top) {
    std::vector<std::string> rows;
    for (const v1::TopRow& row : top.rows()) {
      const Container container = ContainerFrom(row.container());
      rows.push_back(fmt::format("{}|{}|{}|{}|{}", row.name(), container.id.substr(0, 4),
                                 container.image, container.Pod(), row.self().samples()));
    }
    return rows;
  }

  static std::string Processes(const Recording& recording) {
    std::vector<std::string> names;
    const v1::SummarizeResponse answer = Top(recording, v1::GROUPING_PROCESS);
    for (const v1::TopRow& row : answer.top().rows()) names.push_back(row.name());
    return fmt::format("{}", fmt::join(names, " "));
  }

  std::string Written(const Filter& filter, v1::Format format) {
    v1::SnapshotRequest request;
    request.set_format(format);
    StringSink sink;
    Must(WriteSnapshot(Whole(filter), request, sink));
    return dir_.Write("written", sink.bytes());
  }

  // The same minute 45 times, with summaries as the history stores them.
  Recording Long() {
    std::vector<Segment> segments;
    Recording recording = Whole();
    for (int i = 0; i < 45; ++i)
      segments.push_back(
          Shifted(scene_.writer().sealed(), i * kMinute, SyntheticHeader(0).wall_offset));
    recording.window = WindowOver(segments);
    for (size_t i = 0; i < segments.size(); ++i) {
      recording.window.segments[i].load_summary = [this, segment = segments[i]] {
        return Must(
            DecodeSummary(EncodeSummary(Must(SummarizeSegment(segment, {}, scene_.symbolizer())))));
      };
    }
    return recording;
  }

  Scene scene_;
  bool sealed_ = false;
  TempDir dir_;
};

TEST_F(Containers, AreSelectedByNameOrId) {
  const std::pair<std::string, std::string> cases[] = {{"app", "first again staged"},
                                                       {"p*y", "proxy"},
                                                       {"/proxy", "proxy"},
                                                       {"db", "postgres rootless"},
                                                       {"alice/db", "rootless"},
                                                       {"alice/*", "rootless"},
                                                       {"db11", "first"},
                                                       {"containerd://" + IdOf("1212"), "again"},
                                                       {"17", "nameless"},
                                                       {"ap", ""}};
  for (const auto& [typed, expected] : cases)
    EXPECT_EQ(Processes(Whole({.containers = {typed}})), expected) << typed;
}

TEST_F(Containers, AreSelectedByPod) {
  EXPECT_EQ(Processes(Whole({.pods = {"shop/web-0"}})), "first again proxy");
  EXPECT_EQ(Processes(Whole({.pods = {"staging/*"}})), "staged");
  EXPECT_EQ(Processes(Whole({.pods = {"*"}})), "first again staged proxy");
  EXPECT_EQ(Processes(Whole({.containers = {"app"}, .pods = {"web-0"}})), "first again staged");
}

TEST_F(Containers, ShareARowIfTheirNamesAreTheSame) {
  EXPECT_THAT(
      Rows(Top(Whole(), v1::GROUPING_CONTAINER).top()),
      ElementsAre("app||app:1|shop/web-0|1500", "app|1313|app:2|staging/web-0|600",
                  "proxy|1414|envoy|shop/web-0|500", "db|1515|postgres:16||400",
                  "alice/db|1616|||300", "171700000000|1717|||200", "[no container]||||100"));
}

TEST_F(Containers, AddUpByPod) {
  EXPECT_THAT(Rows(Top(Whole(), v1::GROUPING_POD).top()),
              ElementsAre("shop/web-0|||shop/web-0|2000", "[no pod]||||1000",
                          "staging/web-0|1313|app:2|staging/web-0|600"));
}

TEST_F(Containers, OfSeveralHostsShareARowByTheirNames) {
  const auto of = [&](const std::string& id) {
    return Top(Whole({.containers = {id}}), v1::GROUPING_CONTAINER).top();
  };
  EXPECT_THAT(Rows(MergeTops({{"a", of("db11")}, {"b", of("1212")}, {"c", of("1313")}}, {})),
              ElementsAre("app||app:1|shop/web-0|1500", "app|1313|app:2|staging/web-0|600"));
}

TEST_F(Containers, ThatAreMistypedGetAdvice) {
  const std::pair<Filter, std::string> cases[] = {
      {{.containers = {"porxy"}}, "only by their IDs; the nearest in the window: proxy"},
      {{.containers = {"121"}}, "give at least 4 digits of an ID"},
      {{.containers = {"shop/web-0"}}, "it is a pod, so give --pod shop/web-0"},
      {{.pods = {"shpo/web-0"}},
       "--pod \"shpo/web-0\" matches no sample; the nearest in the window: shop/web-0"}};
  for (const auto& [filter, expected] : cases)
    EXPECT_THAT(Top(Whole(filter), v1::GROUPING_PROCESS).warnings(),
                ElementsAre(HasSubstr(expected)));
}

TEST(PodFilter, IsRefusedUnlessItCanBeAPod) {
  for (const char* pod : {"shop/", "/web", "shop/web/app", "shop//web"})
    EXPECT_TRUE(Complains(CheckFilter({.pods = {pod}}, {}, {}), "give NAMESPACE/NAME")) << pod;
}

TEST(PodFilter, SurvivesTheTripToAClientAndBack) {
  EXPECT_EQ(DescribeFilter(Must(FromProto(ToProto(Filter{.pods = {"shop/*"}})))), "--pod shop/*");
}

TEST_F(Containers, KeepTheirNamesInABundle) {
  const std::string path = Written({.containers = {"app"}, .pods = {"shop/*"}}, v1::FORMAT_BUNDLE);
  const KeptRecording kept = Must(ReadBundle(Must(OpenFile(path, O_RDONLY)).get()));
  EXPECT_THAT(Rows(Top(kept.whole, v1::GROUPING_CONTAINER).top()),
              ElementsAre("app||app:1|shop/web-0|1500"));
  const auto select = [&](const Filter& filter) { return kept.Select({}, ToProto(filter)); };
  EXPECT_EQ(Processes(Must(select({.containers = {"1212"}, .pods = {"web-0"}}))), "again");
  EXPECT_TRUE(Complains(select({.containers = {"apple"}}), "does not have --container apple"));
  EXPECT_TRUE(Complains(select({.pods = {"staging/web-0"}}), "kept with --pod shop/*"));
}

TEST_F(Containers, AreLabelsForPprof) {
  const std::string tags =
      OutputOf({"go", "tool", "pprof", "-raw", Written({.pids = {14}}, v1::FORMAT_PPROF)});
  for (const std::string& label :
       std::vector<std::string>{"container:[proxy]", "container_id:[" + IdOf("1414") + "]",
                                "image:[envoy]", "namespace:[shop]", "pod:[web-0]"}) {
    EXPECT_THAT(tags, HasSubstr(label));
  }
}

TEST_F(Containers, SurviveTheTripOfAProfileToAClient) {
  const Recording recording = Whole({.pids = {14}});
  v1::Profile message;
  WriteProfileMessage(
      Must(BuildProfile({}, recording.window, recording.filter, scene_.symbolizer())).profile,
      message);
  EXPECT_EQ(Must(ReadProfileMessage(message)).tasks.at(0).container, kLoads[3].container);
}

TEST_F(Containers, AreNamedInAFinding) {
  Load spike = kLoads[3];
  spike.stack = "main;reload";
  spike.from = 30 * kSecond;
  spike.to = 45 * kSecond;
  scene_.Play(spike);
  const auto findings = [&](const Filter& filter) {
    const Recording recording = Whole(filter);
    return Must(Explain({&recording, 1}, nullptr, 0)).findings();
  };
  const auto found = findings({.containers = {"proxy"}, .pods = {"shop/web-0"}});
  ASSERT_EQ(found.size(), 1);
  EXPECT_THAT(found[0].summary(), HasSubstr("proxy ran in container proxy of pod shop/web-0."));
  EXPECT_EQ(ContainerFrom(found[0].container()), spike.container);
  EXPECT_THAT(findings({.pods = {"staging/*"}}), IsEmpty());
}

// Without names in the summaries, the heavier ones would use up the readings.
TEST_F(Containers, OfTheFilterAreExaminedFirstInALongWindow) {
  const auto burst = [&](Load load, int minute, double cores) {
    load.from = minute * kMinute;
    load.to = load.from + 10 * kSecond;
    load.cores = cores;
    scene_.Play(load);
    scene_.writer().Seal(load.to);
  };
  constexpr int kHeavier = 30;
  for (int i = 1; i <= kHeavier; ++i)
    burst(In(fmt::format("job{}", i), 100 + i, {fmt::format("a{}a", i), "job"}), i, 3);
  burst(kLoads[4], kHeavier + 1, 1.5);
  scene_.Seal((kHeavier + 2) * kMinute);
  sealed_ = true;
  const Recording recording = Whole({.containers = {"db"}});
  const v1::ExplainResponse answer = Must(Explain({&recording, 1}, nullptr, 0));
  EXPECT_TRUE(std::ranges::any_of(answer.findings(), [](const v1::Finding& finding) {
    return finding.kind() == "cpu" && finding.container().name() == "db";
  })) << answer.DebugString();
}

TEST_F(Containers, AreNamedInASheetFromSummaries) {
  const Recording recording = Long();
  const v1::Sheet sheet = Must(Browse({&recording, 1}, {}));
  ASSERT_TRUE(sheet.from_summaries());
  const auto texts = [&](const std::string& column) {
    std::vector<std::string> found;
    for (ByteReader in(column); !in.empty();)
      found.push_back(sheet.texts(static_cast<int>(in.Varint())));
    return found;
  };
  EXPECT_THAT(texts(sheet.task_container_names()), IsSupersetOf({"app", "proxy", "db"}));
  EXPECT_THAT(texts(sheet.task_containers()), IsSupersetOf({IdOf("1414")}));
  EXPECT_THAT(texts(sheet.task_images()), IsSupersetOf({"envoy"}));
  EXPECT_THAT(texts(sheet.task_pods()), IsSupersetOf({"shop/web-0", "staging/web-0"}));
}

TEST_F(Containers, ShowTheVitalSignsOfTheirOwnCgroup) {
  DictionaryWriter& dictionary = scene_.writer().dictionary();
  const Load& load = kLoads[4];
  WorkloadVitals vitals{10 * kSecond};
  for (const std::string& path : {std::string("/kubepods"), load.cgroup + "/below", load.cgroup}) {
    vitals.cgroups.push_back({dictionary.InternCgroup({1, path}), kSecond, {.cores = 1}});
    if (path != "/kubepods") dictionary.NameContainer(vitals.cgroups.back().cgroup, load.container);
  }
  scene_.writer().Add(vitals);
  EXPECT_EQ(Top(Whole({.containers = {"db"}}), v1::GROUPING_PROCESS).top().cgroup(), load.cgroup);
}

}  // namespace
}  // namespace profd::test
