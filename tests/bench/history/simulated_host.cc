#include "bench/history/simulated_host.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "store/history.h"
#include "support/check.h"
#include "support/recording.h"

namespace profd::test {
namespace {

constexpr Nanos kStart = kMinute;
constexpr uint32_t kFrequency = 99;
constexpr Nanos kPeriod = kSecond / kFrequency;
constexpr Nanos kBlock = 4 * kSecond;
constexpr int kPrograms = 8;
constexpr int kProcesses = 200;
constexpr size_t kPathsPerProgram = 1000;
constexpr uint64_t kLeavesPerPath = 16;

using Path = std::vector<uint64_t>;

// Each call path branches off an earlier one, and is 12 to 30 frames deep.
std::vector<Path> MakePaths(std::mt19937_64& random) {
  std::vector<Path> paths(1);
  while (paths.size() <= kPathsPerProgram) {
    Path path = paths[random() % paths.size()];
    const size_t depth = 12 + random() % 19;
    path.resize(std::min(path.size(), depth - 1 - random() % 6));
    while (path.size() < depth) path.push_back(0x1000 + random() % 4000 * 0x200);
    paths.push_back(std::move(path));
  }
  paths.erase(paths.begin());
  for (Path& path : paths) std::ranges::reverse(path);
  return paths;
}

// Rank n comes up in proportion to 1/n, as hot code does.
size_t Zipf(std::mt19937_64& random, size_t count) {
  const double rank =
      std::pow(static_cast<double>(count + 1), std::generate_canonical<double, 32>(random));
  return std::min(static_cast<size_t>(rank), count) - 1;
}

// The benchmark syncs once, at the end.
struct UnsyncedDisk final : Disk {
  Status Sync(const WritableFile&) override { return {}; }
  Status SyncDirectory(const std::string&) override { return {}; }
};

}  // namespace

Segment SimulateSegment() {
  std::mt19937_64 random(1);
  std::vector<std::vector<Path>> programs(kPrograms);
  for (auto& program : programs) program = MakePaths(random);
  SegmentHeader header = SyntheticHeader(kStart, "simulated");
  header.host.cpus_available = header.host.cpus_online = kSimulatedCpus;
  header.events[0].frequency = kFrequency;
  SegmentWriter writer(header);

  std::vector<int> running(kSimulatedCpus);
  for (Nanos tick = kStart; tick + kPeriod <= kStart + kSimulatedSegment; tick += kPeriod) {
    if (tick >= writer.sealed().end() + kBlock) writer.Seal(tick);
    for (uint16_t cpu = 0; cpu < kSimulatedCpus; ++cpu) {
      if (random() % 2 == 0) continue;
      if (random() % 2 == 0) running[cpu] = static_cast<int>(Zipf(random, kProcesses));
      const int program = running[cpu] % kPrograms;
      Path offsets = programs[program][Zipf(random, kPathsPerProgram)];
      offsets[0] += 4 * Zipf(random, kLeavesPerPath);
      const std::string name = "service-" + std::to_string(program);
      const auto jitter = static_cast<Nanos>(random() % (8 * kMicrosecond));
      AddSample(writer, {.time = tick + cpu * (kPeriod / kSimulatedCpus) + jitter,
                         .pid = 1000 + running[cpu],
                         .comm = name,
                         .path = "/usr/bin/" + name,
                         .offsets = std::move(offsets),
                         .period = kPeriod,
                         .cpu = cpu,
                         .build_id = std::string(20, static_cast<char>('a' + program))});
    }
  }
  writer.Seal(kStart + kSimulatedSegment);
  return writer.sealed();
}

void WriteHistory(const std::string& state_dir, const Segment& model, Nanos length,
                  Nanos wall_end) {
  const auto history =
      History::Open(state_dir, {.disk = 64 * kGiB, .max_age = kNever},
                    {.disk = std::make_shared<UnsyncedDisk>(), .queue_bytes = kGiB});
  for (Nanos shift = 0; shift < length; shift += kSimulatedSegment) {
    auto header = std::make_shared<SegmentHeader>(*model.header);
    header->begin += shift;
    header->wall_offset = wall_end - length - kStart;
    for (const auto& block : model.blocks) {
      // A block's content is relative to its start.
      auto shifted = std::make_shared<Block>(*block);
      shifted->begin += shift;
      shifted->end += shift;
      history->Add(header, shifted, block == model.blocks.back());
    }
    if (shift % kHour == 0) Must(history->Sync());
  }
  Must(history->Sync());
}

}  // namespace profd::test
