#include "daemon/record/buffer/live_encoder.h"

#include <array>
#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include "lib/base/hash.h"

namespace profd {

namespace {

// About what entries take, beside their text.
constexpr size_t kEntryBytes = 8;
constexpr size_t kBinaryBytes = 56;
constexpr size_t kNamesShrinkBy = 2;  // A program's functions share their packages and files.

// A table whose latest entries are found without hashing the key or probing.
template <size_t kWords, typename Value>
class Shortcuts {
 public:
  using Key = std::array<uint64_t, kWords>;

  // `hint` is any cheap function of the key. `make` may use other tables, but not this one.
  template <typename Make>
  [[gnu::always_inline]] Value Get(const Key& key, uint64_t hint, Make make) {
    Recent& recent = recent_[hint * 0x9e3779b97f4a7c15 >> (64 - kRecentBits)];
    uint64_t difference = recent.empty;
#pragma GCC unroll 4
    for (size_t i = 0; i < kWords; ++i) difference |= recent.key[i] ^ key[i];
    if (difference != 0) [[unlikely]]
      recent = {key, Fetch(key, make), false};
    return recent.value;
  }

  size_t bytes() const { return TableBytes(all_) + sizeof recent_; }

 private:
  static constexpr int kRecentBits = 7;
  struct Recent {
    Key key{};
    Value value;
    bool empty = true;
  };

  template <typename Make>
  [[gnu::noinline]] Value Fetch(const Key& key, Make make) {
    const auto [found, added] = all_.try_emplace(key);
    if (added) found->second = make();
    return found->second;
  }

  std::array<Recent, size_t{1} << kRecentBits> recent_;
  boost::unordered_flat_map<Key, Value, WordsHash> all_;
};

}  // namespace

// Shortcuts past the dictionary's interning by value.
struct LiveEncoder::Indexes {
  Shortcuts<2, ThreadIndex> threads;
  Shortcuts<4, Module> modules;
};

LiveEncoder::LiveEncoder(SegmentHeader header, size_t frames_in_batch)
    : writer_(std::move(header), frames_in_batch), indexes_(std::make_unique<Indexes>()) {}

LiveEncoder::~LiveEncoder() = default;

inline LiveEncoder::ThreadIndex LiveEncoder::IndexOf(const Thread& thread, const Cgroup& cgroup,
                                                     bool waiting) {
  // A cgroup's path may become known after its ID.
  return indexes_->threads.Get(
      {(thread.serial << 1 | waiting) << 1 | cgroup.path.empty(), cgroup.id}, thread.serial,
      [&] { return AddThread(thread, cgroup, waiting); });
}

inline LiveEncoder::Module LiveEncoder::ModuleOf(uint32_t process, const Mapping& mapping) {
  const Binary& binary = *mapping.binary;
  const bool shared = InKernel(binary.file->kind) || IsRuntimeFunction(binary.file->kind);
  const uint64_t owner =
      uint64_t{shared ? UINT32_MAX : process} << 1 | (binary.identity != nullptr);
  return indexes_->modules.Get(
      {owner, mapping.start, mapping.end, static_cast<uint64_t>(binary.mapped_at)},
      mapping.start + process, [&] { return AddModule(process, mapping); });
}

[[gnu::always_inline]] inline void LiveEncoder::WriteKeys(uint32_t process,
                                                          std::span<const LiveFrame> frames,
                                                          FrameKey* key) {
  DictionaryWriter& dictionary = writer_.dictionary();
  const Mapping* mapping = nullptr;
  Module module;
  for (const LiveFrame& frame : frames) {
    if (frame.mapping == nullptr) [[unlikely]] {
      module = {dictionary.InternSharedModule(dictionary.InternBinary({}))};
    } else if (frame.mapping != mapping) {
      module = ModuleOf(process, *frame.mapping);
    }
    mapping = frame.mapping;
    *key++ = {module.index, frame.address - module.bias};
  }
}

void LiveEncoder::Add(const LiveSample& sample) {
  user_ = sample.thread->process->user;
  const ThreadIndex index = IndexOf(*sample.thread, *sample.cgroup, false);
  writer_.meter().SetUser(index.thread, user_);
  WriteKeys(index.process, sample.frames, writer_.RoomForStack(sample.frames.size()));
  writer_.Add(Sample{sample.time, sample.period, index.thread, 0, sample.cpu, sample.event},
              sample.frames.size());

  // The kernel reports an exit before it tears the process down, and readers forget a process at
  // its exit, so the stored end follows the last sample.
  const Process& process = *sample.thread->process;
  if (process.ended != kNever) {
    writer_.dictionary().EndProcess(process.key, std::max(process.ended, sample.time + 1));
  }
}

void LiveEncoder::Add(const LiveWait& wait) {
  const Process& process = *wait.thread->process;
  user_ = process.user;
  const ThreadIndex index = IndexOf(*wait.thread, *wait.cgroup, true);
  writer_.meter().SetUser(index.thread, user_);
  boost::container::small_vector<FrameKey, 64> keys(wait.stack->frames().size());
  WriteKeys(index.process, wait.stack->frames(), keys.data());
  const uint32_t stack = writer_.InternStackOf(index.thread, {keys.data(), keys.size()});
  const uint32_t holder = wait.holder ? AddHolder(*wait.holder) : kNoHolder;
  writer_.waits().Add(
      {wait.begin, wait.tid, Wait{index.thread, stack, holder, wait.kind, wait.since}});
  if (process.ended != kNever) writer_.dictionary().EndProcess(process.key, process.ended);
}

uint32_t LiveEncoder::AddHolder(const Thread& holder) {
  DictionaryWriter& dictionary = writer_.dictionary();
  const uint32_t index =
      dictionary.InternThread({.process = AddProcess(holder.process, holder.process->name),
                               .tid = holder.tid,
                               .name = holder.name,
                               .cgroup = dictionary.InternCgroup({}),
                               .only_parent = true});
  ChargeIfNew(index, threads_, kEntryBytes + holder.name.size());
  return index;
}

uint32_t LiveEncoder::AddCgroup(const Cgroup& cgroup) {
  const uint32_t index = writer_.dictionary().InternCgroup(cgroup);
  if (index < watched_cgroups_) return index;
  watched_cgroups_ = index + 1;
  containers_.Watch(index, cgroup.path);
  return index;
}

void LiveEncoder::Add(const LiveExecs& execs) {
  const uint32_t thread = AddMainThread(execs.parent, *execs.cgroup);
  writer_.meter().AddEntry(user_, kEntryBytes + execs.program.size());
  writer_.Add(ExecCount{std::max(execs.time, writer_.sealed().end()), thread,
                        std::string(execs.program), execs.count});
}

void LiveEncoder::Add(const LiveWorkloads& workloads) {
  WorkloadVitals vitals{std::max(workloads.time, writer_.sealed().end())};
  for (const auto& [cgroup, span, signs] : workloads.cgroups) {
    vitals.cgroups.push_back({AddCgroup(cgroup), span, signs});
  }
  for (const auto& [process, cgroup, from, to] : workloads.processes) {
    vitals.processes.push_back({AddMainThread(process, *cgroup), from, to});
  }
  writer_.Add(std::move(vitals));
}

uint32_t LiveEncoder::AddMainThread(const std::shared_ptr<const Process>& live,
                                    const Cgroup& cgroup) {
  DictionaryWriter& dictionary = writer_.dictionary();
  user_ = live->user;
  const uint32_t cgroup_index = AddCgroup(cgroup);
  ChargeIfNew(cgroup_index, cgroups_, kEntryBytes + cgroup.path.size());
  const uint32_t thread = dictionary.InternThread({.process = AddProcess(live, live->name),
                                                   .tid = live->key.pid,
                                                   .name = live->name,
                                                   .cgroup = cgroup_index,
                                                   .only_parent = true});
  ChargeIfNew(thread, threads_, kEntryBytes + live->name.size());
  if (live->ended != kNever) dictionary.EndProcess(live->key, live->ended);
  return thread;
}

uint32_t LiveEncoder::AddProcess(const std::shared_ptr<const Process>& live,
                                 const std::string& name) {
  StoredProcess stored{.key = live->key,
                       .origin = live->origin,
                       .parent_pid = live->parent_pid,
                       .born = live->born,
                       .name = name,
                       .commands = live->commands,
                       .details = live->traits ? live->traits->Details() : ProcessDetails()};
  const uint32_t index = writer_.dictionary().InternProcess(stored);
  if (index < processes_) return index;
  processes_ = index + 1;
  // Forked workers repeat a name, which costs next to nothing.
  if (live->origin == ProcessOrigin::kExec) {
    writer_.meter().AddEntry(live->user, stored.details.script.size());
  }
  late_.Watch(std::move(stored), live);
  return index;
}

LiveEncoder::ThreadIndex LiveEncoder::AddThread(const Thread& thread, const Cgroup& cgroup,
                                                bool waiting) {
  DictionaryWriter& dictionary = writer_.dictionary();
  const Process& live = *thread.process;
  const uint32_t process =
      AddProcess(thread.process, thread.tid == live.key.pid ? thread.name : live.name);
  if (live.jit_dump) ModuleOf(process, *live.jit_dump);
  const uint32_t cgroup_index = AddCgroup(cgroup);
  ChargeIfNew(cgroup_index, cgroups_, kEntryBytes + cgroup.path.size());
  const uint32_t index =
      dictionary.InternThread({process, thread.tid, thread.name, cgroup_index, false, waiting});
  ChargeIfNew(index, threads_, kEntryBytes + thread.name.size());
  return {index, process};
}

void LiveEncoder::ChargeIfNew(uint32_t index, uint32_t& entries, size_t bytes) {
  if (index < entries) return;
  entries = index + 1;
  writer_.meter().AddEntry(user_, bytes);
}

LiveEncoder::Module LiveEncoder::AddModule(uint32_t process, const Mapping& mapping) {
  const Binary& binary = *mapping.binary;
  DictionaryWriter& dictionary = writer_.dictionary();
  StoredBinary stored{*binary.file, binary.identity ? *binary.identity : Identity{}};
  if (InKernel(binary.file->kind)) {
    stored.start = mapping.start;
    stored.end = mapping.end;
    return {dictionary.InternSharedModule(dictionary.InternBinary(stored))};
  }
  if (IsRuntimeFunction(binary.file->kind)) {
    const uint32_t index = dictionary.InternBinary(stored);
    ChargeIfNew(
        index, binaries_,
        (stored.file.path.size() + stored.file.source.size()) / kNamesShrinkBy + kEntryBytes);
    return {dictionary.InternSharedModule(index)};
  }
  // /proc gives no generation. Where the build ID tells files apart, do without it, so that
  // processes older and newer than the daemon share their stacks.
  if (!stored.identity.build_id.empty()) stored.file.generation = 0;
  const uint32_t index = dictionary.InternBinary(stored);
  ChargeIfNew(index, binaries_, kBinaryBytes + stored.file.path.size());
  writer_.meter().AddEntry(user_, kEntryBytes);
  return {dictionary.InternMapping(process, index, mapping.start, mapping.end, mapping.file_offset),
          HasFileOffsets(binary.file->kind) ? mapping.start - mapping.file_offset : 0};
}

size_t LiveEncoder::index_bytes() const {
  return writer_.index_bytes() + indexes_->threads.bytes() + indexes_->modules.bytes() +
         late_.bytes() + containers_.bytes();
}

}  // namespace profd
