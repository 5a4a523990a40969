#include <cstddef>

#include "daemon/record/waits/protocol.h"
#include "daemon/record/waits/wait_source.h"
#include "lib/base/bytes.h"

namespace profd {

static_assert(kReasonCpu == static_cast<int>(WaitReason::kCpu) &&
              kReasonOther == static_cast<int>(WaitReason::kOther));

size_t ParseWait(std::string_view bytes, RawWait& wait) {
  const auto marked_tid = ByteReader(bytes).Raw<uint32_t>();
  if (bytes.size() < sizeof marked_tid) return 0;
  const auto tid = static_cast<int32_t>(marked_tid & ~kRecordFollows);
  wait.unchanged = (marked_tid & kRecordFollows) == 0;
  wait.sample.tid = tid;
  if (wait.unchanged) return sizeof marked_tid;

  ByteReader in(bytes);
  const auto record = in.Raw<WaitRecord>();
  const auto has = [&](int flag) { return (record.flags & flag) != 0; };
  RawSample sample{.time = static_cast<Nanos>(record.time),
                   .cgroup_id = record.cgroup_id,
                   .pid = static_cast<int32_t>(record.pid),
                   .tid = tid,
                   .in_user = record.chain_frames > 0};
  sample.kernel_chain = in.Bytes(record.kernel_frames * sizeof(uint64_t));
  sample.user_chain = in.Bytes(record.chain_frames * sizeof(uint64_t));
  sample.stack = in.Bytes(record.stack_bytes);
  if (!in.ok()) return 0;
  if (has(kHasRegisters)) {
    sample.registers = bytes.substr(offsetof(WaitRecord, registers), sizeof record.registers);
  }
  wait = {.sample = sample,
          .switches = record.switches,
          .cpu_time = static_cast<Nanos>(record.cpu_time),
          .kind = {.reason = static_cast<WaitReason>(record.reason),
                   .awaits_work = has(kAwaitsWork),
                   .holder_is_process = has(kHolderIsProcess),
                   .holder_is_guess = has(kHolderIsGuess)},
          .awaits_peer = has(kAwaitsPeer),
          .user_address = record.registers[kAddress],
          .stack_pointer = record.registers[kStackPointer],
          .holder_pid = static_cast<int32_t>(record.holder_pid),
          .holder_tid = static_cast<int32_t>(record.holder_tid)};
  return bytes.size() - in.rest().size();
}

}  // namespace profd
