// The state of one walk over a thread's Python frames.
#pragma once

#include "maps.h"

struct Walk {
  struct PythonLayout layout;
  __u64 thread_pointer;

  __u64 interpreter;
  __u64 state;  // The thread's, once it is found.
  __u64 found;  // Whether any state has been the thread's, even one without frames.

  __u64 frame;
  __u64 cframe;
  __u64 file;  // The latest, and its key.
  __u64 file_key;
  __u64 count;
  __s64 budget;  // Bytes of texts that it may still send.

  char object[256 + 8];
  struct {
    struct PythonStack head;
    struct PythonFrame frames[kMostPythonFrames];
  } stack;
  struct {
    struct PythonText head;
    __u64 words[kMostLineBytes / 8 + 1];
  } text;
};

// Whoever includes python_frames.h defines these first:
//
//   __u64 WordAt(__u64 address)                    0 if it cannot be read
//   bool FETCH(walk, field, size, address)         for a size that the field has room for
//   bool HasMoved(void)                            whether the thread has run since the walk began
