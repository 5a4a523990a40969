// A random recording with some of everything that a query can select or show.
#pragma once

#include <fmt/core.h>

#include <map>
#include <random>

#include "lib/symbols/symbolizer.h"
#include "lib/symbols/table_builder.h"
#include "lib/symbols/table_key.h"
#include "support/recording.h"

namespace profd::test {

// Process N of kProcesses has pid 100 + N and the threads 100 + N and 200 + N. It is named procN,
// runs scriptN.py and /bin/prog(N % 3) as user(N % 2), and is in unit(N % 4).service. Its functions
// are prog0_f0 and so on, kernel_f0 and so on, and in JIT code old_jitN_f0, which new_jitN_f0
// replaces at kRecompiled. Nothing is recorded between the second segment and the third.
class VariedHost {
 public:
  static constexpr int kProcesses = 6;
  static constexpr int kFunctions = 6;
  static constexpr Nanos kBegin = 100 * kSecond;
  static constexpr Nanos kRecompiled = 115 * kSecond;
  static constexpr Nanos kEnd = 138 * kSecond;
  static constexpr Nanos kWallOffset = 1'700'000'000 * kSecond;
  static constexpr const char* kBoot = "varied";

  explicit VariedHost(uint64_t seed, int samples_a_block = 300) : random_(seed) {
    for (int program = 0; program < 3; ++program) {
      AddTable(BinaryKey(ProgramOf(program).identity), 0, fmt::format("prog{}", program));
    }
    AddTable(KernelKey(kBoot), kKernelStart, "kernel");
    for (int process = 0; process < kProcesses; ++process) AddJitTable(process);
    for (const Nanos begin : {kBegin, kBegin + 12 * kSecond, kBegin + 26 * kSecond}) {
      AddSegment(begin, samples_a_block);
    }
  }

  Window Whole() const { return WindowOver(segments); }

  std::unique_ptr<Symbolizer> NewSymbolizer() const {
    return std::make_unique<Symbolizer>(kBoot, [this](const std::string& key) -> TablePtr {
      return tables.contains(key) ? *TableFromBytes(tables.at(key)) : nullptr;
    });
  }

  std::vector<Segment> segments;
  std::map<std::string, std::string> tables;  // By key.

 private:
  static constexpr uint64_t kFunctionBytes = 0x100;
  static constexpr uint64_t kJitStart = 0x7f0000000000;
  static constexpr Nanos kBlock = 4 * kSecond;

  int Below(int limit) { return static_cast<int>(random_() % limit); }

  static StoredBinary ProgramOf(int program) {
    return {{BinaryKind::kFile, fmt::format("/bin/prog{}", program)},
            {IdOrigin::kBuildIdNote, std::string(20, static_cast<char>('a' + program))}};
  }

  static void AddFunction(SymbolList& list, uint64_t base, int index, const std::string& prefix) {
    const uint64_t start = base + (index + 1) * kFunctionBytes;
    list.symbols.push_back(
        {start, start + kFunctionBytes, list.Keep(fmt::format("{}_f{}", prefix, index))});
  }

  void AddTable(const std::string& key, uint64_t base, const std::string& prefix) {
    SymbolList list{.source = SymbolSource::kSymtab, .segments = {{base, 0, 0x1000}}};
    for (int i = 0; i < kFunctions; ++i) AddFunction(list, base, i, prefix);
    tables[key] = *EncodeTable(list);
  }

  // Its last function is never sampled.
  void AddJitTable(int process) {
    SymbolList list{.source = SymbolSource::kPerfMap, .jit = {.dump = {.settled = kEnd}}};
    for (int i = 0; i <= kFunctions; ++i) {
      AddFunction(list, kJitStart, i, fmt::format("old_jit{}", process));
      list.generations.push_back({.kind = Generation::Kind::kExact});
      AddFunction(list, kJitStart, i, fmt::format("new_jit{}", process));
      list.generations.push_back({kRecompiled, kRecompiled, 0, 1, Generation::Kind::kExact});
    }
    tables[JitKey(kBoot, {100 + process, 1})] = *EncodeTable(list);
  }

  static uint32_t InternProcess(DictionaryWriter& d, int n) {
    return d.InternProcess(
        {.key = {100 + n, 1},
         .parent_pid = 50 + n % 2,
         .name = fmt::format("proc{}", n),
         .details = {1000U + n % 2, fmt::format("user{}", n % 2), fmt::format("script{}.py", n),
                     fmt::format("parent{}", n % 2)}});
  }

  static uint32_t InternThread(DictionaryWriter& d, int n, bool main) {
    const uint32_t cgroup =
        d.InternCgroup({10U + n % 4, fmt::format("/system.slice/unit{}.service", n % 4)});
    return d.InternThread({InternProcess(d, n), (main ? 100 : 200) + n,
                           fmt::format("{}{}", main ? "proc" : "helper", n), cgroup});
  }

  uint32_t InternRandomStack(DictionaryWriter& d, int n) {
    const uint32_t process = InternProcess(d, n);
    const uint64_t base = 0x550000000000 + (uint64_t{static_cast<uint32_t>(n)} << 32);
    std::vector<FrameKey> frames;
    const auto add = [&](int count, uint32_t module, uint64_t start) {
      for (; count > 0; --count) {
        frames.push_back({module, start + (1 + Below(kFunctions)) * kFunctionBytes + 8});
      }
    };
    const int in_kernel = Below(3) == 0 ? 1 + Below(2) : 0;
    add(in_kernel, d.InternSharedModule(d.InternBinary({{BinaryKind::kKernel}})), kKernelStart);
    if (in_kernel > 0 && Below(4) == 0) return d.InternStack(frames);
    const uint32_t jit = d.InternBinary({{BinaryKind::kAnonymous, "//anon"}});
    add(Below(4) == 0 ? 1 : 0, d.InternMapping(process, jit, kJitStart, kJitStart + 0x1000, 0),
        kJitStart);
    const uint32_t program = d.InternBinary(ProgramOf(n % 3));
    add(1 + Below(3), d.InternMapping(process, program, base, base + 0x1000, 0), 0);
    return d.InternStack(frames);
  }

  void AddSegment(Nanos begin, int samples_a_block) {
    SegmentHeader header = SyntheticHeader(begin, kBoot);
    header.events.push_back({"page-faults", 1, 2, 100});
    header.run_started = kBegin;
    SegmentWriter writer(header);
    DictionaryWriter& d = writer.dictionary();
    for (Nanos block = begin; block < begin + 3 * kBlock; block += kBlock) {
      const auto moment = [&] { return block + static_cast<Nanos>(random_() % kBlock); };
      for (int i = 0; i < samples_a_block; ++i) {
        const int n = Below(kProcesses);
        const uint16_t event = Below(5) == 0 ? 1 : 0;
        const uint64_t period = event == 0 ? 10 * kMillisecond : 1 + Below(50);
        writer.Add(Sample{moment(), period, InternThread(d, n, Below(2) == 0),
                          InternRandomStack(d, n), static_cast<uint16_t>(Below(4)), event});
        if (i % 30 == 0) writer.Add(ExecCount{moment(), InternThread(d, n, true), "true", 7});
      }
      for (Nanos time = block + kSecond; time <= block + kBlock; time += kSecond) {
        writer.Add(Vitals{time, static_cast<float>(Below(100))});
      }
      const Nanos lost = moment();
      if (Below(2) == 0) writer.Add(Hole{HoleCause::kLostSamples, lost, lost + 1000, Below(4), 3});
      writer.Seal(block + kBlock);
    }
    segments.push_back(writer.sealed());
  }

  std::mt19937_64 random_;
};

}  // namespace profd::test
