// Synthetic recordings whose functions have names. Link profd_output to use it.
#pragma once

#include <map>
#include <random>

#include "lib/base/text.h"
#include "lib/output/exporter.h"
#include "lib/symbols/symbolizer.h"
#include "lib/symbols/table_builder.h"
#include "support/check.h"
#include "support/recording.h"

namespace profd::test {

// A stack that is sampled at random moments of [from, to).
struct Load {
  std::string comm = "app";
  std::string stack = "main";  // "main;handle;parse"
  double cores = 1;
  Nanos from = 0;
  Nanos to = 0;
  int32_t pid = 100;
  std::string path = "/usr/bin/app";
  std::string cgroup = "/";
  Nanos period = 10 * kMillisecond;
  uint16_t event = 0;
};

// One segment that begins at time 0.
class Scene {
 public:
  explicit Scene(uint64_t seed = 1, SegmentHeader header = SyntheticHeader(0))
      : random_(seed), writer_(std::move(header)) {}

  SegmentWriter& writer() { return writer_; }

  // Returns how many samples it made.
  uint64_t Play(const Load& load) {
    std::exponential_distribution<double> gap(load.cores / static_cast<double>(load.period));
    std::vector<Nanos> times;
    for (Nanos time = load.from; (time += std::llround(gap(random_))) < load.to;) {
      times.push_back(time);
    }
    Add(load, times);
    return times.size();
  }

  // Exactly that many samples, evenly spaced.
  void PlayExactly(const Load& load, int samples) {
    std::vector<Nanos> times;
    for (int i = 0; i < samples; ++i)
      times.push_back(load.from + (load.to - load.from) * i / samples);
    Add(load, times);
  }

  // Ends the recording. Call it once, before what follows.
  void Seal(Nanos end) {
    writer_.Seal(end);
    SymbolList list{.segments = {{0, 0, UINT32_MAX}}};
    for (const auto& [name, start] : starts_) {
      list.symbols.push_back({start, start + kFunctionBytes, name});
    }
    FlattenByOrder(list.symbols);
    const auto table = Must(TableFromBytes(Must(EncodeTable(list))));
    symbolizer_.emplace(writer_.sealed().header->host.boot_id,
                        [table](const std::string&) { return table; });
  }

  Symbolizer& symbolizer() { return *symbolizer_; }

  Window Between(Nanos begin, Nanos end) const {
    Window window = WindowOver({writer_.sealed()});
    window.begin = begin;
    window.end = end;
    return window;
  }
  Window Whole() const { return Between(0, writer_.sealed().end()); }

  std::string Export(const ExportRequest& request) {
    const Window window = Whole();
    StringSink sink;
    Must(profd::Export(window, Must(ReadFacts(window)), request, symbolizer(), sink));
    return sink.bytes();
  }

 private:
  static constexpr uint64_t kFunctionBytes = 0x100;

  void Add(const Load& load, const std::vector<Nanos>& times) {
    DictionaryWriter& dictionary = writer_.dictionary();
    const uint32_t process = dictionary.InternProcess({.key = {load.pid, 1}, .name = load.comm});
    const uint32_t binary = dictionary.InternBinary(
        {{BinaryKind::kFile, load.path}, {IdOrigin::kBuildIdNote, std::string(20, 'a')}});
    const uint64_t base = 0x550000000000 + (uint64_t{binary} << 32);
    const uint32_t module = dictionary.InternMapping(process, binary, base, base + UINT32_MAX, 0);
    // Each call is its function's last instruction, so a return address is in the next function.
    std::vector<FrameKey> frames;
    for (const std::string_view name : Split(load.stack, ';')) {
      const uint64_t next = (starts_.size() + 1) * kFunctionBytes;
      const uint64_t start = starts_.try_emplace(std::string(name), next).first->second;
      frames.insert(frames.begin(), {module, start + kFunctionBytes});
    }
    frames.front().offset -= kFunctionBytes;
    const uint32_t cgroup =
        dictionary.InternCgroup({std::hash<std::string>()(load.cgroup) >> 32, load.cgroup});
    const uint32_t thread = dictionary.InternThread({process, load.pid, load.comm, cgroup});
    const uint32_t stack = dictionary.InternStack(frames);
    for (const Nanos time : times) {
      writer_.Add(Sample{time, static_cast<uint64_t>(load.period), thread, stack, 0, load.event});
    }
  }

  std::mt19937_64 random_;
  SegmentWriter writer_;
  std::map<std::string, uint64_t> starts_;
  std::optional<Symbolizer> symbolizer_;
};

}  // namespace profd::test
