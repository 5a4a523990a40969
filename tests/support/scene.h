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
  std::string stack = "main";  // "main;handle;parse". "k:" marks the kernel's functions.
  // Those of a library, of Python and of Java begin with "lib:", "py:" and "java:".
  double cores = 1;
  Nanos from = 0;
  Nanos to = 0;
  int32_t pid = 100;
  std::string path = "/usr/bin/app";
  std::string cgroup = "/";
  Nanos period = 10 * kMillisecond;
  uint16_t event = 0;
  int32_t tid = 0;     // 0 for the main thread.
  std::string thread;  // Empty for the process's name.
  int32_t parent_pid = 0;
  ProcessDetails details;
  Container container;  // The names of the one that `cgroup` is.
  Nanos born = 0;       // Of a process that the recording saw start.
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

  // Execs by the children of the load's process, at its `from`.
  void PlayExecs(const Load& parent, const std::string& program, uint32_t count) {
    writer_.Add(ExecCount{parent.from, ThreadOf(parent, ProcessOf(parent)), program, count});
  }

  // The load's thread waits throughout its time. `holder` is a thread of its process, or 0.
  void PlayWait(const Load& load, WaitKind kind, int32_t holder = 0) {
    Load other = load;
    other.tid = holder;
    PlayWait(load, kind, holder == 0 ? std::nullopt : std::optional(other));
  }

  void PlayWait(const Load& load, WaitKind kind, const std::optional<Load>& holder) {
    const uint32_t process = ProcessOf(load);
    const Wait wait{ThreadOf(load, process), StackOf(load, process),
                    holder ? ThreadOf(*holder, ProcessOf(*holder)) : kNoHolder, kind, load.from};
    const int32_t tid = load.tid == 0 ? load.pid : load.tid;
    writer_.waits().Add({load.from, tid, wait});
    writer_.waits().Add({load.to, tid});
  }

  // A reading of the resident memory of the load's process, at its `from`.
  void PlayResize(const Load& load, uint64_t before, uint64_t after) {
    writer_.Add(WorkloadVitals{load.from, {}, {{ThreadOf(load, ProcessOf(load)), before, after}}});
  }

  // Ends the load's process, at its `to`.
  void End(const Load& load) { writer_.dictionary().EndProcess(KeyOf(load), load.to); }

  // Ends the recording. Call it once, before what follows.
  void Seal(Nanos end) {
    writer_.Seal(end);
    SymbolList list{.segments = {{0, 0, UINT32_MAX}}};
    for (const auto& [name, start] : starts_) {
      list.symbols.push_back({start, start + kFunctionBytes, name});
    }
    FlattenByOrder(list.symbols);
    table_bytes_ = Must(EncodeTable(list));
    table_ = Must(TableFromBytes(table_bytes_));
    symbolizer_ = NewSymbolizer();
  }

  std::unique_ptr<Symbolizer> NewSymbolizer() const {
    return std::make_unique<Symbolizer>(writer_.sealed().header->host.boot_id,
                                        [table = table_](const std::string&) { return table; });
  }

  // The one symbol table of all its binaries, whose build ID is twenty times 'a'.
  const std::string& table_bytes() const { return table_bytes_; }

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

  static ProcessKey KeyOf(const Load& load) { return {load.pid, std::max<Nanos>(load.born, 1)}; }

  uint32_t ProcessOf(const Load& load) {
    return writer_.dictionary().InternProcess(
        {.key = KeyOf(load),
         .origin = load.born > 0 ? ProcessOrigin::kExec : ProcessOrigin::kFound,
         .parent_pid = load.parent_pid,
         .born = load.born,
         .name = load.comm,
         .details = load.details});
  }

  uint32_t ThreadOf(const Load& load, uint32_t process) {
    DictionaryWriter& dictionary = writer_.dictionary();
    const uint32_t cgroup =
        dictionary.InternCgroup({std::hash<std::string>()(load.cgroup) >> 32, load.cgroup});
    dictionary.NameContainer(cgroup, load.container);
    return dictionary.InternThread({process, load.tid == 0 ? load.pid : load.tid,
                                    load.thread.empty() ? load.comm : load.thread, cgroup});
  }

  FrameKey KernelFrame(std::string_view name) {
    DictionaryWriter& dictionary = writer_.dictionary();
    const uint64_t start =
        kKernelStart + std::hash<std::string_view>()(name) % 0xffff * kFunctionBytes;
    const uint64_t end = start + kFunctionBytes;
    const uint32_t binary =
        dictionary.InternBinary({{BinaryKind::kKernelSymbol, std::string(name)}, {}, start, end});
    return {dictionary.InternSharedModule(binary), start + 1};
  }

  // Its line is the length of its name.
  FrameKey RuntimeFrame(BinaryKind kind, std::string_view name, const char* source) {
    DictionaryWriter& dictionary = writer_.dictionary();
    const uint32_t binary =
        dictionary.InternBinary({{.kind = kind, .path = std::string(name), .source = source}});
    return {dictionary.InternSharedModule(binary), name.size()};
  }

  uint32_t ModuleOf(const std::string& path, uint32_t process) {
    DictionaryWriter& dictionary = writer_.dictionary();
    const uint32_t binary = dictionary.InternBinary(
        {{BinaryKind::kFile, path}, {IdOrigin::kBuildIdNote, std::string(20, 'a')}});
    const uint64_t base = 0x550000000000 + (uint64_t{binary} << 32);
    return dictionary.InternMapping(process, binary, base, base + UINT32_MAX, 0);
  }

  uint32_t StackOf(const Load& load, uint32_t process) {
    const uint32_t program = ModuleOf(load.path, process);
    // Each call is its function's last instruction, so a return address is in the next function.
    std::vector<FrameKey> frames;
    std::vector<FrameKey> kernel_frames;
    bool leaf_is_native = false;
    for (std::string_view name : Split(load.stack, ';')) {
      if (name.starts_with("k:")) {
        kernel_frames.insert(kernel_frames.begin(), KernelFrame(name.substr(2)));
        continue;
      }
      leaf_is_native = !name.starts_with("py:") && !name.starts_with("java:");
      if (!leaf_is_native) {
        frames.insert(frames.begin(),
                      name.starts_with("py:")
                          ? RuntimeFrame(BinaryKind::kPython, name.substr(3), "/srv/app.py")
                          : RuntimeFrame(BinaryKind::kJava, name.substr(5), "App.java"));
        continue;
      }
      const bool in_library = name.starts_with("lib:");
      if (in_library) name.remove_prefix(4);
      const uint32_t module = in_library ? ModuleOf("/usr/lib/libc.so.6", process) : program;
      const uint64_t next = (starts_.size() + 1) * kFunctionBytes;
      const uint64_t start = starts_.try_emplace(std::string(name), next).first->second;
      frames.insert(frames.begin(), {module, start + kFunctionBytes});
    }
    if (leaf_is_native) frames.front().offset -= kFunctionBytes;
    frames.insert(frames.begin(), kernel_frames.begin(), kernel_frames.end());
    return writer_.dictionary().InternStack(frames);
  }

  void Add(const Load& load, const std::vector<Nanos>& times) {
    const uint32_t process = ProcessOf(load);
    const uint32_t stack = StackOf(load, process);
    const uint32_t thread = ThreadOf(load, process);
    for (const Nanos time : times) {
      writer_.Add(Sample{time, static_cast<uint64_t>(load.period), thread, stack, 0, load.event});
    }
  }

  std::mt19937_64 random_;
  SegmentWriter writer_;
  std::map<std::string, uint64_t> starts_;
  std::string table_bytes_;
  TablePtr table_;
  std::unique_ptr<Symbolizer> symbolizer_;
};

}  // namespace profd::test
