// What the BPF programs and the daemon share. This is C.
#pragma once

#include <linux/types.h>

// As WaitReason in lib/recording/wait.h.
enum {
  kReasonCpu = 1,
  kReasonThrottled,
  kReasonLock,
  kReasonCondition,
  kReasonDisk,
  kReasonMemory,
  kReasonNetwork,
  kReasonPipe,
  kReasonChild,
  kReasonSleep,
  kReasonPoll,
  kReasonStopped,
  kReasonOther,
};

enum {
  kAwaitsWork = 1,       // Idle threads wait in this way too.
  kAwaitsPeer = 2,       // Only a peer ends it, so a thread that comes back to it has had work.
  kHolderIsProcess = 4,  // Any of its threads may be the one that matters.
  kHolderIsGuess = 8,    // Right if the futex is a glibc lock's, which only the stack's names tell.
  kHasRegisters = 16,
};

enum {
  kMostKernelFrames = 64,
  kMostChainFrames = 127,
  kMostStackBytes = 28 << 10,  // A record must fit in the kernel's buffer of 32 KiB.
  kRetakeBytes = 8 << 10,
};

// Among the registers.
#ifdef __aarch64__
enum { kFramePointer = 29, kStackPointer = 31, kAddress = 32, kRegisterWords = 33 };
#else
enum { kFramePointer = 6, kStackPointer = 7, kAddress = 8, kRegisterWords = 17 };
#endif

// A pass gives 32 bits for each thread that is off the CPUs: its ID. If this bit is set too, they
// begin a WaitRecord. Without it, the thread's last record still holds.
static const __u32 kRecordFollows = 1U << 31;

// After it come the kernel's frames, the frame pointer chain and the top of the stack.
struct WaitRecord {
  __u32 marked_tid;
  __u32 pid;
  __u64 time;
  __u64 switches;  // The same for as long as the thread does not run.
  __u64 cpu_time;
  __u64 cgroup_id;
  __u32 holder_pid;
  __u32 holder_tid;
  __u8 reason;
  __u8 flags;
  __u8 kernel_frames;
  __u8 chain_frames;
  __u32 stack_bytes;
  __u64 registers[kRegisterWords];  // In the order of a perf sample.
};

// Memory that both sides write.
struct SamplerControl {
  __u64 pass_time;
  __u32 stack_bytes;
  __u32 chain_frames;
  __u32 search_number;        // Of the latest that has begun, from 1.
  __u32 searches_ended;       // The same, or one less while it is under way.
  __u32 wants_search;         // Set by a pass that needs to know who has some file open.
  __u8 retake[kRetakeBytes];  // A bit for the low bits of each ID whose record is wanted again.

  // See bpf/user_memory.h.
  __u64 direct_map;
  __u64 direct_map_end;
  __u64 page_number_mask;
  __u8 page_bits;
  __u8 address_bits;  // Of a process.
  __u8 top_shift;     // The bits of an address below those that its first table goes by.
  __u32 probe_found;
  __u64 probe_address;
  __u64 probe_value;
};
