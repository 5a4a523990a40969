// Sends a thread's Python frames to the daemon, with their names.
//
// The thread stands still meanwhile, and each frame owns its code and that its names. So nothing
// that is read here can have been freed, as it could be by the time that the daemon got to it.
#pragma once

#include "python_threads.h"

// In every version.
enum { kObjectType = 8, kObjectSize = 16, kStringState = 32, kBytesText = 32, kCodeBytes = 144 };

// Lines may take the first part of this, and names the rest.
enum { kTextBudget = 48 << 10, kKeptForNames = 16 << 10 };

static __always_inline __u64 WordIn(const struct Walk* walk, __u64 offset) {
  return *(const __u64*)(walk->object + (offset & 0xf8));
}

static __always_inline __s32 IntIn(const struct Walk* walk, __u64 offset) {
  return *(const __s32*)(walk->object + (offset & 0xfc));
}

// A program that embeds CPython may have its own copy of a type, with the same pointer to its name.
static __always_inline bool IsType(__u64 found, __u64 type) {
  enum { kTypeName = 24 };
  if (found == type) return true;
  const __u64 name = WordAt(type + kTypeName);
  return name != 0 && WordAt(found + kTypeName) == name;
}

// For the few instructions in which a frame is half made. A freed object has no references, or in
// their place a pointer to the next free block.
static __always_inline bool IsLive(const struct Walk* walk, __u64 type) {
  const __u64 references = WordIn(walk, 0);
  return IsType(WordIn(walk, kObjectType), type) && (__u32)references != 0 &&
         (references >> 32 & 0xffff) == 0;
}

static __always_inline __u64 Mix(__u64 hash, __u64 word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

__noinline __u64 HashText(struct Walk* walk, __u64 size, __u64 hash) {
  if (!walk || size > kMostNameBytes) return 0;
  *(__u64*)((char*)walk->text.words + size) = 0;
  for (__u64 i = 0; i < kMostNameBytes / 8 && i * 8 < size; ++i)
    hash = Mix(hash, walk->text.words[i]);
  return hash | 1;
}

// One process must not fill the ring, so texts leave a part of it to the stacks.
static __always_inline bool MaySend(const struct Walk* walk, __u64 size, bool is_string) {
  const __u64 quarter = bpf_ringbuf_query(&python_ring, BPF_RB_RING_SIZE) / 4;
  return walk->budget >= (__s64)size + (is_string ? 0 : kKeptForNames) &&
         bpf_ringbuf_query(&python_ring, BPF_RB_AVAIL_DATA) < (is_string ? 3 : 2) * quarter;
}

// Returns the key of the text at `address`, whose head is filled in.
__noinline __u64 SendText(struct Walk* walk, __u64 address, __u64 whole_size) {
  if (!walk) return 0;
  struct PythonText* head = &walk->text.head;
  const bool is_string = head->kind == kStringRecord;
  __u64 size = whole_size;
  barrier_var(size);
  if (size > kMostNameBytes) size = kMostNameBytes;
  if (!FETCH(walk, text.words, size, address)) {
    walk->stack.head.absent = address;
    return 0;
  }
  // Of a long text only the start is hashed, so its address counts too.
  const __u64 shape = (whole_size << 16 | head->kind << 8 | head->format);
  head->key =
      HashText(walk, size, Mix(Mix(walk->layout.seed, shape), size < whole_size ? address : 0));
  const __u32 slot = (head->key >> 32) % kSentSlots;
  __u64* sent_key = bpf_map_lookup_elem(&sent, &slot);
  if (!sent_key || *sent_key == head->key) return head->key;

  const bool has_more = !is_string && size < whole_size;
  if (has_more) size = whole_size;
  barrier_var(size);
  if (size > kMostLineBytes) size = kMostLineBytes;
  head->cut = size < whole_size;
  if (!MaySend(walk, size, is_string)) return head->key;
  if ((has_more && !FETCH(walk, text.words, size, address)) || HasMoved()) return 0;
  walk->budget -= size;
  if (bpf_ringbuf_output(&python_ring, &walk->text, sizeof *head + size, BPF_RB_NO_WAKEUP) == 0) {
    *sent_key = head->key;
  }
  return head->key;
}

__noinline __u64 SendObject(struct Walk* walk, __u64 address, bool is_string) {
  enum { kCompact = 1 << 5, kAscii = 1 << 6 };
  if (!walk) return 0;
  if (!FETCH(walk, object, is_string ? kStringState + 4 : kBytesText, address)) {
    walk->stack.head.absent = address;
    return 0;
  }
  const struct PythonLayout* layout = &walk->layout;
  const __u64 length = (__u32)WordIn(walk, kObjectSize);
  if (!is_string) {
    walk->text.head = (struct PythonText){kLinesRecord, layout->lines_format};
    return IsLive(walk, layout->bytes_type) ? SendText(walk, address + kBytesText, length) : 0;
  }
  const __u32 state = IntIn(walk, kStringState);
  if (!IsLive(walk, layout->string_type) || !(state & kCompact)) return 0;
  const __u8 width = state >> 2 & 7;
  walk->text.head = (struct PythonText){kStringRecord, width};
  return SendText(walk, address + (state & kAscii ? layout->ascii_text : layout->other_text),
                  length * width);
}

// Adds the frame that runs this code at this position. False if it is no code.
__noinline bool AddFrame(struct Walk* walk, __u64 code, __u64 position) {
  if (!walk || !FETCH(walk, object, kCodeBytes, code)) return false;
  const struct PythonLayout* layout = &walk->layout;
  if (!IsLive(walk, layout->code_type)) return false;
  const __u64 count = walk->count;
  if (count >= kMostPythonFrames) return false;
  struct PythonFrame* frame = &walk->stack.frames[count];
  frame->position = (__s32)position * (layout->lines_format == kLines310 ? 2 : 1);
  if (layout->code_instructions != 0) {
    const __u64 offset = position - code - layout->code_instructions;
    if (offset + 2 > 2 * WordIn(walk, kObjectSize) + 2) return false;
    frame->position = (__s32)offset;
  }
  const __u64 name = WordIn(walk, layout->code_name);
  const __u64 file = WordIn(walk, layout->code_file);
  const __u64 lines = WordIn(walk, layout->code_lines);
  // From 3.13 on, a stand-in for no real code lies under some calls of __init__.
  if (name == file && layout->entries == kEntryHasShim) return true;
  frame->first_line = IntIn(walk, layout->code_first_line);
  frame->anchor = 0;
  frame->name = SendObject(walk, name, true);
  if (file != walk->file) walk->file_key = SendObject(walk, file, true);
  walk->file = file;
  frame->file = walk->file_key;
  frame->lines = SendObject(walk, lines, false);
  walk->count = count + 1;
  return true;
}

static __always_inline void AnchorLatest(struct Walk* walk, __u64 anchor) {
  const __u64 latest = walk->count - 1;
  if (latest < kMostPythonFrames && walk->stack.frames[latest].anchor == 0) {
    walk->stack.frames[latest].anchor = anchor;
  }
}

// Returns whether the walk may go on.
__noinline bool TakeFrame(struct Walk* walk) {
  enum { kFirstShimOwner = 3, kTagBits = 3 };
  if (!walk || walk->frame == 0) return false;
  const struct PythonLayout* layout = &walk->layout;
  if (!FETCH(walk, object, layout->frame_bytes & 0xff, walk->frame)) return false;
  const __u64 previous = WordIn(walk, layout->frame_previous);
  const __u8 flag = walk->object[layout->frame_flag & 0xff];
  if (layout->entries == kEntryHasShim && flag >= kFirstShimOwner) {
    AnchorLatest(walk, walk->frame);
  } else if (!AddFrame(walk, WordIn(walk, layout->frame_code) & ~(__u64)kTagBits,
                       WordIn(walk, layout->frame_position))) {
    return false;
  } else if (layout->entries == kEveryFrameEnters || (layout->entries == kEntryIsFlagged && flag)) {
    AnchorLatest(walk, walk->cframe);
    if (walk->cframe != 0) walk->cframe = WordAt(walk->cframe + layout->cframe_previous);
  }
  walk->frame = previous;
  return true;
}

static __always_inline void BeginWalk(struct Walk* walk, const struct PythonLayout* layout,
                                      struct task_struct* task, __u64 time) {
  walk->layout = *layout;
  walk->thread_pointer = ThreadPointerOf(task);
  walk->stack.head = (struct PythonStack){
      .entries = layout->entries, .tid = BPF_CORE_READ(task, pid), .time = time};
}

__noinline int SendFrames(struct Walk* walk) {
  const __u64 state = FindState(walk);
  if (!walk || state == 0) return 0;
  walk->cframe = CframeOf(&walk->layout, state);
  walk->frame = TopFrameOf(&walk->layout, state);
  walk->file = walk->file_key = walk->count = 0;
  walk->budget = kTextBudget;
  for (int i = 0; i < 2 * kMostPythonFrames && TakeFrame(walk); ++i) {
  }
  walk->stack.head.whole = walk->frame == 0;
  const __u64 count = walk->count;
  if (count > kMostPythonFrames || HasMoved()) return 0;
  bpf_ringbuf_output(&python_ring, &walk->stack,
                     sizeof walk->stack.head + count * sizeof(struct PythonFrame),
                     BPF_RB_NO_WAKEUP);
  return 0;
}
