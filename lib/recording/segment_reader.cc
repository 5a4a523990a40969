#include "lib/recording/segment_reader.h"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "lib/recording/columns.h"
#include "lib/recording/dictionary_format.h"
#include "lib/recording/sample_codec.h"
#include "lib/recording/stored_time.h"
#include "lib/recording/wait_codec.h"

namespace profd {
namespace {

using namespace dictionary_format;

constexpr size_t kEntryExpansion = 6;  // From varints to structs.
// Several times what the recorder can write. They bound what a hostile segment costs its reader.
constexpr size_t kMostEntries = size_t{1} << 20;
constexpr size_t kMostNodes = size_t{1} << 23;
constexpr uint16_t kDeepestStack = 16384;
constexpr size_t kLongestName = 256;
constexpr size_t kLongestPath = 8192;

Error Damaged(std::string_view part) {
  return {Code::kDataLoss, "a segment's " + std::string(part) + " cannot be decoded"};
}

std::string ReadName(ByteReader& in, size_t longest = kLongestName) {
  return std::string(in.String().substr(0, longest));
}

// A later profd may add values.
template <typename Enum>
Enum ReadEnum(ByteReader& in, Enum last, Enum if_unknown) {
  const uint64_t value = in.Varint();
  return value <= static_cast<uint64_t>(last) ? static_cast<Enum>(value) : if_unknown;
}

// Damaged numbers may overflow, which must wrap.
int64_t Add(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) + b); }
int64_t Subtract(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) - b);
}

StoredBinary ReadBinary(ByteReader& in) {
  StoredBinary binary;
  binary.file.kind = ReadEnum(in, BinaryKind::kJava, BinaryKind::kUnknown);
  binary.file.path = ReadName(in, kLongestPath);
  binary.file.major = in.Varint();
  binary.file.minor = in.Varint();
  binary.file.inode = in.Varint();
  binary.file.generation = in.Varint();
  binary.identity.origin = ReadEnum(in, IdOrigin::kNotElf, IdOrigin::kNotElf);
  binary.identity.build_id = ReadName(in);
  binary.start = in.Varint();
  binary.end = binary.start + in.Varint();
  return binary;
}

StoredProcess ReadProcess(ByteReader& in) {
  StoredProcess process;
  process.key.pid = static_cast<int32_t>(in.Signed());
  process.parent_pid = static_cast<int32_t>(Add(process.key.pid, in.Signed()));
  process.key.started = in.Signed();
  process.born = Subtract(process.key.started, in.Signed());
  if (!AreStorableTimes({process.key.started, process.born})) in.Fail();
  process.origin = ReadEnum(in, ProcessOrigin::kExec, ProcessOrigin::kFound);
  process.name = ReadName(in);
  const uint64_t commands = in.Varint();
  for (uint64_t i = 0; i < commands && in.ok(); ++i) process.commands.push_back(in.Varint());
  return process;
}

ProcessDetails ReadDetails(ByteReader& in) {
  ProcessDetails details;
  if (const uint64_t code = in.Varint(); code > 0) details.uid = code - 1;
  details.user = ReadName(in);
  details.script = ReadName(in);
  details.parent_name = ReadName(in);
  details.parent_script = ReadName(in);
  return details;
}

void ReadFields(Entry kind, ByteReader& in, Dictionary& d) {
  switch (kind) {
    case kBinary:
      d.binaries.push_back(ReadBinary(in));
      break;
    case kModule:
      d.modules.push_back(in.Index(d.binaries.size()));
      in.Varint();  // Which of the binary's mappings it is matters only to the writer.
      break;
    case kProcess:
      d.processes.push_back(ReadProcess(in));
      break;
    case kPlacement: {
      const uint32_t process = in.Index(d.processes.size());
      Placement placement{in.Index(d.modules.size()), in.Varint()};
      placement.end = placement.start + in.Varint();
      placement.file_offset = in.Varint();
      if (in.ok()) d.processes[process].placements.push_back(placement);
      break;
    }
    case kProcessEnd: {
      const uint32_t index = in.Index(d.processes.size());
      const Nanos lifetime = in.Signed();
      if (!in.ok()) break;
      const Nanos ended = Add(d.processes[index].key.started, lifetime);
      if (ended != kNever && !AreStorableTimes({ended})) in.Fail();
      d.processes[index].ended = ended;
      break;
    }
    case kCgroup:
      d.cgroups.push_back({{in.Varint(), ReadName(in, kLongestPath)}});
      d.cgroups.back().container.id = ContainerOf(d.cgroups.back().path);
      break;
    case kThread:
      d.threads.push_back({in.Index(d.processes.size()), static_cast<int32_t>(in.Signed()),
                           ReadName(in), in.Index(d.cgroups.size())});
      break;
    case kProcessDetails: {
      const uint32_t index = in.Index(d.processes.size());
      ProcessDetails details = ReadDetails(in);
      if (in.ok()) d.processes[index].details = std::move(details);
      break;
    }
    case kContainerNames: {
      const uint32_t index = in.Index(d.cgroups.size());
      Container named = TakeContainerNames(in);
      if (!in.ok() || d.cgroups[index].container.named()) break;
      named.id = d.cgroups[index].container.id;
      d.cgroups[index].container = std::move(named);
      break;
    }
  }
}

void ReadEntry(ByteReader& in, Dictionary& d) {
  const uint64_t tag = in.Varint();
  if (tag <= kThread) return ReadFields(static_cast<Entry>(tag), in, d);  // Version 1.
  if (tag < kSized) return in.Fail();
  ByteReader fields(in.String());
  if (tag - kSized > kContainerNames) return;
  const auto kind = static_cast<Entry>(tag - kSized);
  ReadFields(kind, fields, d);
  if (kind == kBinary) {
    Identity& identity = d.binaries.back().identity;
    identity.digest = ReadName(fields);
    identity.owner = fields.Varint();
    if (!fields.empty()) d.binaries.back().file.source = ReadName(fields, kLongestPath);
  }
  if (kind == kProcess && !fields.empty()) d.processes.back().details = ReadDetails(fields);
  if (kind == kThread && !fields.empty()) {
    const uint64_t flags = fields.Varint();
    d.threads.back().only_parent = (flags & kOnlyParent) != 0;
    d.threads.back().waiting = (flags & kWaiting) != 0;
  }
  if (!fields.ok()) in.Fail();
}

// The frames that have followed each frame, in order. Most lists hold one or none, so they share
// one array, and a list that is full moves to its end.
class CalleeLists {
 public:
  void AddList() { lists_.emplace_back(); }

  std::span<const uint32_t> operator[](uint32_t caller) const {
    return {callees_.data() + lists_[caller].start, lists_[caller].size};
  }

  void Append(uint32_t caller, uint32_t frame) {
    List& list = lists_[caller];
    if (list.size == 0 || std::has_single_bit(list.size)) {
      const size_t start = callees_.size();
      callees_.resize(start + std::max<size_t>(2 * size_t{list.size}, 1));
      std::copy_n(&callees_[std::exchange(list.start, start)], list.size, &callees_[start]);
    }
    callees_[list.start + list.size++] = frame;
  }

 private:
  struct List {
    uint32_t start = 0;
    uint32_t size = 0;
  };
  std::vector<List> lists_{1};  // The root's, then each frame's.
  std::vector<uint32_t> callees_;
};

// The mirror of StackInterner.
class StackDecoder {
 public:
  StackDecoder(Dictionary& dictionary, std::vector<uint32_t>& stack_nodes)
      : d_(dictionary), stack_nodes_(stack_nodes) {
    d_.nodes.emplace_back();
  }

  bool Read(std::span<ColumnReader> columns) {
    while (!columns[kStackParent].streams[0].empty()) {
      uint64_t node = columns[kStackParent].Get();
      if (node >= d_.nodes.size() || stack_nodes_.size() == kMostNodes) return false;
      for (uint64_t length = columns[kStackLength].Get(); length > 0; --length) {
        if (columns[kCallee].streams[0].empty() || !AddNode(node, columns)) return false;
        node = d_.nodes.size() - 1;
      }
      if (node == 0) return false;
      stack_nodes_.push_back(node);
    }
    return true;
  }

 private:
  bool AddNode(uint32_t parent, std::span<ColumnReader> columns) {
    if (d_.nodes.size() == kMostNodes || depths_[parent] == kDeepestStack) return false;
    depths_.push_back(depths_[parent] + 1);
    const uint32_t caller = parent == 0 ? 0 : d_.nodes[parent].frame + 1;
    const uint64_t code = columns[kCallee].Get();
    uint64_t frame = d_.frames.size();
    if (code >= kFirstRank) {
      if (code - kFirstRank >= callees_[caller].size()) return false;
      frame = callees_[caller][code - kFirstRank];
    } else {
      if (code == kFrameSeenElsewhere) {
        frame = columns[kKnownFrame].Get();
      } else if (!AddFrame(caller, columns)) {
        return false;
      }
      if (frame >= d_.frames.size()) return false;
      callees_.Append(caller, frame);
    }
    d_.nodes.push_back({parent, static_cast<uint32_t>(frame)});
    return true;
  }

  bool AddFrame(uint32_t caller, std::span<ColumnReader> columns) {
    Frame near;
    if (!callees_[caller].empty()) {
      near = d_.frames[callees_[caller].back()];
    } else if (caller > 0) {
      near = d_.frames[caller - 1];
    }
    const uint64_t code = columns[kFrameModule].Get();
    const uint64_t module = code == 0 ? near.module : code - 1;
    if (module >= d_.modules.size()) return false;
    d_.frames.push_back({static_cast<uint32_t>(module), d_.modules[module],
                         (code == 0 ? near.offset : 0) + columns[kFrameOffset].GetSigned()});
    callees_.AddList();
    return true;
  }

  Dictionary& d_;
  std::vector<uint32_t>& stack_nodes_;
  CalleeLists callees_;
  std::vector<uint16_t> depths_ = {0};  // By node.
};

// A sample that could not wait for its file's identity borrows it from later samples in the very
// same mapping. Path and inode alone would not do, since the file may have been rewritten.
void ShareIdentities(Dictionary& dictionary) {
  std::map<uint32_t, const Identity*> borrowed;  // By binary. Null where there is any doubt.
  const auto binary_of = [&](const Placement& placement) -> const StoredBinary& {
    return dictionary.binaries[dictionary.modules[placement.module]];
  };
  const auto range_of = [](const Placement& p) {
    return std::tuple(p.start, p.end, p.file_offset);
  };
  const auto lacks_identity = [&](const Placement& placement) {
    const StoredBinary& binary = binary_of(placement);
    return binary.file.kind == BinaryKind::kFile && binary.identity.origin == IdOrigin::kNone;
  };
  for (const StoredProcess& process : dictionary.processes) {
    if (std::ranges::none_of(process.placements, lacks_identity)) continue;
    std::map<std::tuple<uint64_t, uint64_t, uint64_t>, const StoredBinary*> identified;
    for (const Placement& placement : process.placements) {
      if (lacks_identity(placement)) continue;
      const auto [found, added] =
          identified.try_emplace(range_of(placement), &binary_of(placement));
      if (!added) found->second = nullptr;
    }
    for (const Placement& placement : process.placements) {
      if (!lacks_identity(placement)) continue;
      const FileName& file = binary_of(placement).file;
      const StoredBinary* later = identified[range_of(placement)];
      const bool same_file =
          later != nullptr && later->file.inode == file.inode && later->file.path == file.path;
      const Identity* identity = same_file ? &later->identity : nullptr;
      const Identity*& agreed =
          borrowed.try_emplace(dictionary.modules[placement.module], identity).first->second;
      if (agreed != nullptr && (identity == nullptr || *identity != *agreed)) agreed = nullptr;
    }
  }
  for (const auto& [binary, identity] : borrowed) {
    if (identity != nullptr) dictionary.binaries[binary].identity = *identity;
  }
}

}  // namespace

Result<SegmentReader> SegmentReader::Open(Segment segment, Nanos until, bool with_waits) {
  SegmentReader reader;
  std::erase_if(segment.blocks, [until](const auto& block) { return block->begin >= until; });
  Dictionary& dictionary = reader.dictionary_;
  StackDecoder stacks(dictionary, reader.stack_nodes_);
  size_t entry_count = 0;
  for (const auto& block : segment.blocks) {
    std::string storage;
    std::array<ColumnReader, kColumns> columns;
    PROFD_TRY(UnpackColumns(block->dictionary, storage, columns));
    ByteReader& entries = columns[kEntries].records();
    reader.bytes_ += block->bytes() + kEntryExpansion * entries.rest().size();
    while (!entries.empty() && ++entry_count <= kMostEntries) ReadEntry(entries, dictionary);
    if (!entries.ok() || !stacks.Read(columns) || !FullyRead(columns)) return Damaged("dictionary");
  }
  for (StoredProcess& process : dictionary.processes) {
    std::ranges::sort(process.placements, {}, &Placement::module);
  }
  ShareIdentities(dictionary);
  if (with_waits) {
    PROFD_ASSIGN(dictionary.waits, DecodeWaits(segment, dictionary, reader.stack_nodes_));
    reader.bytes_ += dictionary.waits.spans.size() * sizeof(WaitSpan);
  }
  reader.bytes_ += dictionary.frames.size() * sizeof(Frame) +
                   dictionary.nodes.size() * sizeof(StackNode) +
                   reader.stack_nodes_.size() * sizeof(uint32_t);
  reader.segment_ = std::move(segment);
  return reader;
}

Result<Dictionary> SegmentReader::ReadEntries(const Segment& segment) {
  Dictionary dictionary;
  size_t entry_count = 0;
  for (const auto& block : segment.blocks) {
    static_assert(kEntries == 0);
    PROFD_ASSIGN(const std::string records, UnpackFirstRecords(block->dictionary, kColumns));
    ByteReader entries(records);
    while (!entries.empty() && ++entry_count <= kMostEntries) ReadEntry(entries, dictionary);
    if (!entries.ok() || !entries.empty()) return Damaged("dictionary");
  }
  return dictionary;
}

Status SegmentReader::ReadSamples(const Block& block, std::vector<Sample>& samples) const {
  PROFD_TRY(DecodeSamples(block, segment_.header->events, samples));
  for (Sample& sample : samples) {
    if (sample.thread >= dictionary_.threads.size() || sample.stack >= stack_nodes_.size()) {
      return Damaged("samples");
    }
    sample.stack = stack_nodes_[sample.stack];
  }
  return {};
}

Result<std::vector<ExecCount>> SegmentReader::ReadExecs(const Block& block) const {
  PROFD_ASSIGN(std::vector<ExecCount> execs, DecodeExecs(block));
  for (const ExecCount& exec : execs) {
    if (exec.parent >= dictionary_.threads.size()) return Damaged("execs");
  }
  return execs;
}

}  // namespace profd
