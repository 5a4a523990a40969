// The block part with the vital signs of cgroups and processes.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>

#include "lib/base/bytes.h"
#include "lib/recording/segment_reader.h"
#include "support/check.h"
#include "support/recording.h"

namespace profd::test {
namespace {

using Readings = std::vector<WorkloadVitals>;

class WorkloadCodec : public testing::Test {
 protected:
  WorkloadCodec() {
    DictionaryWriter& dictionary = writer_.dictionary();
    for (uint64_t i = 0; i < 32; ++i) dictionary.InternCgroup({i, fmt::format("/c{}", i)});
    dictionary.InternThread({dictionary.InternProcess({.key = {7, 1}}), 7, "app", 0});
  }

  static Result<Readings> Read(const Segment& segment, Nanos begin = 0, Nanos end = kNever) {
    Readings readings;
    PROFD_TRY(ReadWorkloadVitals(segment, Must(SegmentReader::ReadEntries(segment)), begin, end,
                                 [&](const WorkloadVitals& one) { readings.push_back(one); }));
    return readings;
  }

  Result<Readings> ReadPart(std::string bytes) {
    Block block = *writer_.Preview(4 * kSecond);
    block.parts = {{PartTag::kWorkloadVitals, std::move(bytes)}};
    return Read({writer_.sealed().header, {std::make_shared<Block>(std::move(block))}});
  }

  static std::string Varints(std::initializer_list<uint64_t> numbers) {
    std::string bytes;
    for (const uint64_t number : numbers) PutVarint(bytes, number);
    return bytes;
  }

  SegmentWriter writer_{SyntheticHeader(0)};
};

TEST_F(WorkloadCodec, ReadingsComeBackAcrossBlocksAndPreviews) {
  const CgroupSigns all{1.5, 25, 10, 0.5, 100, 4 * kKiB, 3 * kGiB, 900 * kGiB, 1024 * kGiB, 2};
  const Readings written = {
      {kSecond + 1, {{3, 2 * kSecond, all}, {4, kMinute, {.cores = 0}}}, {{0, 0, 5 * kGiB}}},
      {3 * kSecond, {{3, 2 * kSecond, {.cores = 2}}}},
      {4 * kSecond, {{3, kSecond, all}}},
      {9 * kSecond, {{4, kMinute, {.cores = 0}}}, {{0, 5 * kGiB, 4 * kKiB}}}};
  for (const WorkloadVitals& vitals : written) writer_.Add(vitals);
  for (const Nanos end : {4 * kSecond, 8 * kSecond, 12 * kSecond}) {
    writer_.Preview(end + kMinute);
    writer_.Seal(end);
  }
  EXPECT_EQ(Must(Read(writer_.sealed())), written);
  EXPECT_EQ(Must(Read(writer_.sealed(), 4 * kSecond, 9 * kSecond)), Readings{written[2]});
  EXPECT_TRUE(writer_.Seal(16 * kSecond)->parts.empty());
}

TEST_F(WorkloadCodec, ANoisyCgroupTakesAboutSixBytesAReading) {
  std::mt19937 random(1);
  const auto around = [&](double mean) {
    return std::normal_distribution(mean, mean / 20)(random);
  };
  size_t bytes = 0;
  for (Nanos time = kSecond; time < 2 * kMinute; time += kWorkloadInterval) {
    WorkloadVitals vitals{time};
    for (uint32_t i = 0; i < 32; ++i) {
      vitals.cgroups.push_back({i,
                                kWorkloadInterval,
                                {around(0.5), 0, around(5), 0, 0, 0, around(100 * kKiB),
                                 kGiB + around(10 * kMiB), 2 * kGiB, 0}});
    }
    writer_.Add(vitals);
    bytes += writer_.Seal(time + 1)->Part(PartTag::kWorkloadVitals).size();
  }
  EXPECT_NEAR(static_cast<double>(bytes) / 60 / 32, 6, 0.6);
}

TEST_F(WorkloadCodec, SkipsTheFieldsOfALaterVersion) {
  const Readings read = Must(ReadPart(Varints({5, 1, 3, 1 | 1 << 20, ZigZag(501), 77, 0})));
  EXPECT_EQ(read, (Readings{{5, {{3, 0, {.cores = 0.5}}}}}));
}

TEST_F(WorkloadCodec, RefusesDamage) {
  const std::map<std::string, std::string> damaged = {
      {"a time after the block", Varints({4 * kSecond, 0, 0})},
      {"a time that overflows", Varints({UINT64_MAX, 0, 0})},
      {"an unknown cgroup", Varints({0, 1, 32, 0, 0})},
      {"an unknown thread", Varints({0, 0, 1, 1, 0, 0})},
      {"a negative value", Varints({0, 1, 0, 1, ZigZag(-1), 0})},
      {"a huge span", Varints({0, 1, 0, 1 << 10, ZigZag(INT64_MAX), 0})},
      {"a negative size", Varints({0, 0, 1, 0, 4, ZigZag(-5)})},
      {"a huge count", Varints({0, UINT64_MAX})},
      {"an early end", Varints({0, 1, 0, 3, 2})},
      {"too many readings", std::string(3 * kMiB, '\0')}};
  for (const auto& [what, bytes] : damaged) {
    const Result<Readings> read = ReadPart(bytes);
    ASSERT_FALSE(read.ok()) << what;
    EXPECT_EQ(read.error().code, Code::kDataLoss) << what;
  }
}

}  // namespace
}  // namespace profd::test
