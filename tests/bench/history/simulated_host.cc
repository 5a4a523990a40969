#include "bench/history/simulated_host.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "daemon/keep/history/history.h"
#include "daemon/keep/symbols/table_file.h"
#include "lib/symbols/table_builder.h"
#include "lib/symbols/table_key.h"
#include "support/check.h"
#include "support/recording.h"

namespace profd::test {
namespace {

constexpr Nanos kStart = kMinute;
constexpr uint32_t kFrequency = 99;
constexpr Nanos kPeriod = kSecond / kFrequency;
constexpr Nanos kBlock = 4 * kSecond;
constexpr int kTicksPerRound = 20;
constexpr int kFirstPid = 1000;
constexpr int kPrograms = 8;
constexpr int kProcesses = 200;
constexpr size_t kPathsPerProgram = 1000;
constexpr uint64_t kLeavesPerPath = 16;
constexpr uint64_t kFunctions = 4000;
constexpr uint64_t kFirstFunction = 0x1000;
constexpr uint64_t kFunctionBytes = 0x200;

using Path = std::vector<uint64_t>;

// Each call path branches off an earlier one, and is 12 to 30 frames deep.
std::vector<Path> MakePaths(std::mt19937_64& random) {
  std::vector<Path> paths(1);
  while (paths.size() <= kPathsPerProgram) {
    Path path = paths[random() % paths.size()];
    const size_t depth = 12 + random() % 19;
    path.resize(std::min(path.size(), depth - 1 - random() % 6));
    while (path.size() < depth)
      path.push_back(kFirstFunction + random() % kFunctions * kFunctionBytes);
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

std::string NameOf(int program) { return "service-" + std::to_string(program); }
std::string BuildIdOf(int program) { return std::string(20, static_cast<char>('a' + program)); }

void WriteTables(const std::string& state_dir, const SymbolList& list) {
  Disk disk;
  Must(disk.MakeDirectory(state_dir + "/symbols"));
  for (int program = 0; program < kPrograms; ++program) {
    const std::string key = BinaryKey({.build_id = BuildIdOf(program)});
    Must(disk.Replace(TablePath(state_dir + "/symbols", key), Must(EncodeTable(list))));
  }
}

SegmentHeader SimulatedHeader() {
  SegmentHeader header = SyntheticHeader(kStart, "simulated");
  header.host.cpus_available = header.host.cpus_online = kSimulatedCpus;
  header.events[0].frequency = kFrequency;
  return header;
}

class SimulatedLoad {
 public:
  SimulatedLoad() {
    for (auto& program : programs_) program = MakePaths(random_);
  }

  // Calls `sample` with the time, CPU, process and stack of each busy CPU.
  void Tick(Nanos tick, const auto& sample) {
    for (uint16_t cpu = 0; cpu < kSimulatedCpus; ++cpu) {
      if (random_() % 2 == 0) continue;
      if (random_() % 2 == 0) running_[cpu] = static_cast<int>(Zipf(random_, kProcesses));
      offsets_ = programs_[running_[cpu] % kPrograms][Zipf(random_, kPathsPerProgram)];
      offsets_[0] += 4 * Zipf(random_, kLeavesPerPath);
      const auto jitter = static_cast<Nanos>(random_() % (8 * kMicrosecond));
      sample(tick + cpu * (kPeriod / kSimulatedCpus) + jitter, cpu, running_[cpu], offsets_);
    }
  }

 private:
  std::mt19937_64 random_{1};
  std::array<std::vector<Path>, kPrograms> programs_;
  std::array<int, kSimulatedCpus> running_{};
  Path offsets_;
};

}  // namespace

Segment SimulateSegment(const std::function<void(SegmentWriter&)>& add_more) {
  SimulatedLoad load;
  SegmentWriter writer(SimulatedHeader());
  if (add_more) add_more(writer);
  for (Nanos tick = kStart; tick + kPeriod <= kStart + kSimulatedSegment; tick += kPeriod) {
    if (tick >= writer.sealed().end() + kBlock) writer.Seal(tick);
    load.Tick(tick, [&](Nanos time, uint16_t cpu, int process, const Path& offsets) {
      const int program = process % kPrograms;
      AddSample(writer, {.time = time,
                         .pid = kFirstPid + process,
                         .comm = NameOf(program),
                         .path = "/usr/bin/" + NameOf(program),
                         .offsets = offsets,
                         .period = kPeriod,
                         .cpu = cpu,
                         .build_id = BuildIdOf(program)});
    });
  }
  writer.Seal(kStart + kSimulatedSegment);
  return writer.sealed();
}

uint64_t Overfill(RollingBuffer& buffer) {
  constexpr uint64_t kLoadAddress = 0x550000000000;
  SimulatedLoad load;
  const Cgroup cgroup{1, "/"};
  std::vector<Mapping> mappings;
  std::vector<Thread> threads;
  for (int index = 0; index < kProcesses; ++index) {
    const int program = index % kPrograms;
    const Binary binary{
        .file =
            std::make_shared<FileName>(FileName{BinaryKind::kFile, "/usr/bin/" + NameOf(program)}),
        .state = Binary::State::kSettled,
        .identity =
            std::make_shared<Identity>(Identity{IdOrigin::kBuildIdNote, BuildIdOf(program)})};
    mappings.push_back({kLoadAddress, kLoadAddress + kGiB, 0, std::make_shared<Binary>(binary)});
    const Process process{.key = {kFirstPid + index, 1}, .name = NameOf(program)};
    threads.push_back(
        {threads.size() + 1, process.key.pid, process.name, std::make_shared<Process>(process)});
  }

  buffer.StartSegment(SimulatedHeader());
  uint64_t added = 0;
  std::vector<LiveFrame> frames;
  for (Nanos tick = kStart;; tick += kPeriod) {
    load.Tick(tick, [&](Nanos time, uint16_t cpu, int process, const Path& offsets) {
      frames.clear();
      for (const uint64_t offset : offsets)
        frames.push_back({&mappings[process], kLoadAddress + offset});
      added += buffer.Add(LiveSample{time, kPeriod, cpu, 0, &threads[process], &cgroup, frames});
    });
    if (tick / kPeriod % kTicksPerRound != 0) continue;
    buffer.Advance(tick + kPeriod, tick + kPeriod);
    const auto usage = buffer.usage();
    if (usage.oldest > kStart && added >= usage.samples + usage.samples / 4) return added;
  }
}

void WriteHistory(const std::string& state_dir, const Segment& model, Nanos length,
                  Nanos wall_end) {
  const auto history =
      History::Open(state_dir, {.disk = 64 * kGiB, .max_age = kNever},
                    {.disk = std::make_shared<UnsyncedDisk>(), .queue_bytes = kGiB});
  for (Nanos shift = 0; shift < length; shift += kSimulatedSegment) {
    const Segment segment = Shifted(model, shift, wall_end - length - kStart);
    for (const auto& block : segment.blocks)
      history->Add(segment.header, block, block == segment.blocks.back());
    if (shift % kHour == 0) Must(history->Sync());
  }
  Must(history->Sync());

  // The programs are stripped, which is not the same as having lost their names.
  WriteTables(state_dir, {});
}

TablePtr NameFunctions(const std::string& state_dir) {
  SymbolList list{.source = SymbolSource::kSymtab, .segments = {{0, 0, 0x10000000}}};
  for (uint64_t i = 0; i < kFunctions; ++i) {
    const uint64_t start = kFirstFunction + i * kFunctionBytes - kFunctionBytes / 2;
    list.symbols.push_back(
        {start, start + kFunctionBytes, list.Keep("service::Handler::Step" + std::to_string(i))});
  }
  WriteTables(state_dir, list);
  return Must(TableFromBytes(Must(EncodeTable(list))));
}

}  // namespace profd::test
