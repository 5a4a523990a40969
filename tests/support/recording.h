// Synthetic recordings, written by the real encoder. Link profd_recording to use it.
#pragma once

#include <string>
#include <vector>

#include "lib/recording/segment_writer.h"
#include "lib/recording/window.h"

namespace profd::test {

inline constexpr uint64_t kKernelStart = 0xffffffff81000000;

// One cpu-clock event at 100 Hz, on a host with 8 CPUs.
inline SegmentHeader SyntheticHeader(Nanos begin, const std::string& boot_id = "boot-a") {
  return {.host = {.boot_id = boot_id,
                   .hostname = "synthetic",
                   .kernel_release = "6.1.0",
                   .architecture = "x86_64",
                   .cpu_model = "Synthetic CPU",
                   .memory_bytes = uint64_t{8} << 30,
                   .cpus_available = 8,
                   .cpus_online = 8,
                   .kernel_build_id = std::string(20, 'k'),
                   .kernel_start = kKernelStart,
                   .kernel_end = kKernelStart + 0x1000000},
          .events = {{"cpu-clock", 1, 0, 100}},
          .begin = begin,
          .wall_offset = 1'700'000'000 * kSecond,
          .run_started = begin};
}

struct SyntheticSample {
  Nanos time = 0;
  int32_t pid = 100;
  std::string comm = "app";
  std::string path = "/usr/bin/app";
  std::vector<uint64_t> offsets = {0x1010, 0x1200};  // In that file, leaf first.
  uint64_t period = 10 * kMillisecond;
  uint16_t cpu = 0;
  uint16_t event = 0;
  std::string cgroup = "/";
  std::string build_id = std::string(20, 'a');
};

inline void AddSample(SegmentWriter& writer, const SyntheticSample& sample) {
  DictionaryWriter& dictionary = writer.dictionary();
  const uint32_t process = dictionary.InternProcess({.key = {sample.pid, 1}, .name = sample.comm});
  const uint32_t binary = dictionary.InternBinary(
      {{BinaryKind::kFile, sample.path}, {IdOrigin::kBuildIdNote, sample.build_id}});
  const uint64_t start = 0x550000000000 + (uint64_t{binary} << 32);
  const uint32_t module = dictionary.InternMapping(process, binary, start, start + 0x10000000, 0);
  std::vector<FrameKey> frames;
  for (const uint64_t offset : sample.offsets) frames.push_back({module, offset});
  const uint32_t cgroup =
      dictionary.InternCgroup({std::hash<std::string>()(sample.cgroup) >> 32, sample.cgroup});
  const uint32_t thread = dictionary.InternThread({process, sample.pid, sample.comm, cgroup});
  writer.Add(Sample{sample.time, sample.period, thread, dictionary.InternStack(frames), sample.cpu,
                    sample.event});
}

// The same samples at a later time. A block's content is relative to its start.
inline Segment Shifted(const Segment& model, Nanos shift, Nanos wall_offset) {
  auto header = std::make_shared<SegmentHeader>(*model.header);
  header->begin += shift;
  header->wall_offset = wall_offset;
  Segment segment{header};
  for (const auto& block : model.blocks) {
    auto shifted = std::make_shared<Block>(*block);
    shifted->begin += shift;
    shifted->end += shift;
    segment.blocks.push_back(shifted);
  }
  return segment;
}

// A window over exactly these segments.
inline Window WindowOver(const std::vector<Segment>& segments) {
  const SegmentHeader& last = *segments.back().header;
  Window window{last.host.boot_id, segments.front().header->begin, segments.back().end(),
                last.wall_offset};
  for (const Segment& segment : segments) window.segments.push_back(PinSegment(segment));
  return window;
}

}  // namespace profd::test
