#pragma once

#include "daemon/record/pipeline/attributor.h"
#include "lib/recording/timeline.h"
#include "naive_host.h"
#include "simulation/fake_inspector.h"
#include "support/check.h"
#include "support/recording.h"

namespace profd::test {

// The real attributor and buffer, on a simulated host.
struct Rig {
  explicit Rig(
      Nanos start, const BufferConfig& config = {}, std::function<int()> delay = [] { return 0; },
      RollingBuffer::BlockHook on_block = nullptr)
      : inspector(std::move(delay)),
        buffer(config, std::move(on_block)),
        attributor({.roots = {"/nonexistent", "/nonexistent"}}, inspector, buffer) {
    SegmentHeader header = SyntheticHeader(start);
    header.host.cpus_available = header.host.cpus_online = 256;
    buffer.StartSegment(header);
  }

  Result<Window> Open(Nanos begin, Nanos end) const {
    return Timeline("boot-a", {&buffer}).Open("boot-a", begin, end);
  }

  FakeInspector inspector;
  RollingBuffer buffer;
  Attributor attributor;
};

inline std::vector<TrueSample> ReadBack(const Window& window) {
  struct Reader final : SampleVisitor {
    Status OnSegment(const SegmentHeader&, const Dictionary& its) override {
      dictionary = &its;
      return {};
    }
    Status OnSamples(std::span<const Sample> samples) override {
      for (const Sample& sample : samples) {
        const StoredThread& thread = dictionary->threads[sample.thread];
        read.push_back({sample.time, sample.period, sample.cpu,
                        dictionary->processes[thread.process].key.pid, thread.tid, thread.name,
                        dictionary->cgroups[thread.cgroup].path});
        dictionary->ForEachFrame(sample.stack, [&](uint32_t index) {
          const Frame& frame = dictionary->frames[index];
          const StoredBinary& binary = dictionary->binaries[frame.binary];
          if (binary.file.kind == BinaryKind::kFile) {
            EXPECT_EQ(binary.identity.build_id, FakeInspector::BuildIdOf(binary.file.path));
          }
          read.back().frames.push_back({binary.file.path, frame.offset});
        });
      }
      return {};
    }
    const Dictionary* dictionary = nullptr;
    std::vector<TrueSample> read;
  } reader;
  Must(ReadSamples(window, {}, reader));
  return reader.read;
}

}  // namespace profd::test
