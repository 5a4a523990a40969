// Finds a thread's PyThreadState, by going through the lists of all interpreters.
#pragma once

#include "python_walk.h"

// In every version.
enum { kStatePrevious = 0, kStateNext = 8, kStateInterpreter = 16 };

// A hint, which is checked at each use.
struct KnownState {
  __u64 state;
  __u64 none_until;  // The thread had none, so only the newest are worth a look until then.
  __u32 tid;
} known_states[2048];

static __always_inline __u64 CframeOf(const struct PythonLayout* layout, __u64 state) {
  return layout->thread_cframe != 0 ? WordAt(state + layout->thread_cframe) : 0;
}

static __always_inline __u64 TopFrameOf(const struct PythonLayout* layout, __u64 state) {
  if (layout->thread_frame != 0) return WordAt(state + layout->thread_frame);
  return WordAt(CframeOf(layout, state) + layout->cframe_frame);
}

// A state without frames may be one that the thread has made for a new thread.
__noinline bool IsOwnState(struct Walk* walk, __u64 state) {
  if (!walk || !IsSameThread(walk->thread_pointer, WordAt(state + walk->layout.thread_id))) {
    return false;
  }
  walk->found = true;
  return TopFrameOf(&walk->layout, state) != 0;
}

// Moves on by a few. Returns whether the search is over, with `state` the thread's or 0.
__noinline bool SearchStates(struct Walk* walk) {
  if (!walk) return true;
  for (int i = 0; i < 16; ++i) {
    if (walk->state != 0) {
      if (IsOwnState(walk, walk->state)) return true;
      walk->state = WordAt(walk->state + kStateNext);
    } else if (walk->interpreter != 0) {
      walk->state = WordAt(walk->interpreter + walk->layout.interpreter_threads);
      walk->interpreter = WordAt(walk->interpreter + walk->layout.interpreter_next);
    } else {
      return true;
    }
  }
  return false;
}

// A state that has been freed is in no list.
static __always_inline bool IsListed(const struct PythonLayout* layout, __u64 state) {
  const __u64 previous = WordAt(state + kStatePrevious);
  if (previous != 0) return WordAt(previous + kStateNext) == state;
  return WordAt(WordAt(state + kStateInterpreter) + layout->interpreter_threads) == state;
}

// 0 if the thread has no Python frames.
__noinline __u64 FindState(struct Walk* walk) {
  enum { kMostRounds = 256, kSecond = 1000000000 };
  if (!walk) return 0;
  const __u32 tid = walk->stack.head.tid;
  struct KnownState* known = &known_states[tid % 2048];
  const __u64 hint = known->tid == tid ? known->state : 0;
  if (hint != 0 && IsOwnState(walk, hint) && IsListed(&walk->layout, hint)) return hint;

  const bool briefly = known->tid == tid && walk->stack.head.time < known->none_until;
  walk->interpreter = WordAt(walk->layout.interpreters);
  walk->state = walk->found = 0;
  bool over = SearchStates(walk);
  for (int round = 1; round < kMostRounds && !over && !briefly; ++round) over = SearchStates(walk);
  const __u64 state = over ? walk->state : 0;
  if (briefly && !walk->found) return 0;
  *known = (struct KnownState){state, walk->found ? 0 : walk->stack.head.time + kSecond, tid};
  return state;
}
