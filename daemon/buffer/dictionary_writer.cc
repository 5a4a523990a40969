#include "buffer/dictionary_writer.h"

#include <boost/unordered/unordered_flat_map.hpp>
#include <random>

#include "base/hash.h"
#include "buffer/columns.h"
#include "buffer/dictionary_format.h"

namespace profd {
namespace {

using namespace dictionary_format;

template <size_t N>
using Words = std::array<uint64_t, N>;
template <size_t N, typename Value>
using WordsMap = boost::unordered_flat_map<Words<N>, Value, WordsHash>;

constexpr uint32_t kNoStack = UINT32_MAX;

uint64_t Pair(uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; }

Words<2> WordsOf(const ProcessKey& key) {
  return {static_cast<uint32_t>(key.pid), static_cast<uint64_t>(key.started)};
}

}  // namespace

struct DictionaryWriter::Tables {
  struct Node {
    uint32_t index = 0;
    uint32_t stack = kNoStack;
  };
  struct Caller {
    FrameKey key;
    uint32_t callees = 0;
    uint32_t last_callee = 0;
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

  // A node is found by a randomly keyed 128-bit hash of its whole path, so a stack that has been
  // seen before costs one look-up instead of one a frame.
  Words<4> seeds{};
  WordsMap<2, Node> nodes;
  std::vector<Words<2>> path_hashes;
  uint32_t stack_count = 0;
  std::vector<uint32_t> node_frames = {0};  // Frames count from 1 here; 0 is the root's.
  WordsMap<2, uint32_t> frame_indexes;
  std::vector<Caller> frames = {{}};
  WordsMap<1, uint32_t> ranks;  // By caller and callee.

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
  t.path_hashes.resize(frames.size());
  Words<2> hash = {t.seeds[0], t.seeds[1]};
  for (size_t i = frames.size(); i-- > 0;) {
    const uint64_t module = uint64_t{frames[i].module} << 1;
    hash = {MixBits(hash[0] ^ frames[i].offset, t.seeds[2] + module),
            MixBits(hash[1] ^ frames[i].offset, t.seeds[3] + module)};
    t.path_hashes[i] = hash;
  }

  size_t missing = 0;
  auto known = t.nodes.end();
  while (missing < frames.size() &&
         (known = t.nodes.find(t.path_hashes[missing])) == t.nodes.end()) {
    ++missing;
  }
  if (missing == 0 && known->second.stack != kNoStack) return known->second.stack;

  uint32_t node = missing == frames.size() ? 0 : known->second.index;
  t.columns[kStackParent].Put(node);
  t.columns[kStackLength].Put(missing);
  while (missing-- > 0) {
    node = AddNode(node, frames[missing]);
    known = t.nodes.try_emplace(t.path_hashes[missing], Tables::Node{node}).first;
  }
  return known->second.stack = t.stack_count++;
}

uint32_t DictionaryWriter::AddNode(uint32_t parent, const FrameKey& key) {
  Tables& t = *tables_;
  const uint32_t caller = t.node_frames[parent];
  const auto [indexed, new_frame] =
      t.frame_indexes.try_emplace({key.module, key.offset}, t.frames.size());
  const uint32_t frame = indexed->second;
  const auto [rank, new_callee] =
      t.ranks.try_emplace({Pair(caller, frame)}, t.frames[caller].callees);

  if (new_frame) {
    // The callees of one call site mostly lie in one function.
    const Tables::Caller& site = t.frames[caller];
    const FrameKey near = site.callees > 0 ? t.frames[site.last_callee].key : site.key;
    const bool same_module = key.module == near.module;
    t.columns[kCallee].Put(kNewFrame);
    t.columns[kFrameModule].Put(same_module ? 0 : key.module + 1);
    t.columns[kFrameOffset].PutSigned(
        static_cast<int64_t>(key.offset - (same_module ? near.offset : 0)));
    t.frames.push_back({key});
  } else if (new_callee) {
    t.columns[kCallee].Put(kFrameSeenElsewhere);
    t.columns[kKnownFrame].Put(frame - 1);
  } else {
    t.columns[kCallee].Put(kFirstRank + rank->second);
  }
  if (new_callee) {
    ++t.frames[caller].callees;
    t.frames[caller].last_callee = frame;
  }
  t.node_frames.push_back(frame);
  return t.node_frames.size() - 1;
}

std::string DictionaryWriter::PackAdditions() const { return PackColumns(tables_->columns); }

void DictionaryWriter::ClearAdditions() { tables_->columns = {}; }

size_t DictionaryWriter::index_bytes() const {
  const Tables& t = *tables_;
  size_t bytes = TableBytes(t.entries) + t.entry_bytes + TableBytes(t.process_of_key) +
                 TableBytes(t.instances) + TableBytes(t.placements) + TableBytes(t.nodes) +
                 TableBytes(t.frame_indexes) + TableBytes(t.ranks) +
                 t.node_frames.capacity() * sizeof(uint32_t) +
                 t.frames.capacity() * sizeof(Tables::Caller);
  for (const ColumnWriter& column : t.columns) {
    for (const std::string& stream : column.streams) bytes += stream.capacity();
  }
  return bytes;
}

}  // namespace profd
