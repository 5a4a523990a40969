// Building, bounding and merging profiles, as seen in folded stacks.
#include <fmt/core.h>

#include "lib/output/folded.h"
#include "lib/query/profile_builder.h"
#include "lib/query/profile_merger.h"
#include "lib/query/summaries.h"
#include "lib/symbols/table_key.h"
#include "support/scene.h"

namespace profd::test {
namespace {

std::string Folded(const Profile& profile) {
  StringSink sink;
  Must(WriteFolded(profile, sink));
  return sink.bytes();
}

Profile ProfileOf(Scene& scene, const ProfileSpec& spec) {
  const Window window = scene.Whole();
  return Must(BuildProfile(spec, window, {}, scene.symbolizer())).profile;
}

// The sum of the counts of the lines that contain `text`.
double CountOf(const std::string& folded, std::string_view text) {
  double count = 0;
  for (const std::string_view line : Split(folded, '\n')) {
    if (line.find(text) == std::string_view::npos) continue;
    count += ParseInteger<int>(line.substr(line.rfind(' ') + 1)).value();
  }
  return count;
}

TEST(Folded, IsSortedAndHasEachStackOnce) {
  Scene scene;
  scene.PlayExactly({.comm = "web", .stack = "main;serve;render", .to = kSecond}, 3);
  scene.PlayExactly({.comm = "web", .stack = "main;serve", .to = kSecond}, 2);
  scene.PlayExactly({.comm = "db", .stack = "main;scan", .to = kSecond, .pid = 7}, 1);
  scene.PlayExactly(
      {.comm = "web", .stack = "main;serve;render", .to = kSecond, .pid = 8, .path = "/opt/v2"}, 4);
  scene.Seal(kSecond);
  EXPECT_EQ(scene.Export({ExportFormat::kFolded}),
            "db;main;scan 1\nweb;main;serve 2\nweb;main;serve;render 7\n");
  EXPECT_EQ(scene.Export({ExportFormat::kFolded, {.pids = {7}}}), "db;main;scan 1\n");
  EXPECT_EQ(scene.Export({ExportFormat::kFolded, {.pids = {9}}}), "");
}

TEST(Folded, NamesCannotAddFramesOrLines) {
  Scene scene;
  int32_t pid = 1;
  for (const char* comm : {"a;b", "x 1\ny", "", "\x1b[2J", "#c", "\xff"}) {
    scene.PlayExactly({.comm = comm, .to = kSecond, .pid = pid++}, 1);
  }
  scene.Seal(kSecond);
  EXPECT_EQ(scene.Export({ExportFormat::kFolded}),
            "[unnamed];main 1\n\\x1b[2J;main 1\n\\x23c;main 1\n\\xff;main 1\na\\x3bb;main 1\n"
            "x 1\\x0ay;main 1\n");
}

TEST(Folded, CountsAtTheConfiguredFrequency) {
  Scene scene;
  for (int i = 0; i < 100; ++i) {
    scene.PlayExactly({.stack = fmt::format("slow{}", i), .period = 25 * kMillisecond}, 1);
  }
  scene.PlayExactly({.stack = "usual", .to = kSecond}, 10);
  scene.Seal(kSecond);
  const std::string folded = scene.Export({ExportFormat::kFolded});
  EXPECT_EQ(CountOf(folded, "slow"), 250);
  EXPECT_EQ(CountOf(folded, "usual"), 10);
}

TEST(Folded, HasOneEventWhateverTheCoreType) {
  SegmentHeader header = SyntheticHeader(0);
  header.events.push_back({"cpu_core/cycles/", 0, 0, 100});
  header.events.push_back({"cpu_atom/cycles/", 0, 0, 100});
  Scene scene(1, header);
  scene.PlayExactly({.stack = "timed", .to = kSecond}, 5);
  scene.PlayExactly({.stack = "big", .to = kSecond, .period = 3000, .event = 1}, 4);
  scene.PlayExactly({.stack = "little", .to = kSecond, .period = 1000, .event = 2}, 4);
  scene.Seal(kSecond);
  EXPECT_EQ(scene.Export({ExportFormat::kFolded}), "app;timed 5\n");
  EXPECT_EQ(scene.Export({ExportFormat::kFolded, {.events = {"cycles"}}}),
            "app;big 6\napp;little 2\n");
}

std::shared_ptr<const SymbolTable> TableOf(std::vector<RawSymbol> symbols) {
  const SymbolList list{.segments = {{0, 0, UINT32_MAX}}, .symbols = std::move(symbols)};
  return Must(TableFromBytes(Must(EncodeTable(list))));
}

TEST(ProfileBuilder, NamesJitCodeByProcessAndTheFirstUserFrameExactly) {
  constexpr uint64_t kCode = 0x7000;
  SegmentWriter writer(SyntheticHeader(0));
  DictionaryWriter& dictionary = writer.dictionary();
  const uint32_t jit = dictionary.InternBinary({{BinaryKind::kAnonymous, "//anon"}});
  const uint32_t kernel =
      dictionary.InternSharedModule(dictionary.InternBinary({{BinaryKind::kKernel, "[kernel]"}}));
  for (const int32_t pid : {1, 2}) {
    const uint32_t process = dictionary.InternProcess({.key = {pid, 1}, .name = "node"});
    const uint32_t module = dictionary.InternMapping(process, jit, kCode, kCode + 0x1000, 0);
    const uint32_t thread =
        dictionary.InternThread({process, pid, "node", dictionary.InternCgroup({1, "/"})});
    // The same address is first the interrupted instruction, and then a return address.
    const std::vector<FrameKey> frames = {
        {kernel, kKernelStart}, {module, kCode + 0x10}, {module, kCode + 0x10}};
    writer.Add(Sample{pid, 10 * kMillisecond, thread, dictionary.InternStack(frames)});
  }
  writer.Seal(kSecond);
  const std::map<std::string, std::shared_ptr<const SymbolTable>> tables = {
      {KernelKey("boot-a"), TableOf({{kKernelStart, kKernelStart + 8, "page_fault"}})},
      {JitKey("boot-a", {1, 1}),
       TableOf({{kCode, kCode + 0x10, "a"}, {kCode + 0x10, kCode + 0x20, "b"}})},
      {JitKey("boot-a", {2, 1}),
       TableOf({{kCode, kCode + 0x10, "c"}, {kCode + 0x10, kCode + 0x20, "d"}})}};
  Symbolizer symbolizer("boot-a", [&](const std::string& key) { return tables.at(key); });
  const Window window = WindowOver({writer.sealed()});
  EXPECT_EQ(Folded(Must(BuildProfile({}, window, {}, symbolizer)).profile),
            "node;a;b;page_fault 1\nnode;c;d;page_fault 1\n");
  EXPECT_EQ(Folded(Must(BuildProfile({}, window, {.functions = {"d"}}, symbolizer)).profile),
            "node;c;d;page_fault 1\n");
}

TEST(ProfileBuilder, AddsUpSegmentsWhoseIndexesDiffer) {
  std::vector<Segment> segments;
  for (const Nanos begin : {Nanos{0}, kSecond}) {
    SegmentWriter writer(SyntheticHeader(begin));
    if (begin > 0) AddSample(writer, {.time = begin, .pid = 5, .comm = "new", .offsets = {0x30}});
    AddSample(writer, {.time = begin + 1, .offsets = {0x10, 0x20}});
    writer.Seal(begin + kSecond);
    segments.push_back(writer.sealed());
  }
  const Window window = WindowOver(segments);
  Symbolizer nameless("boot-a", [](const std::string&) { return nullptr; });
  EXPECT_EQ(Folded(Must(BuildProfile({}, window, {}, nameless)).profile),
            "app;app+0x20;app+0x10 2\nnew;app+0x30 1\n");
}

TEST(Resampling, BoundsTheSizeAndKeepsTotalsAndShares) {
  constexpr int kRare = 6000;
  constexpr Nanos kLength = 10 * kSecond;
  Scene scene;
  for (int i = 0; i < kRare; ++i) {
    const Nanos time = kLength * i / kRare;
    scene.PlayExactly({.comm = "job",
                       .stack = fmt::format("main;{};f{}", i % 3 == 0 ? "third" : "rest", i),
                       .from = time,
                       .to = time,
                       .pid = 1000 + i},
                      1);
  }
  // It starts when the profile has long been full.
  scene.PlayExactly({.stack = "main;late", .from = 9 * kSecond, .to = kLength}, 2000);
  scene.Seal(kLength);

  for (const ProfileSize limit : {ProfileSize{1000, SIZE_MAX, SIZE_MAX},
                                  {SIZE_MAX, 1000, SIZE_MAX},
                                  {SIZE_MAX, SIZE_MAX, 200'000}}) {
    const Profile profile =
        ProfileOf(scene, {.most_slices = 10, .rows_by_slice = true, .limit = limit});
    EXPECT_LE(std::max({profile.rows.size(), profile.nodes.size(), profile.tasks.size(),
                        profile.functions.size()}),
              1001);
    EXPECT_TRUE(ResamplingWarning(profile));
    std::vector<uint64_t> weights(profile.slices.size());
    for (const Profile::Row& row : profile.rows) weights[row.slice] += row.weight;
    for (size_t i = 0; i < weights.size(); ++i) EXPECT_EQ(weights[i], profile.slices[i].weight);

    const std::string folded = Folded(profile);
    EXPECT_EQ(CountOf(folded, "main"), kRare + 2000);
    EXPECT_NEAR(CountOf(folded, "late"), 2000, 2.0 * profile.resolution);
    EXPECT_NEAR(CountOf(folded, "third"), kRare / 3.0,
                4 * std::sqrt(kRare / 3.0 * profile.resolution));
  }
  EXPECT_FALSE(ResamplingWarning(ProfileOf(scene, {})));
}

TEST(Resampling, EndsWhenTheSlicesAloneExceedTheLimit) {
  Scene scene;
  scene.PlayExactly({.to = 10 * kSecond}, 1000);
  scene.Seal(10 * kSecond);
  const Profile profile = ProfileOf(
      scene, {.most_slices = 100, .rows_by_slice = true, .limit = {10, SIZE_MAX, SIZE_MAX}});
  EXPECT_EQ(Folded(profile), "app;main 1000\n");
}

TEST(Slices, CountOverlappingHolesOnceAndAverageVitals) {
  const std::vector<Hole> holes = {{HoleCause::kNotRecording, 1 * kSecond, 3 * kSecond},
                                   {HoleCause::kDamaged, 2 * kSecond, 5 * kSecond},
                                   {HoleCause::kThrottled, 6 * kSecond, 7 * kSecond, 1}};
  const std::vector<Vitals> vitals = {{.time = 1 * kSecond, .io_pressure = 20},
                                      {.time = 2 * kSecond, .io_pressure = 60}};
  const auto slices = CutIntoSlices(0, 7 * kSecond, 2 * kSecond, kHour, holes, vitals);
  ASSERT_EQ(slices.size(), 4);
  std::vector<Nanos> recorded;
  for (const Slice& slice : slices) recorded.push_back(slice.recorded);
  EXPECT_EQ(recorded, (std::vector<Nanos>{kSecond, 0, kSecond, kSecond}));
  EXPECT_EQ(slices[1].wall_begin, kHour + 2 * kSecond);
  EXPECT_FLOAT_EQ(slices[0].vitals.io_pressure, 40);
  EXPECT_LT(slices[0].vitals.cpu_busy, 0);
  EXPECT_LT(slices[1].vitals.io_pressure, 0);
}

v1::SummarizeResponse ResponseOf(uint32_t frequency, const std::string& stack) {
  SegmentHeader header = SyntheticHeader(0);
  header.events[0].frequency = frequency;
  Scene scene(1, header);
  scene.PlayExactly({.stack = stack, .to = kSecond, .period = kSecond / frequency},
                    static_cast<int>(frequency));
  scene.Seal(kSecond);
  const Window window = scene.Whole();
  return Must(SummarizeProfile({window, scene.symbolizer()}, {}, {{"zone", "a"}}));
}

TEST(ProfileMerger, KeepsHostsApartAndWeighsThemByTime) {
  ProfileMerger merger;
  Must(merger.Add("web;1", ResponseOf(100, "main;a")));
  Must(merger.Add("db", ResponseOf(500, "main;b")));
  const Profile merged = merger.Finish();
  EXPECT_EQ(Folded(merged), "db;app;main;b 500\nweb\\x3b1;app;main;a 500\n");
  EXPECT_EQ(merged.samples, 600);
  EXPECT_EQ(merged.hosts[1].labels.at("zone"), "a");
}

TEST(ProfileMerger, RefusesAMalformedProfileAndKeepsTheRest) {
  const v1::SummarizeResponse good = ResponseOf(100, "main;a");
  const std::function<void(v1::Profile&)> faults[] = {
      [](v1::Profile& profile) { profile.Clear(); },
      [](v1::Profile& profile) { profile.mutable_events(0)->set_sample_weight(0); },
      [](v1::Profile& profile) { profile.mutable_functions(0)->set_binary(9); },
      [](v1::Profile& profile) { profile.set_node_parents(1, 1); },
      [](v1::Profile& profile) { profile.set_node_functions(1, 9); },
      [](v1::Profile& profile) { profile.set_row_tasks(0, 9); },
      [](v1::Profile& profile) { profile.set_row_nodes(0, 0); },
      [](v1::Profile& profile) { profile.set_row_events(0, 9); },
      [](v1::Profile& profile) { profile.clear_row_weights(); }};
  ProfileMerger merger;
  Must(merger.Add("good", good));
  for (const auto& fault : faults) {
    v1::SummarizeResponse bad = good;
    fault(*bad.mutable_profile());
    EXPECT_FALSE(merger.Add("bad", bad).ok());
  }
  EXPECT_EQ(Folded(merger.Finish()), "good;app;main;a 100\n");
}

TEST(Export, StopsAtTheSinksErrorAndWhenCancelled) {
  struct FullSink final : Sink {
    Status Write(std::string_view) override { return Error{Code::kResourceExhausted, "full"}; }
  } full;
  Scene scene;
  scene.PlayExactly({.to = kSecond}, 10);
  scene.Seal(kSecond);
  const Window window = scene.Whole();
  const WindowFacts facts = Must(ReadFacts(window));
  Window cancelled = window;
  cancelled.cancelled = [] { return true; };
  for (const auto format : {ExportFormat::kFolded, ExportFormat::kPprof, ExportFormat::kHtml}) {
    EXPECT_EQ(Export(window, facts, {format}, scene.symbolizer(), full).error().message, "full");
    EXPECT_EQ(Export(cancelled, facts, {format}, scene.symbolizer(), full).error().code,
              Code::kCancelled);
  }
}

}  // namespace
}  // namespace profd::test
