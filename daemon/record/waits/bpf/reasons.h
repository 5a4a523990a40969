// Why a blocked thread waits, from its system call. Explain fills in the current record.
#pragma once

#include "calls.h"
#include "holders.h"

static const long long kEndOfFile = 0x7fffffffffffffff;

static __noinline void ExplainFutex(struct task_struct* task) {
  enum { kWait = 0, kLockPi = 6, kWaitBitset = 9, kLockPi2 = 13, kPrivate = 128 };
  enum { kContended = 2, kWriteContended = 3, kIdBits = 0x3fffffff, kInnermostFrames = 1024 };
  const __u64 futex = call.argument[0];
  const __u32 operation = call.argument[1] & (kPrivate - 1);
  const __u32 expected = call.argument[2];
  const bool shared = (call.argument[1] & kPrivate) == 0;
  const bool waits = operation == kWait || operation == kWaitBitset;
  lock_is_swapped_out = !shared && !Locate(futex);
  // Robust mutexes and those that inherit priority keep their owner in the futex itself.
  const bool robust = waits && expected >> 31 && (expected & kIdBits) != 0 &&
                      (UserInt(futex + 16) & ~0x3e3) == 0x10;
  if (operation == kLockPi || operation == kLockPi2 || robust) {
    holder_pace = kHolderOftenChanges;
    const __u32 owner = UserInt(futex) & kIdBits;
    if (!robust || owner == MutexOwner(futex)) BlameOwner(task, owner, futex, shared);
    return Conclude(kReasonLock, 0);
  }
  __u32 owner = 0;
  if (waits && expected == kContended) owner = MutexOwner(futex);
  if (waits && expected == kWriteContended) owner = RwlockWriter(futex);
  const bool owned = owner != 0 && BlameOwner(task, owner, futex, shared);
  // This is how glibc, Go and most hand-made locks wait. So does a condition variable of musl, but
  // on a word in the waiter's own innermost frames.
  const bool usual = operation == kWait && expected == kContended && call.argument[3] == 0 &&
                     futex - current.record.registers[kStackPointer] >= kInnermostFrames;
  if (waits && (expected == kContended || expected == kWriteContended)) {
    holder_pace = owned || usual ? kHolderOftenChanges : kHolderSeldomChanges;
  }
  if (owned || usual) return Conclude(kReasonLock, owned ? kHolderIsGuess : 0);
  Conclude(kReasonCondition, kAwaitsWork);
}

// A client waits for an answer, and a server for the next request. Only the side that sent the
// first SYN counts it among its acknowledged bytes. Bytes that this host dropped are counted as
// sent twice. Then the backlog decides, which an accepted socket inherits from its listener.
static __always_inline bool IsTcpClient(const struct tcp_sock* tcp) {
  const __u32 unacknowledged = BPF_CORE_READ(tcp, snd_nxt) - BPF_CORE_READ(tcp, snd_una);
  const __u64 numbered = BPF_CORE_READ(tcp, bytes_acked) + unacknowledged;
  const __u64 sent = BPF_CORE_READ(tcp, bytes_sent) - BPF_CORE_READ(tcp, bytes_retrans);
  if (numbered >= sent) return numbered > sent;
  return BPF_CORE_READ((const struct sock*)tcp, sk_max_ack_backlog) == 0;
}

enum { kUnixFamily = 1, kTcpProtocol = 6, kEstablished = 1, kSynSent = 2 };

static __always_inline struct sock* SocketOf(struct file* file) {
  const struct socket* socket = BPF_CORE_READ(file, private_data);
  return BPF_CORE_READ(socket, sk);
}

static __always_inline bool IsTcpConnection(struct sock* socket) {
  const __u8 state = BPF_CORE_READ(socket, __sk_common.skc_state);
  return BPF_CORE_READ(socket, __sk_common.skc_family) != kUnixFamily &&
         BPF_CORE_READ(socket, sk_protocol) == kTcpProtocol &&
         (state == kEstablished || state == kSynSent);
}

static __noinline void ExplainSocket(struct task_struct* task, struct sock* socket, bool writing) {
  bool client = false;
  bool connected = IsTcpConnection(socket);
  if (connected) {
    client = IsTcpClient((void*)socket);
  } else if (bpf_core_type_exists(struct unix_sock) &&
             BPF_CORE_READ(socket, __sk_common.skc_family) == kUnixFamily) {
    const struct unix_sock* own = (void*)socket;
    struct sock* peer = BPF_CORE_READ(own, peer);
    connected = peer != 0;
    client = !BPF_CORE_READ(own, addr) && BPF_CORE_READ((struct unix_sock*)peer, addr);
    if (connected) holder_pace = kHolderSeldomChanges;
    BlameProcess(OpenerOf(task, (__u64)BPF_CORE_READ(peer, sk_socket, file)));
  }
  Conclude(kReasonNetwork, writing || client ? 0 : kAwaitsWork | (connected ? kAwaitsPeer : 0));
}

static __noinline void ExplainTransfer(struct task_struct* task, struct file* file, bool writing,
                                       bool interruptible) {
  const __u32 type = TypeOf(file);
  if (type == kSocket) return ExplainSocket(task, SocketOf(file), writing);
  if (type == kFifo) {
    holder_pace = kHolderSeldomChanges;
    BlameProcess(OpenerOf(task, PipeEnd(file, writing ? kReadEnd : kWriteEnd)));
    return Conclude(kReasonPipe, writing ? 0 : kAwaitsWork | kAwaitsPeer);
  }
  // Files of events, such as /proc/kmsg and an eventfd, have no size.
  const bool stored =
      type == kBlockDevice || (type == kRegular && BPF_CORE_READ(file, f_inode, i_size));
  if (stored || !interruptible) return Conclude(kReasonDisk, 0);
  Conclude(kReasonOther, writing ? 0 : kAwaitsWork);
}

// Libraries give a read or a write a time limit by polling its one descriptor.
static __noinline void ExplainPoll(struct task_struct* task, __u64 descriptors, __u64 count) {
  enum { kWantsInput = 1 };
  struct file* file = count == 1 && Locate(descriptors) ? FileOf(task, UserInt(descriptors)) : 0;
  if (TypeOf(file) == kSocket && IsTcpConnection(SocketOf(file))) {
    return ExplainSocket(task, SocketOf(file), (UserInt(descriptors + 4) & kWantsInput) == 0);
  }
  if (TypeOf(file) == kSocket || TypeOf(file) == kFifo) {
    ExplainTransfer(task, file, (UserInt(descriptors + 4) & kWantsInput) == 0, true);
    // Event loops poll with a timeout, and so come back without having had work.
    current.record.flags = (current.record.flags & ~kAwaitsPeer) | kAwaitsWork;
  }
  // Without descriptors, it is pause() on arm64.
  Conclude(count == 0 ? kReasonSleep : kReasonPoll, kAwaitsWork);
}

static __noinline void ExplainFileLock(struct task_struct* task, bool whole_file) {
  enum { kExclusiveFlock = 2, kWriteLock = 1, kOfdWait = 38 };
  struct file* file = FileOf(task, call.argument[0]);
  const __u64 locks = (__u64)BPF_CORE_READ(file, f_inode, i_flctx);
  struct FileLock wanted = {0,   kEndOfFile, file, task->tgid, call.argument[1] & kExclusiveFlock,
                            true};
  Conclude(kReasonLock, 0);
  if (!whole_file) {
    // A struct flock: its type and whence in 16 bits each, and then its start and length.
    const __u32 head = UserInt(call.argument[2]);
    const long long length = UserWord(call.argument[2] + 16);
    if (!Locate(call.argument[2]) || !Locate(call.argument[2] + 16) || head >> 16 != 0 ||
        length < 0)
      return;
    wanted.start = UserWord(call.argument[2] + 8);
    if (length > 0) wanted.end = wanted.start + length - 1;
    wanted.exclusive = (head & 0xffff) == kWriteLock;
    wanted.of_file = (__u32)call.argument[1] == kOfdWait;
  }
  if (locks == 0) return;
  BlameLocker(task,
              locks + (whole_file ? OFFSET_OF(struct file_lock_context, flc_flock)
                                  : OFFSET_OF(struct file_lock_context, flc_posix)),
              &wanted);
}

static __always_inline void ExplainCall(struct task_struct* task, bool interruptible) {
  enum { kOneChild = 1, kAnyChild = 0 };  // For waitid.
  const __u64 number = NumberOf(task);
  const enum CallKind kind = KindOf(number);
  if (kind == kFutexCall) {
    ExplainFutex(task);
  } else if (kind == kReadCall || kind == kWriteCall) {
    ExplainTransfer(task, FileOf(task, call.argument[0]), kind == kWriteCall, interruptible);
  } else if (kind == kPollCall) {
    ExplainPoll(task, call.argument[0], call.argument[1]);
  } else if (kind == kFlockCall || kind == kRangeLockCall) {
    ExplainFileLock(task, kind == kFlockCall);
  } else if (kind == kChildCall) {
    const bool by_id = call.number == __NR_waitid;
    BlameChild(task, by_id ? ((__u32)call.argument[0] == kOneChild ? call.argument[1] : kAnyChild)
                           : call.argument[0]);
    Conclude(kReasonChild, kAwaitsWork | kAwaitsPeer);
  } else {
    ExplainOtherCall(number, interruptible);
  }
}
