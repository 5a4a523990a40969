#include "daemon/record/rings/parser.h"

#include <bit>

#include "lib/base/bytes.h"

namespace profd {
namespace {

constexpr size_t kWord = sizeof(uint64_t);

[[gnu::always_inline]] inline ByteReader BodyOf(std::string_view record) {
  ByteReader in(record);
  in.Bytes(sizeof(perf_event_header));
  return in;
}

size_t Padded(size_t size) { return (size + kWord - 1) / kWord * kWord; }

std::string_view ReadName(ByteReader& in) {
  const std::string_view name = in.rest().substr(0, in.rest().find('\0'));
  in.Bytes(Padded(name.size() + 1));
  return name;
}

// Splits a call chain at its context markers. Guests' and hypervisors' parts are left out.
void SplitChain(std::string_view chain, RawSample& sample) {
  const size_t length = ChainLength(chain);
  for (size_t marker = 0, end = 0; marker < length; marker = end) {
    const uint64_t context = ChainAt(chain, marker);
    if (context == PERF_CONTEXT_USER) {
      // It comes last, and what looks like a marker within it is data from a user's stack.
      sample.user_chain = chain.substr((marker + 1) * kWord);
      return;
    }
    for (end = marker + 1; end < length && ChainAt(chain, end) < PERF_CONTEXT_MAX;) ++end;
    if (context == PERF_CONTEXT_KERNEL) {
      sample.kernel_chain = chain.substr((marker + 1) * kWord, (end - marker - 1) * kWord);
    }
  }
}

MmapRecord ReadMmap(ByteReader& in) {
  // The build-ID flag is not heeded: profd never asks for it, and some kernels leave it set by
  // another profiler's event on a record that holds an inode.
  MmapRecord record{in.Raw<int32_t>(),  in.Raw<int32_t>(),  in.Raw<uint64_t>(),
                    in.Raw<uint64_t>(), in.Raw<uint64_t>(), in.Raw<uint32_t>(),
                    in.Raw<uint32_t>(), in.Raw<uint64_t>(), in.Raw<uint64_t>()};
  in.Bytes(2 * sizeof(uint32_t));  // Protection and flags.
  record.path = ReadName(in);
  return record;
}

KsymbolRecord ReadKsymbol(ByteReader& in) {
  KsymbolRecord record{in.Raw<uint64_t>(), in.Raw<uint32_t>()};
  in.Raw<uint16_t>();  // Its type.
  record.removed = (in.Raw<uint16_t>() & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER) != 0;
  record.name = ReadName(in);
  return record;
}

TextPoke ReadTextPoke(ByteReader& in) {
  TextPoke poke{.address = in.Raw<uint64_t>()};
  const size_t old_length = in.Raw<uint16_t>();
  const size_t new_length = in.Raw<uint16_t>();
  poke.old_bytes = in.Bytes(old_length);
  poke.new_bytes = in.Bytes(new_length);
  const size_t size = 2 * sizeof(uint16_t) + old_length + new_length;
  in.Bytes(Padded(size) - size);
  return poke;
}

}  // namespace

bool ParseSample(std::string_view record, const SampleLayout& layout, RawSample& sample,
                 uint64_t& event_id) {
  constexpr size_t kFixedFields = 7 * kWord;
  // Knowing this, the compiler drops the checks of the next reads.
  if (record.size() < kFixedFields) return false;
  const int mode = HeaderOf(record).misc & PERF_RECORD_MISC_CPUMODE_MASK;
  ByteReader in = BodyOf(record);
  event_id = in.Raw<uint64_t>();
  const std::string_view ip = in.Bytes(kWord);
  sample.pid = in.Raw<int32_t>();
  sample.tid = in.Raw<int32_t>();
  sample.time = in.Raw<Nanos>();
  sample.period = in.Raw<uint64_t>();
  const uint64_t depth = in.Raw<uint64_t>();
  if (depth > record.size()) return false;
  sample.ip = 0;
  sample.kernel_chain = {};
  sample.user_chain = {};
  sample.registers = {};
  sample.stack = {};
  SplitChain(in.Bytes(depth * kWord), sample);

  sample.in_user = mode == PERF_RECORD_MISC_USER;
  if (sample.in_user) {
    sample.ip = ChainAt(ip, 0);
    sample.kernel_chain = {};
    if (sample.user_chain.empty()) sample.user_chain = ip;
  } else if (mode == PERF_RECORD_MISC_KERNEL) {
    sample.ip = ChainAt(ip, 0);
    if (sample.kernel_chain.empty()) sample.kernel_chain = ip;
  }

  if (layout.user_registers != 0) {
    if (const auto abi = in.Raw<uint64_t>(); abi != PERF_SAMPLE_REGS_ABI_NONE) {
      const std::string_view registers = in.Bytes(std::popcount(layout.user_registers) * kWord);
      if (abi == PERF_SAMPLE_REGS_ABI_64) sample.registers = registers;
    }
    if (const auto size = in.Raw<uint64_t>(); size != 0) {
      const std::string_view reserved = in.Bytes(size);
      sample.stack = reserved.substr(0, in.Raw<uint64_t>());
    }
  }
  sample.cgroup_id = layout.cgroup ? in.Raw<uint64_t>() : 0;
  return in.ok();
}

std::optional<TrackingRecord> ParseTracking(std::string_view record) {
  const perf_event_header header = HeaderOf(record);
  ByteReader in = BodyOf(record);
  TrackingRecord parsed;
  switch (header.type) {
    case PERF_RECORD_MMAP2:
      parsed.body = ReadMmap(in);
      break;
    case PERF_RECORD_COMM:
      parsed.body = CommRecord{in.Raw<int32_t>(), in.Raw<int32_t>(), ReadName(in),
                               (header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0};
      break;
    case PERF_RECORD_FORK:
      parsed.body =
          ForkRecord{in.Raw<int32_t>(), in.Raw<int32_t>(), in.Raw<int32_t>(), in.Raw<int32_t>()};
      break;
    case PERF_RECORD_EXIT: {
      const auto ids = in.Raw<ForkRecord>();
      parsed.body = ExitRecord{ids.pid, ids.tid};
      break;
    }
    case PERF_RECORD_CGROUP:
      parsed.body = CgroupRecord{in.Raw<uint64_t>(), ReadName(in)};
      break;
    case PERF_RECORD_KSYMBOL:
      parsed.body = ReadKsymbol(in);
      break;
    case PERF_RECORD_TEXT_POKE:
      parsed.body = ReadTextPoke(in);
      break;
    default:
      return std::nullopt;
  }
  // The time is found by reading forwards. With several listeners, some kernels overstate the size
  // of KSYMBOL and TEXT_POKE records, which then do not end in their trailer.
  parsed.time = in.Raw<Nanos>();
  if (!in.ok()) return std::nullopt;
  return parsed;
}

int32_t PidInTrailer(std::string_view record) {
  return record.size() > 3 * kWord
             ? ByteReader(record.substr(record.size() - 3 * kWord)).Raw<int32_t>()
             : -1;
}

uint64_t ThrottledIdOf(std::string_view record) {
  ByteReader in = BodyOf(record);
  in.Raw<Nanos>();
  return in.Raw<uint64_t>();
}

uint64_t LostCountOf(std::string_view record) {
  ByteReader in = BodyOf(record);
  in.Raw<uint64_t>();  // The ID of whichever event wrote next.
  return in.Raw<uint64_t>();
}

}  // namespace profd
