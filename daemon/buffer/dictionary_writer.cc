#include "buffer/dictionary_writer.h"

#include <boost/unordered/unordered_flat_map.hpp>
#include <random>

#include "base/hash.h"
#include "buffer/columns.h"
#include "buffer/dictionary_format.h"
#include "buffer/hash_index.h"

namespace profd {
namespace {

using namespace dictionary_format;

template <size_t N>
using Words = std::array<uint64_t, N>;
template <size_t N, typename Value>
using WordsMap = boost::unordered_flat_map<Words<N>, Value, WordsHash>;

constexpr uint32_t kNoStack = UINT32_MAX;
constexpr size_t kLevelsPrefetched = 4;

uint64_t Pair(uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; }

Words<2> WordsOf(const ProcessKey& key) {
  return {static_cast<uint32_t>(key.pid), static_cast<uint64_t>(key.started)};
}

}  // namespace

struct DictionaryWriter::Tables {
  struct Caller {
    // Its latest callee, or at first itself. The callees of one call site mostly lie in one
    // function.
    uint64_t near_offset = 0;
    uint32_t near_module = 0;
    uint32_t callees = 0;
    uint32_t first_rank = 0;  // Under the caller that it was first seen with.
  };

  std::array<ColumnWriter, kColumns> columns;

  // Entries are interned by their encoding.
  boost::unordered_flat_map<std::string, uint32_t> entries;
  std::array<uint32_t, kThread + 1> entry_counts{};
  size_t entry_bytes = 0;
  struct LatestEntry {
    uint32_t index = 0;
    Nanos ended = kNever;
  };
  WordsMap<2, LatestEntry> process_of_key;
  WordsMap<1, uint32_t> instances;  // By process and binary.
  WordsMap<4, uint32_t> placements;

  // A node is found by a hash of its whole path, so a stack that has been seen before costs one
  // look-up instead of one a frame. The hashes are keyed at random, so that nobody can aim for a
  // collision, and by chance one look-up in 10^13 meets one in the largest segment.
  Words<3> seeds{};
  HashIndex nodes;          // Node and stack.
  HashIndex frame_indexes;  // Frame and first caller.
  HashIndex ranks;          // By caller and callee, for a frame's other callers.
  std::vector<uint64_t> path_hashes;
  uint32_t stack_count = 0;
  std::vector<uint32_t> node_frames = {0};  // Frames count from 1 here; 0 is the root's.
  std::vector<Caller> frames = {{}};

  uint64_t Hash(uint64_t parent, const FrameKey& key) const {
    return MixBits(MixBits(parent ^ key.offset, seeds[1] + (uint64_t{key.module} << 1)), seeds[2]);
  }

  uint32_t Intern(std::string entry) {
    uint32_t& count = entry_counts[static_cast<uint8_t>(entry[0])];
    const auto [found, added] = entries.try_emplace(std::move(entry), count);
    if (added) {
      ++count;
      entry_bytes += found->first.capacity();
      columns[kEntries].records() += found->first;
    }
    return found->second;
  }
};

DictionaryWriter::DictionaryWriter() : tables_(std::make_unique<Tables>()) {
  std::random_device random;
  for (uint64_t& seed : tables_->seeds) seed = Pair(random(), random()) | 1;
}

DictionaryWriter::~DictionaryWriter() = default;

uint32_t DictionaryWriter::InternBinary(const StoredBinary& binary) {
  std::string entry(1, kBinary);
  PutVarint(entry, static_cast<uint8_t>(binary.file.kind));
  PutString(entry, binary.file.path);
  PutVarint(entry, binary.file.major);
  PutVarint(entry, binary.file.minor);
  PutVarint(entry, binary.file.inode);
  PutVarint(entry, binary.file.generation);
  PutVarint(entry, static_cast<uint8_t>(binary.identity.origin));
  PutString(entry, binary.identity.build_id);
  PutVarint(entry, binary.start);
  PutVarint(entry, binary.end - binary.start);
  return tables_->Intern(std::move(entry));
}

uint32_t DictionaryWriter::InternProcess(const StoredProcess& process) {
  std::string entry(1, kProcess);
  PutSigned(entry, process.key.pid);
  PutSigned(entry, int64_t{process.parent_pid} - process.key.pid);
  PutSigned(entry, process.key.started);
  PutSigned(entry, process.key.started - process.born);
  PutVarint(entry, static_cast<uint8_t>(process.origin));
  PutString(entry, process.name);
  PutVarint(entry, process.commands.size());
  for (const uint64_t command : process.commands) PutVarint(entry, command);
  Tables::LatestEntry& latest = tables_->process_of_key[WordsOf(process.key)];
  const uint32_t index = tables_->Intern(std::move(entry));
  if (index != latest.index) latest = {index};
  return index;
}

uint32_t DictionaryWriter::InternCgroup(const StoredCgroup& cgroup) {
  std::string entry(1, kCgroup);
  PutVarint(entry, cgroup.id);
  PutString(entry, cgroup.path);
  return tables_->Intern(std::move(entry));
}

uint32_t DictionaryWriter::InternThread(const StoredThread& thread) {
  std::string entry(1, kThread);
  PutVarint(entry, thread.process);
  PutSigned(entry, thread.tid);
  PutString(entry, thread.name);
  PutVarint(entry, thread.cgroup);
  return tables_->Intern(std::move(entry));
}

uint32_t DictionaryWriter::InternModule(uint32_t binary, uint32_t instance) {
  std::string entry(1, kModule);
  PutVarint(entry, binary);
  PutVarint(entry, instance);
  return tables_->Intern(std::move(entry));
}

uint32_t DictionaryWriter::InternSharedModule(uint32_t binary) { return InternModule(binary, 0); }

uint32_t DictionaryWriter::InternMapping(uint32_t process, uint32_t binary, uint64_t start,
                                         uint64_t end, uint64_t file_offset) {
  const uint64_t owner = Pair(process, binary);
  const auto [found, added] = tables_->placements.try_emplace({owner, start, end, file_offset});
  if (!added) return found->second;
  found->second = InternModule(binary, tables_->instances[{owner}]++);
  std::string& out = tables_->columns[kEntries].records();
  out += kPlacement;
  PutVarint(out, process);
  PutVarint(out, found->second);
  PutVarint(out, start);
  PutVarint(out, end - start);
  PutVarint(out, file_offset);
  return found->second;
}

void DictionaryWriter::EndProcess(const ProcessKey& key, Nanos time) {
  const auto found = tables_->process_of_key.find(WordsOf(key));
  if (found == tables_->process_of_key.end()) return;
  auto& [index, ended] = found->second;
  if (time == ended || (time < ended && ended != kNever)) return;
  ended = time;
  std::string& out = tables_->columns[kEntries].records();
  out += kProcessEnd;
  PutVarint(out, index);
  PutSigned(out, time - key.started);
}

uint32_t DictionaryWriter::InternStack(std::span<const FrameKey> frames) {
  Tables& t = *tables_;
  t.frame_indexes.Prefetch(t.Hash(t.seeds[0], frames[0]));
  if (t.path_hashes.size() < frames.size()) t.path_hashes.resize(frames.size());
  uint64_t hash = t.seeds[0];
  for (size_t i = frames.size(); i-- > 0;) {
    t.path_hashes[i] = hash = t.Hash(hash, frames[i]);
    if (i < kLevelsPrefetched) t.nodes.Prefetch(hash);
  }

  size_t missing = 0;
  HashIndex::Entry* known = nullptr;
  for (; missing < frames.size() && (known = t.nodes.Find(t.path_hashes[missing])) == nullptr;
       ++missing) {
    t.frame_indexes.Prefetch(t.Hash(t.seeds[0], frames[missing]));
    if (missing + kLevelsPrefetched < frames.size()) {
      t.nodes.Prefetch(t.path_hashes[missing + kLevelsPrefetched]);
    }
  }
  if (missing == 0 && known->second != kNoStack) return known->second;

  uint32_t node = known != nullptr ? known->first : 0;
  t.columns[kStackParent].Put(node);
  t.columns[kStackLength].Put(missing);
  while (missing-- > 0) {
    node = AddNode(node, frames[missing]);
    known = &t.nodes.Add(t.path_hashes[missing], node, kNoStack);
  }
  return known->second = t.stack_count++;
}

uint32_t DictionaryWriter::AddNode(uint32_t parent, const FrameKey& key) {
  Tables& t = *tables_;
  const uint32_t caller = t.node_frames[parent];
  const Tables::Caller site = t.frames[caller];
  const uint64_t frame_hash = t.Hash(t.seeds[0], key);
  const HashIndex::Entry* indexed = t.frame_indexes.Find(frame_hash);
  const uint32_t frame = indexed != nullptr ? indexed->first : t.frames.size();
  t.node_frames.push_back(frame);

  if (indexed == nullptr) {
    const bool same_module = key.module == site.near_module;
    t.columns[kCallee].Put(kNewFrame);
    t.columns[kFrameModule].Put(same_module ? 0 : key.module + 1);
    t.columns[kFrameOffset].PutSigned(
        static_cast<int64_t>(key.offset - (same_module ? site.near_offset : 0)));
    t.frame_indexes.Add(frame_hash, frame, caller);
    t.frames.push_back({key.offset, key.module, 0, site.callees});
  } else {
    const uint64_t pair_hash = t.Hash(t.seeds[0], {caller, frame});
    const HashIndex::Entry* ranked = indexed->second == caller ? nullptr : t.ranks.Find(pair_hash);
    if (indexed->second == caller || ranked != nullptr) {
      t.columns[kCallee].Put(kFirstRank +
                             (ranked != nullptr ? ranked->first : t.frames[frame].first_rank));
      return t.node_frames.size() - 1;
    }
    t.columns[kCallee].Put(kFrameSeenElsewhere);
    t.columns[kKnownFrame].Put(frame - 1);
    t.ranks.Add(pair_hash, site.callees, 0);
  }
  t.frames[caller] = {key.offset, key.module, site.callees + 1, site.first_rank};
  return t.node_frames.size() - 1;
}

std::string DictionaryWriter::PackAdditions() const { return PackColumns(tables_->columns); }

void DictionaryWriter::ClearAdditions() { tables_->columns = {}; }

size_t DictionaryWriter::index_bytes() const {
  const Tables& t = *tables_;
  size_t bytes = TableBytes(t.entries) + t.entry_bytes + TableBytes(t.process_of_key) +
                 TableBytes(t.instances) + TableBytes(t.placements) + t.nodes.bytes() +
                 t.frame_indexes.bytes() + t.ranks.bytes() +
                 t.node_frames.capacity() * sizeof(uint32_t) +
                 t.frames.capacity() * sizeof(Tables::Caller);
  for (const ColumnWriter& column : t.columns) {
    for (const std::string& stream : column.streams) bytes += stream.capacity();
  }
  return bytes;
}

}  // namespace profd
