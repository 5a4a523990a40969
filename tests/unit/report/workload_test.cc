// What top says of cgroups' vital signs and resident memory, from each source and of many hosts.
#include <fcntl.h>
#include <gtest/gtest.h>

#include <set>

#include "lib/base/file.h"
#include "lib/output/bundle_reader.h"
#include "lib/output/snapshot.h"
#include "lib/query/convert.h"
#include "lib/query/summaries.h"
#include "lib/query/summary_merger.h"
#include "lib/recording/segment_reader.h"
#include "support/paths.h"
#include "support/scene.h"

namespace profd::test {
namespace {

const std::string kApi = "/system.slice/api.service";
const std::string kDb = "/system.slice/db.service";
const std::string kContainer = "/docker/ab" + std::string(62, '0');

class Workloads : public testing::Test {
 protected:
  // Of 20 s, api.service is busy from 4 to 8 s and from 14 s on.
  Workloads() {
    scene_.PlayExactly({.comm = "api", .to = 20 * kSecond, .pid = 10, .cgroup = kApi}, 100);
    const uint32_t api = Process(10, "api\n", kApi + "/main");
    const uint32_t db = Process(20, "db", kDb);
    for (const int second : {6, 8, 16, 18}) {
      const double kills = second == 16 ? 1 : 0;
      const CgroupSigns signs{.cores = 0.5,
                              .throttled = 40,
                              .memory = static_cast<double>(second * kMiB),
                              .memory_limit = 64 * kMiB,
                              .oom_kills = 2 * kills};
      const uint64_t size = second * kMiB;
      scene_.writer().Add(WorkloadVitals{
          second * kSecond,
          {Busy("/system.slice", {.cores = 3, .oom_kills = 3 * kills}), Busy(kApi, signs),
           Busy(kApi + "/main", {.cores = 0.25, .oom_kills = 2 * kills}),
           Busy(kDb, {.cores = 2, .oom_kills = kills}), Busy(kContainer, {.cores = 1}),
           Busy("/a/twin.service", {.cores = 1}), Busy("/b/twin.service", {.cores = 1})},
          {{api, size - kMiB, size}, {db, kGiB - 10 * size, kGiB - 11 * size}}});
      scene_.writer().Add(Vitals{second * kSecond, 90});
      scene_.writer().Seal(second * kSecond + 1);
    }
    scene_.Seal(20 * kSecond);
  }

  WorkloadVitals::BusyCgroup Busy(const std::string& path, const CgroupSigns& signs) {
    return {scene_.writer().dictionary().InternCgroup({1, path}), 2 * kSecond, signs};
  }

  uint32_t Process(int32_t pid, const std::string& name, const std::string& path) {
    DictionaryWriter& dictionary = scene_.writer().dictionary();
    return dictionary.InternThread({dictionary.InternProcess({.key = {pid, 1}, .name = name}), pid,
                                    name, dictionary.InternCgroup({1, path}), true});
  }

  Recording Live(const Filter& filter, Nanos begin = 0) {
    return {scene_.Between(begin, 20 * kSecond), filter, [] {
              return std::make_unique<Symbolizer>("", [](const std::string&) { return nullptr; });
            }};
  }

  static v1::SummarizeRequest Request(const Filter& filter, uint32_t points = 10) {
    v1::SummarizeRequest request;
    request.mutable_top()->set_points(points);
    *request.mutable_filter() = ToProto(filter);
    return request;
  }

  v1::Top Top(const Filter& filter, uint32_t points = 10) {
    return Must(Summarize(Request({}, points), Live(filter))).top();
  }

  KeptRecording Bundle(const Recording& recording) {
    v1::SnapshotRequest request;
    request.set_format(v1::FORMAT_BUNDLE);
    StringSink sink;
    Must(WriteSnapshot(recording, request, sink));
    return Must(ReadBundle(Must(OpenFile(dir_.Write("bundle", sink.bytes()), O_RDONLY)).get()));
  }

  Scene scene_;
  TempDir dir_;
};

TEST_F(Workloads, AUnitHasItsOwnSignsBesideTheHosts) {
  const v1::Top top = Top({.units = {"api"}});
  EXPECT_EQ(top.cgroup(), kApi);
  std::vector<double> throttled;
  for (const v1::TimelinePoint& point : top.timeline()) {
    if (point.has_cgroup_vitals()) throttled.push_back(point.cgroup_vitals().throttled());
  }
  // The last 2 s have no reading yet.
  EXPECT_EQ(throttled, (std::vector<double>{0, 0, 40, 40, 0, 0, 0, 40, 40}));
  const v1::CgroupVitalSigns& busy = top.timeline(3).cgroup_vitals();
  EXPECT_EQ(busy.cores(), 0.5);
  EXPECT_EQ(busy.memory_bytes(), 8 * kMiB);
  EXPECT_EQ(busy.memory_limit_bytes(), 64 * kMiB);
  EXPECT_FALSE(busy.has_io_pressure());
  EXPECT_FALSE(top.timeline(0).cgroup_vitals().has_memory_bytes());
  EXPECT_EQ(top.timeline(3).vitals().cpu_busy(), 90);
}

TEST_F(Workloads, ALongStepCountsQuietTimeAsZero) {
  EXPECT_DOUBLE_EQ(Top({.units = {"api"}}, 2).timeline(0).cgroup_vitals().throttled(), 16);

  Window week = scene_.Between(0, 7 * 24 * 60 * kMinute);
  week.segments.back().end = week.end;
  const WorkloadFacts facts = Must(ReadFacts(week, {.units = {"api"}})).workloads;
  ASSERT_EQ(facts.points.size(), 1);
  EXPECT_EQ(facts.points[0].end - facts.points[0].begin, 14 * kSecond);
  EXPECT_NEAR(facts.points[0].signs.cores, 4.0 / 14, 1e-9);
  EXPECT_EQ(facts.points[0].signs.memory, 18 * kMiB);
}

TEST_F(Workloads, OnlyAFilterThatNamesOneCgroupGetsItsSigns) {
  EXPECT_EQ(Top({.cgroups = {"/sys/fs/cgroup/system.slice/"}}).cgroup(), "/system.slice");
  EXPECT_EQ(Top({.containers = {"ab"}}).cgroup(), kContainer);
  EXPECT_EQ(Top({.comms = {"api"}, .units = {"api"}}).cgroup(), kApi);
  const std::pair<Filter, v1::NoCgroup> others[] = {
      {{}, v1::NO_CGROUP_UNSPECIFIED},
      {{.pids = {10}}, v1::NO_CGROUP_UNSPECIFIED},
      {{.units = {"twin"}}, v1::NO_CGROUP_SEVERAL},
      {{.units = {"api", "idle"}}, v1::NO_CGROUP_SEVERAL},
      {{.units = {"idle"}}, v1::NO_CGROUP_NO_READINGS},
      {{.cgroups = {"/docker"}}, v1::NO_CGROUP_NO_READINGS},
      {{.cgroups = {"/"}}, v1::NO_CGROUP_NO_READINGS}};
  for (const auto& [filter, reason] : others) {
    const v1::Top top = Top(filter);
    EXPECT_EQ(top.cgroup(), "") << DescribeFilter(filter);
    EXPECT_EQ(top.no_cgroup(), reason) << DescribeFilter(filter);
    EXPECT_FALSE(top.timeline(3).has_cgroup_vitals());
  }
}

TEST_F(Workloads, MemoryChangesAndKillsPassTheFilter) {
  const v1::Top all = Top({});
  ASSERT_EQ(all.memory_changes_size(), 2);
  EXPECT_EQ(all.memory_changes(0).name(), "db");
  EXPECT_EQ(all.memory_changes(0).from_bytes(), kGiB - 60 * kMiB);
  EXPECT_EQ(all.memory_changes(0).to_bytes(), kGiB - 198 * kMiB);
  ASSERT_EQ(all.oom_kills_size(), 2) << "ancestors count none again";
  EXPECT_EQ(all.oom_kills(0).cgroup(), kApi + "/main");
  EXPECT_EQ(all.oom_kills(0).kills(), 2);
  EXPECT_EQ(all.oom_kills(0).last().seconds(), 1'700'000'016);
  EXPECT_EQ(all.oom_kills(1).cgroup(), kDb);

  const v1::Top api = Top({.units = {"api"}});
  ASSERT_EQ(api.memory_changes_size(), 1);
  EXPECT_EQ(api.memory_changes(0).name(), "api\\x0a");
  EXPECT_EQ(api.oom_kills_size(), 1);
  EXPECT_EQ(Top({.pids = {20}}).memory_changes_size(), 1);
  EXPECT_EQ(Top({.pids = {20}}).oom_kills_size(), 0);
}

TEST_F(Workloads, ABundleAndACaptureAnswerAlike) {
  const Filter api{.units = {"api"}};
  for (const Filter& kept : {Filter(), api, Filter{.pids = {10}}}) {
    const Recording live = Live(kept, 7 * kSecond);
    const KeptRecording capture{"capture", live};
    for (const Filter& asked : {Filter(), api}) {
      const v1::Top top = Must(capture.Summarize(Request(asked))).top();
      EXPECT_EQ(Must(Bundle(live).Summarize(Request(asked))).top().DebugString(),
                top.DebugString());
      const bool named = kept.pids.empty() && kept.units.size() + asked.units.size() > 0;
      EXPECT_EQ(top.cgroup(), named ? kApi : "");
      EXPECT_EQ(top.memory_changes().rbegin()->from_bytes(), 7 * kMiB);
    }
  }
}

TEST_F(Workloads, AFilteredBundleHasNoOtherCgroupOrProcess) {
  for (const Filter& filter : {Filter{.units = {"api"}}, Filter{.pids = {10}}}) {
    const KeptRecording bundle = Bundle(Live(filter));
    const Dictionary entries =
        Must(SegmentReader::ReadEntries(Must(bundle.whole.window.segments.at(0).load())));
    std::set<std::string> paths;
    for (const StoredCgroup& cgroup : entries.cgroups) paths.insert(cgroup.path);
    EXPECT_EQ(paths, (std::set{kApi, kApi + "/main"}));
    for (const StoredProcess& process : entries.processes) EXPECT_EQ(process.key.pid, 10);
  }
}

TEST_F(Workloads, HostsMergeOnlyTheSignsOfOnePath) {
  const v1::Top api = Top({.units = {"api"}});
  v1::Top other = api;
  v1::CgroupVitalSigns& signs = *other.mutable_timeline(3)->mutable_cgroup_vitals();
  signs.set_throttled(10);
  signs.set_memory_bytes(30 * kMiB);
  signs.set_memory_limit_bytes(32 * kMiB);
  other.mutable_memory_changes(0)->set_to_bytes(kGiB);

  const v1::Top merged = MergeTops({{"a", api}, {"b", other}, {"c", Top({.units = {"idle"}})}}, {});
  EXPECT_EQ(merged.cgroup(), kApi);
  EXPECT_EQ(merged.no_cgroup(), v1::NO_CGROUP_UNSPECIFIED);
  EXPECT_EQ(merged.timeline(3).cgroup_vitals().throttled(), 40);
  EXPECT_EQ(merged.timeline(3).cgroup_vitals().memory_bytes(), 30 * kMiB);
  EXPECT_EQ(merged.timeline(3).cgroup_vitals().memory_limit_bytes(), 32 * kMiB);
  EXPECT_EQ(merged.memory_changes(0).host(), "b");
  EXPECT_EQ(merged.oom_kills(1).host(), "b");

  other.set_cgroup("/elsewhere/api.service");
  const v1::Top mixed = MergeTops({{"a", api}, {"b", other}}, {});
  EXPECT_EQ(mixed.cgroup(), "");
  EXPECT_EQ(mixed.no_cgroup(), v1::NO_CGROUP_SEVERAL);
  EXPECT_FALSE(mixed.timeline(3).has_cgroup_vitals());
}

}  // namespace
}  // namespace profd::test
