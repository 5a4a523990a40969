#include "buffer/dictionary_writer.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>

#include "base/hash.h"
#include "buffer/columns.h"
#include "buffer/dictionary_format.h"
#include "buffer/stack_interner.h"

namespace profd {
namespace {

using namespace dictionary_format;

template <size_t N>
using Words = std::array<uint64_t, N>;
template <size_t N, typename Value>
using WordsMap = boost::unordered_flat_map<Words<N>, Value, WordsHash>;

uint64_t Pair(uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; }

Words<2> WordsOf(const ProcessKey& key) {
  return {static_cast<uint32_t>(key.pid), static_cast<uint64_t>(key.started)};
}

}  // namespace

struct DictionaryWriter::Tables {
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

  StackInterner stacks{columns};

  uint32_t Intern(std::string entry) {
    uint32_t& count = entry_counts[static_cast<uint8_t>(entry[0])];
    const auto [found, added] = entries.try_emplace(std::move(entry), count);
    if (added) {
      ++count;
      entry_bytes += found->first.capacity();
      columns[kEntries].Append(found->first);
    }
    return found->second;
  }
};

DictionaryWriter::DictionaryWriter() : tables_(std::make_unique<Tables>()) {}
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
  std::string out(1, kPlacement);
  PutVarint(out, process);
  PutVarint(out, found->second);
  PutVarint(out, start);
  PutVarint(out, end - start);
  PutVarint(out, file_offset);
  tables_->columns[kEntries].Append(out);
  return found->second;
}

void DictionaryWriter::EndProcess(const ProcessKey& key, Nanos time) {
  const auto found = tables_->process_of_key.find(WordsOf(key));
  if (found == tables_->process_of_key.end()) return;
  auto& [index, ended] = found->second;
  if (time == ended || (time < ended && ended != kNever)) return;
  ended = time;
  std::string out(1, kProcessEnd);
  PutVarint(out, index);
  PutSigned(out, time - key.started);
  tables_->columns[kEntries].Append(out);
}

uint32_t DictionaryWriter::InternStack(std::span<const FrameKey> frames) {
  StackBatch one;
  std::ranges::copy(frames, one.RoomFor(frames.size()));
  one.Append(frames.size());
  return InternStacks(one).front();
}

std::span<const uint32_t> DictionaryWriter::InternStacks(const StackBatch& stacks) {
  return tables_->stacks.Intern(stacks);
}

std::string DictionaryWriter::PackAdditions() const { return PackColumns(tables_->columns); }

void DictionaryWriter::ClearAdditions() { tables_->columns = {}; }

size_t DictionaryWriter::index_bytes() const {
  const Tables& t = *tables_;
  size_t bytes = TableBytes(t.entries) + t.entry_bytes + TableBytes(t.process_of_key) +
                 TableBytes(t.instances) + TableBytes(t.placements) + t.stacks.bytes();
  for (const ColumnWriter& column : t.columns) bytes += column.capacity();
  return bytes;
}

size_t DictionaryWriter::imminent_bytes() const { return tables_->stacks.imminent_bytes(); }

void DictionaryWriter::Inherit(DictionaryWriter& finished) {
  tables_->stacks.Inherit(finished.tables_->stacks);
}

}  // namespace profd
