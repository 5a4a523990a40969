#include "simulation/kernel_records.h"

#include "lib/base/bytes.h"

namespace profd::test {
namespace {

template <typename... Fields>
std::string Words(const Fields&... fields) {
  std::string out;
  (PutRaw(out, fields), ...);
  return out;
}

std::string Padded(std::string text) {
  text.resize((text.size() + 7) / 8 * 8);
  return text;
}

std::string Name(std::string_view name) { return Padded(std::string(name) + '\0'); }

std::string Record(uint32_t type, uint16_t misc, const std::string& body) {
  return Words(perf_event_header{type, misc, static_cast<uint16_t>(8 + body.size())}) + body;
}

struct TrackingEncoder {
  Nanos time;

  std::string Finish(uint32_t type, const std::string& body, uint16_t misc = 0) const {
    return Record(type, misc, body + Words(time));
  }
  std::string operator()(const MmapRecord& r) const {
    return Finish(PERF_RECORD_MMAP2, Words(r.pid, r.tid, r.start, r.length, r.file_offset, r.major,
                                           r.minor, r.inode, r.generation, uint64_t{0}) +
                                         Name(r.path));
  }
  std::string operator()(const CommRecord& r) const {
    return Finish(PERF_RECORD_COMM, Words(r.pid, r.tid) + Name(r.name),
                  r.exec ? PERF_RECORD_MISC_COMM_EXEC : 0);
  }
  std::string operator()(const ForkRecord& r) const {
    return Finish(PERF_RECORD_FORK, Words(r, time));
  }
  std::string operator()(const ExitRecord& r) const {
    return Finish(PERF_RECORD_EXIT, Words(r.pid, 1, r.tid, 1, time));
  }
  std::string operator()(const CgroupRecord& r) const {
    return Finish(PERF_RECORD_CGROUP, Words(r.id) + Name(r.path));
  }
  std::string operator()(const KsymbolRecord& r) const {
    return Finish(PERF_RECORD_KSYMBOL,
                  Words(r.start, r.length, uint16_t{1}, uint16_t{r.removed}) + Name(r.name));
  }
  std::string operator()(const TextPoke& r) const {
    return Finish(PERF_RECORD_TEXT_POKE,
                  Padded(Words(r.address, static_cast<uint16_t>(r.old_bytes.size()),
                               static_cast<uint16_t>(r.new_bytes.size())) +
                         r.old_bytes + r.new_bytes));
  }
};

}  // namespace

std::string EncodeTracking(const TrackingRecord& record) {
  return std::visit(TrackingEncoder{record.time}, record.body);
}

std::string EncodeSample(const RawSample& sample, const SampleLayout& layout,
                         size_t reserved_stack) {
  std::string chain;
  if (!sample.kernel_chain.empty()) (chain += Words(PERF_CONTEXT_KERNEL)) += sample.kernel_chain;
  if (!sample.user_chain.empty()) (chain += Words(PERF_CONTEXT_USER)) += sample.user_chain;
  std::string body = Words(uint64_t{sample.event}, sample.ip, sample.pid, sample.tid, sample.time,
                           sample.period, ChainLength(chain)) +
                     chain;
  if (layout.user_registers != 0 && sample.registers.empty()) {
    body += Words(uint64_t{PERF_SAMPLE_REGS_ABI_NONE}, uint64_t{0});
  } else if (layout.user_registers != 0) {
    (body += Words(uint64_t{PERF_SAMPLE_REGS_ABI_64})) += sample.registers;
    (body += Words(reserved_stack)) += sample.stack;
    body.append(reserved_stack - sample.stack.size(), '\0') += Words(sample.stack.size());
  }
  if (layout.cgroup) body += Words(sample.cgroup_id);
  return Record(PERF_RECORD_SAMPLE,
                sample.in_user ? PERF_RECORD_MISC_USER : PERF_RECORD_MISC_KERNEL, body);
}

std::string EncodeLost(uint64_t count) {
  return Record(PERF_RECORD_LOST, 0, Words(uint64_t{0}, count, Nanos{0}));
}

std::string EncodeThrottle(Nanos time, bool throttled, int32_t pid) {
  const uint64_t none = 0;
  return Record(throttled ? PERF_RECORD_THROTTLE : PERF_RECORD_UNTHROTTLE, 0,
                Words(time, none, none, pid, pid, time, none));
}

}  // namespace profd::test
