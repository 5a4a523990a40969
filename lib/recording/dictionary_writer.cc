#include "lib/recording/dictionary_writer.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>

#include "lib/base/hash.h"
#include "lib/recording/columns.h"
#include "lib/recording/dictionary_format.h"
#include "lib/recording/stack_interner.h"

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

std::string EncodeEntry(Entry kind, std::string_view fields) {
  std::string entry(1, static_cast<char>(kSized + kind));
  PutString(entry, fields);
  return entry;
}

void PutDetails(std::string& fields, const ProcessDetails& details) {
  PutVarint(fields, details.uid ? uint64_t{*details.uid} + 1 : 0);
  PutString(fields, details.user);
  PutString(fields, details.script);
  PutString(fields, details.parent_name);
  PutString(fields, details.parent_script);
}

std::string FieldsOf(const StoredProcess& process) {
  std::string fields;
  PutSigned(fields, process.key.pid);
  PutSigned(fields, int64_t{process.parent_pid} - process.key.pid);
  PutSigned(fields, process.key.started);
  PutSigned(fields, process.key.started - process.born);
  PutVarint(fields, static_cast<uint8_t>(process.origin));
  PutString(fields, process.name);
  PutVarint(fields, process.commands.size());
  for (const uint64_t command : process.commands) PutVarint(fields, command);
  PutDetails(fields, process.details);
  return fields;
}

}  // namespace

struct DictionaryWriter::Tables {
  std::array<ColumnWriter, kColumns> columns;

  // Entries are interned by their encoding.
  boost::unordered_flat_map<std::string, uint32_t> entries;
  std::array<uint32_t, kContainerNames + 1> entry_counts{};
  size_t entry_bytes = 0;
  struct LatestEntry {
    uint32_t index = 0;
    Nanos ended = kNever;
  };
  WordsMap<2, LatestEntry> process_of_key;
  WordsMap<1, uint32_t> instances;  // By process and binary.
  WordsMap<4, uint32_t> placements;

  StackInterner stacks{columns};

  uint32_t Intern(Entry kind, std::string_view fields) {
    uint32_t& count = entry_counts[kind];
    const auto [found, added] = entries.try_emplace(EncodeEntry(kind, fields), count);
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
  std::string fields;
  PutVarint(fields, static_cast<uint8_t>(binary.file.kind));
  PutString(fields, binary.file.path);
  PutVarint(fields, binary.file.major);
  PutVarint(fields, binary.file.minor);
  PutVarint(fields, binary.file.inode);
  PutVarint(fields, binary.file.generation);
  PutVarint(fields, static_cast<uint8_t>(binary.identity.origin));
  PutString(fields, binary.identity.build_id);
  PutVarint(fields, binary.start);
  PutVarint(fields, binary.end - binary.start);
  PutString(fields, binary.identity.digest);
  PutVarint(fields, binary.identity.owner);
  if (!binary.file.source.empty()) PutString(fields, binary.file.source);
  return tables_->Intern(kBinary, fields);
}

uint32_t DictionaryWriter::InternProcess(const StoredProcess& process) {
  Tables::LatestEntry& latest = tables_->process_of_key[WordsOf(process.key)];
  const uint32_t index = tables_->Intern(kProcess, FieldsOf(process));
  if (index != latest.index) latest = {index};
  return index;
}

void DictionaryWriter::CompleteProcess(StoredProcess process, const ProcessDetails& details) {
  const auto found = tables_->entries.find(EncodeEntry(kProcess, FieldsOf(process)));
  if (found == tables_->entries.end() || process.details == details) return;
  const uint32_t index = found->second;
  tables_->entry_bytes -= found->first.capacity();
  tables_->entries.erase(found);
  process.details = details;
  const auto [entry, added] =
      tables_->entries.try_emplace(EncodeEntry(kProcess, FieldsOf(process)), index);
  if (added) tables_->entry_bytes += entry->first.capacity();
  std::string fields;
  PutVarint(fields, index);
  PutDetails(fields, details);
  tables_->columns[kEntries].Append(EncodeEntry(kProcessDetails, fields));
}

uint32_t DictionaryWriter::InternCgroup(const Cgroup& cgroup) {
  std::string fields;
  PutVarint(fields, cgroup.id);
  PutString(fields, cgroup.path);
  return tables_->Intern(kCgroup, fields);
}

void DictionaryWriter::NameContainer(uint32_t cgroup, const Container& container) {
  if (!container.named()) return;
  std::string fields;
  PutVarint(fields, cgroup);
  PutContainerNames(fields, container);
  tables_->Intern(kContainerNames, fields);
}

uint32_t DictionaryWriter::InternThread(const StoredThread& thread) {
  std::string fields;
  PutVarint(fields, thread.process);
  PutSigned(fields, thread.tid);
  PutString(fields, thread.name);
  PutVarint(fields, thread.cgroup);
  const int flags = (thread.only_parent ? kOnlyParent : 0) | (thread.waiting ? kWaiting : 0);
  if (flags != 0) PutVarint(fields, flags);
  return tables_->Intern(kThread, fields);
}

uint32_t DictionaryWriter::InternModule(uint32_t binary, uint32_t instance) {
  std::string fields;
  PutVarint(fields, binary);
  PutVarint(fields, instance);
  return tables_->Intern(kModule, fields);
}

uint32_t DictionaryWriter::InternSharedModule(uint32_t binary) { return InternModule(binary, 0); }

uint32_t DictionaryWriter::InternMapping(uint32_t process, uint32_t binary, uint64_t start,
                                         uint64_t end, uint64_t file_offset) {
  const uint64_t owner = Pair(process, binary);
  const auto [found, added] = tables_->placements.try_emplace({owner, start, end, file_offset});
  if (!added) return found->second;
  found->second = InternModule(binary, tables_->instances[{owner}]++);
  std::string fields;
  PutVarint(fields, process);
  PutVarint(fields, found->second);
  PutVarint(fields, start);
  PutVarint(fields, end - start);
  PutVarint(fields, file_offset);
  tables_->columns[kEntries].Append(EncodeEntry(kPlacement, fields));
  return found->second;
}

void DictionaryWriter::EndProcess(const ProcessKey& key, Nanos time) {
  const auto found = tables_->process_of_key.find(WordsOf(key));
  if (found == tables_->process_of_key.end()) return;
  auto& [index, ended] = found->second;
  if (time == ended || (time < ended && ended != kNever)) return;
  ended = time;
  std::string fields;
  PutVarint(fields, index);
  PutSigned(fields, time - key.started);
  tables_->columns[kEntries].Append(EncodeEntry(kProcessEnd, fields));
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

std::span<const uint32_t> DictionaryWriter::new_nodes() const {
  return tables_->stacks.new_nodes();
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
