#include "lib/output/perf_records.h"

#include <sys/mman.h>

#include <climits>
#include <utility>

#include "lib/base/bytes.h"
#include "lib/symbols/table_key.h"

namespace profd {
namespace {

constexpr uint32_t kFinishedRound = 68;
constexpr size_t kWord = sizeof(uint64_t);

template <typename... Fields>
std::string Pack(const Fields&... fields) {
  std::string out;
  (PutRaw(out, fields), ...);
  return out;
}

// Some readers insist on no more padding than is needed.
void PadToWord(std::string& out) { out.resize((out.size() + kWord - 1) / kWord * kWord); }

void PutName(std::string& out, std::string_view name) {
  out += name.substr(0, std::min(name.find('\0'), size_t{PATH_MAX - 1}));
  out += '\0';
}

}  // namespace

std::string PerfPathOf(const StoredBinary& binary) {
  if (binary.file.kind == BinaryKind::kUnknown) return "[unknown]";
  // Under this name, perf looks in the process's perf map.
  if (binary.file.path.starts_with("/memfd:") && binary.identity.build_id.empty()) return "//anon";
  // Readers must not take names from whatever is at the path now.
  if (binary.identity.origin == IdOrigin::kFileChanged) return binary.file.path + " (deleted)";
  if (binary.file.kind == BinaryKind::kFile && binary.identity.build_id.empty() &&
      !IsJitDump(binary.file.path)) {
    return binary.file.path + " (unidentified)";
  }
  return binary.file.path.substr(0, PATH_MAX - 1);
}

void PerfRecordWriter::KernelMap(std::string_view name, uint64_t start, uint64_t end,
                                 uint64_t offset) {
  const TaskId kernel{-1, 0};
  std::string body = Pack(kernel, start, end - start, offset);
  PutName(body, name);
  Emit(PERF_RECORD_MMAP, PERF_RECORD_MISC_KERNEL, body, kernel);
}

void PerfRecordWriter::KernelSymbol(std::string_view name, uint64_t start, uint64_t end,
                                    bool removed) {
  const uint16_t type =
      name.starts_with("bpf_") ? PERF_RECORD_KSYMBOL_TYPE_BPF : PERF_RECORD_KSYMBOL_TYPE_OOL;
  const uint16_t flags = removed ? PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER : 0;
  std::string body = Pack(start, static_cast<uint32_t>(end - start), type, flags);
  PutName(body, name.substr(0, 255));
  Emit(PERF_RECORD_KSYMBOL, 0, body, {0, 0});
}

void PerfRecordWriter::Map(int32_t pid, const StoredBinary& binary, const Placement& placement) {
  const TaskId task{pid, pid};
  const std::string path = PerfPathOf(binary);
  const uint64_t offset = path == "//anon" ? placement.start : placement.file_offset;
  std::string body = Pack(task, placement.start, placement.end - placement.start, offset);
  uint16_t misc = PERF_RECORD_MISC_USER;
  if (std::string id = binary.identity.build_id.substr(0, kPerfBuildIdBytes); !id.empty()) {
    misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
    body += Pack(static_cast<uint8_t>(id.size()), uint8_t{0}, uint16_t{0});
    id.resize(kPerfBuildIdBytes);
    body += id;
  } else {
    const FileName& file = binary.file;
    body += Pack(file.major, file.minor, file.inode, file.generation);
  }
  body += Pack(uint32_t{PROT_READ | PROT_EXEC}, uint32_t{MAP_PRIVATE});
  PutName(body, path);
  Emit(PERF_RECORD_MMAP2, misc, body, task);
}

void PerfRecordWriter::Comm(TaskId task, std::string_view name, bool exec) {
  std::string body = Pack(task);
  // As perf shows a thread that has no name. Without this it would keep an earlier one.
  PutName(body, name.empty() ? ":" + std::to_string(task.tid) : std::string(name.substr(0, 15)));
  Emit(PERF_RECORD_COMM, exec ? PERF_RECORD_MISC_COMM_EXEC : 0, body, task);
}

void PerfRecordWriter::Fork(TaskId task, int32_t parent_pid) {
  std::string body = Pack(task.pid, parent_pid, task.tid, parent_pid, time_);
  // The flag keeps perf from copying the parent's mappings; the child's own follow.
  Emit(PERF_RECORD_FORK, PERF_RECORD_MISC_FORK_EXEC, body, {parent_pid, parent_pid});
}

void PerfRecordWriter::Exit(int32_t pid, int32_t parent_pid) {
  std::string body = Pack(pid, parent_pid, pid, parent_pid, time_);
  Emit(PERF_RECORD_EXIT, 0, body, {pid, pid});
}

void PerfRecordWriter::Cgroup(const StoredCgroup& cgroup) {
  if (!cgroups_) return;
  std::string body = Pack(cgroup.id);
  PutName(body, cgroup.path);
  Emit(PERF_RECORD_CGROUP, 0, body, {0, 0});
}

void PerfRecordWriter::Poke(const TextPoke& poke) {
  constexpr size_t kLongest = 16384;
  if (poke.old_bytes.size() > kLongest || poke.new_bytes.size() > kLongest) return;
  std::string body = Pack(poke.address, static_cast<uint16_t>(poke.old_bytes.size()),
                          static_cast<uint16_t>(poke.new_bytes.size())) +
                     poke.old_bytes + poke.new_bytes;
  Emit(PERF_RECORD_TEXT_POKE, PERF_RECORD_MISC_KERNEL, body, {0, 0}, poke.cpu);
}

void PerfRecordWriter::Lost(const Hole& hole) {
  std::string body = Pack(PerfEventId(0), hole.count);
  Emit(PERF_RECORD_LOST, 0, body, {0, 0}, hole.cpu);
}

void PerfRecordWriter::Throttle(int32_t cpu, bool throttled) {
  std::string body = Pack(time_, PerfEventId(0), PerfEventId(0));
  Emit(throttled ? PERF_RECORD_THROTTLE : PERF_RECORD_UNTHROTTLE, 0, body, {0, 0}, cpu);
}

void PerfRecordWriter::Sample(const SampleFields& fields, std::span<const uint64_t> kernel_chain,
                              std::span<const uint64_t> user_chain) {
  constexpr size_t kMostFrames = 4000;  // A record's size has 16 bits.
  kernel_chain = kernel_chain.first(std::min(kernel_chain.size(), kMostFrames));
  user_chain = user_chain.first(std::min(user_chain.size(), kMostFrames));
  const uint64_t depth =
      kernel_chain.size() + !kernel_chain.empty() + user_chain.size() + !user_chain.empty();
  const size_t size = (8 + depth + cgroups_) * kWord;
  char* out = Reserve(size);
  if (out == nullptr) return;

  const auto put = [&out](const auto& field) {
    std::memcpy(out, &field, sizeof field);
    out += sizeof field;
  };
  const auto put_chain = [&](uint64_t context, std::span<const uint64_t> chain) {
    if (chain.empty()) return;
    put(context);
    std::memcpy(out, chain.data(), chain.size_bytes());
    out += chain.size_bytes();
  };
  const bool user = kernel_chain.empty();
  const uint16_t mode = user ? PERF_RECORD_MISC_USER : PERF_RECORD_MISC_KERNEL;
  put(perf_event_header{PERF_RECORD_SAMPLE, mode, static_cast<uint16_t>(size)});
  put(PerfEventId(fields.event));
  put(user ? user_chain.front() : kernel_chain.front());
  put(fields.task);
  put(fields.time);
  put(uint64_t{fields.cpu});
  put(fields.period);
  put(depth);
  put_chain(PERF_CONTEXT_KERNEL, kernel_chain);
  put_chain(PERF_CONTEXT_USER, user_chain);
  if (cgroups_) put(fields.cgroup);
}

void PerfRecordWriter::Emit(uint32_t type, uint16_t misc, std::string& body, TaskId task,
                            int32_t cpu) {
  PadToWord(body);
  body += Pack(task, time_, std::max(cpu, 0), uint32_t{0}, PerfEventId(0));
  const perf_event_header header{type, misc, static_cast<uint16_t>(sizeof header + body.size())};
  if (char* out = Reserve(header.size)) {
    std::memcpy(out, &header, sizeof header);
    body.copy(out + sizeof header, body.size());
  }
}

char* PerfRecordWriter::Reserve(size_t size) {
  const size_t used = std::exchange(bytes_, bytes_ + size) - round_began_;
  if (sink_ == nullptr) return nullptr;
  if (round_.size() < used + size) round_.resize(used + size + kRoundBytes / 4);
  return round_.data() + used;
}

// Rounds let readers release what they have buffered for sorting.
Status PerfRecordWriter::WriteRound() {
  const perf_event_header header{kFinishedRound, 0, sizeof header};
  if (char* out = Reserve(sizeof header)) std::memcpy(out, &header, sizeof header);
  const size_t size = bytes_ - std::exchange(round_began_, bytes_);
  return sink_ != nullptr ? sink_->Write({round_.data(), size}) : Status();
}

}  // namespace profd
