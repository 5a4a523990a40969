#include "buffer/live_encoder.h"

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>

#include "base/hash.h"

namespace profd {

// Shortcuts past the dictionary's interning by value.
struct LiveEncoder::Indexes {
  boost::unordered_flat_map<std::array<uint64_t, 2>, ThreadIndex, WordsHash> threads;
  boost::unordered_flat_map<std::array<uint64_t, 4>, uint32_t, WordsHash> modules;
};

LiveEncoder::LiveEncoder(SegmentHeader header)
    : writer_(std::move(header)), indexes_(std::make_unique<Indexes>()) {}

LiveEncoder::~LiveEncoder() = default;

void LiveEncoder::Add(const LiveSample& sample) {
  DictionaryWriter& dictionary = writer_.dictionary();
  const ThreadIndex index = IndexOf(*sample.thread, *sample.cgroup);
  keys_.resize(sample.frames.size());
  const Mapping* mapping = nullptr;
  uint32_t module = 0;
  uint64_t bias = 0;
  for (size_t i = 0; i < keys_.size(); ++i) {
    const LiveFrame& frame = sample.frames[i];
    if (frame.mapping == nullptr) {
      module = dictionary.InternSharedModule(dictionary.InternBinary({}));
      bias = 0;
    } else if (frame.mapping != mapping) {
      module = ModuleOf(index.process, *frame.mapping);
      bias = HasFileOffsets(frame.mapping->binary->file->kind)
                 ? frame.mapping->start - frame.mapping->file_offset
                 : 0;
    }
    mapping = frame.mapping;
    keys_[i] = {module, frame.address - bias};
  }
  writer_.Add(Sample{sample.time, sample.period, index.thread, dictionary.InternStack(keys_),
                     sample.cpu, sample.event});

  // The kernel reports an exit before it tears the process down, and readers forget a process at
  // its exit, so the stored end follows the last sample.
  const Process& process = *sample.thread->process;
  if (process.ended != kNever) {
    dictionary.EndProcess(process.key, std::max(process.ended, sample.time + 1));
  }
}

LiveEncoder::ThreadIndex LiveEncoder::IndexOf(const Thread& thread, const Cgroup& cgroup) {
  // A cgroup's path may become known after its ID.
  const auto [found, added] =
      indexes_->threads.try_emplace({thread.serial << 1 | cgroup.path.empty(), cgroup.id});
  if (!added) return found->second;
  DictionaryWriter& dictionary = writer_.dictionary();
  const Process& live = *thread.process;
  const uint32_t process =
      dictionary.InternProcess({.key = live.key,
                                .origin = live.origin,
                                .parent_pid = live.parent_pid,
                                .born = live.born,
                                .name = thread.tid == live.key.pid ? thread.name : live.name,
                                .commands = live.commands});
  if (live.jit_dump) ModuleOf(process, *live.jit_dump);
  found->second = {
      dictionary.InternThread({process, thread.tid, thread.name, dictionary.InternCgroup(cgroup)}),
      process};
  return found->second;
}

uint32_t LiveEncoder::ModuleOf(uint32_t process, const Mapping& mapping) {
  const Binary& binary = *mapping.binary;
  const bool kernel = InKernel(binary.file->kind);
  const uint64_t owner =
      uint64_t{kernel ? UINT32_MAX : process} << 1 | (binary.identity != nullptr);
  const auto [found, added] = indexes_->modules.try_emplace(
      {owner, mapping.start, mapping.end, static_cast<uint64_t>(binary.mapped_at)});
  if (!added) return found->second;

  DictionaryWriter& dictionary = writer_.dictionary();
  StoredBinary stored{*binary.file, binary.identity ? *binary.identity : Identity{}};
  if (kernel) {
    stored.start = mapping.start;
    stored.end = mapping.end;
    return found->second = dictionary.InternSharedModule(dictionary.InternBinary(stored));
  }
  // /proc gives no generation. Where the build ID tells files apart, do without it, so that
  // processes older and newer than the daemon share their stacks.
  if (!stored.identity.build_id.empty()) stored.file.generation = 0;
  return found->second = dictionary.InternMapping(process, dictionary.InternBinary(stored),
                                                  mapping.start, mapping.end, mapping.file_offset);
}

size_t LiveEncoder::index_bytes() const {
  return writer_.index_bytes() + TableBytes(indexes_->threads) + TableBytes(indexes_->modules);
}

}  // namespace profd
