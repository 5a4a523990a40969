// What the BPF programs and the daemon share about runtimes. This is C.
#pragma once

#include <linux/types.h>

// How a version of CPython marks the outermost frame of each call from C.
enum { kEveryFrameEnters, kEntryIsFlagged, kEntryHasShim };
// How it encodes a function's lines.
enum { kLines39, kLines310, kLines311 };

// Addresses in one process, and then offsets in CPython's structures.
struct PythonLayout {
  __u64 interpreters;  // The head of their list; 0 for a process without Python.
  __u64 gil;           // 0 where each interpreter has its own.
  __u64 code_type;
  __u64 string_type;
  __u64 bytes_type;
  __u64 seed;  // Of the keys. Each user has their own, and so cannot forge another's.

  __u16 interpreter_next;
  __u16 interpreter_threads;
  __u16 interpreter_gil;
  __u16 thread_id;
  __u16 thread_frame;   // 0 if the cframe has it.
  __u16 thread_cframe;  // 0 if none is needed. It lies on the C stack.
  __u16 cframe_frame;
  __u16 cframe_previous;
  __u16 frame_bytes;
  __u16 frame_previous;
  __u16 frame_code;
  __u16 frame_position;
  __u16 frame_flag;  // is_entry, or owner.
  __u16 code_name;
  __u16 code_file;
  __u16 code_lines;
  __u16 code_first_line;
  __u16 code_instructions;  // 0 if the position is a number, and not a pointer into these.
  __u16 ascii_text;
  __u16 other_text;
  __u8 entries;
  __u8 lines_format;
};

// What leads from a thread of HotSpot to the owner of the monitor that it waits for.
struct MonitorLayout {
  __u64 thread_type;  // The first word of a JavaThread; 0 for a process without a JVM.
  __u16 thread_slot;  // Where a thread keeps its JavaThread, from its thread pointer.
  __u16 pending_monitor;
  __u16 stack_base;
  __u16 stack_size;
  __u16 owner_id;        // 0 if a monitor has its owner's address, or one in its stack.
  __u16 lock_stack_top;  // 0 if threads have no list of the objects that they have locked.
  __u16 lock_stack;
  __u16 monitor_owner;
  __u16 monitor_object;
};

struct RuntimeProcess {
  struct PythonLayout python;
  struct MonitorLayout java;
};

enum {
  kMostRuntimeProcesses = 4096,
  kSentSlots = 16384,
  kMostPythonFrames = 256,
  kMostNameBytes = 1024,
  kMostLineBytes = 16384,
};

// The records in the ring begin with one of these.
enum { kStackRecord, kStringRecord, kLinesRecord };

// A name, a file or a table of lines. It is sent before the first stack that has its key, which is
// a hash of its content. Its bytes follow.
struct PythonText {
  __u8 kind;
  __u8 format;  // A string's bytes per character, or as `lines_format`.
  __u8 cut;     // It had more bytes.
  __u8 unused[5];
  __u64 key;
};

// A key is 0 for what could not be read.
struct PythonFrame {
  __u64 name;
  __u64 file;
  __u64 lines;
  __u64
      anchor;  // For the outermost of a call from C: an address in that call's native frame, or 0.
  __s32 first_line;
  __s32 position;  // In bytes. Negative before the first instruction.
};

// Its frames follow, innermost first.
struct PythonStack {
  __u8 kind;
  __u8 whole;
  __u8 awaits_gil;
  __u8 entries;  // As in its layout.
  __u32 tid;
  __u64 time;
  __u64 ip;      // The sample's, or 0 for a wait.
  __u64 absent;  // The address of a text that is not in memory, or 0.
};
