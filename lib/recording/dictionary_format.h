// What the dictionary's writer and reader agree on. docs/formats.md describes it.
#pragma once

#include <cstdint>

namespace profd::dictionary_format {

enum Column : uint8_t {
  kEntries,      // Records, each led by an Entry.
  kStackParent,  // For each new stack: the node that it grows from...
  kStackLength,  // ...and how many nodes it adds.
  kCallee,       // For each new node: a Callee.
  kKnownFrame,
  kFrameModule,
  kFrameOffset,
  kColumns,
};

enum Entry : uint8_t {
  kBinary,
  kModule,
  kProcess,
  kPlacement,
  kProcessEnd,
  kCgroup,
  kThread,
  kProcessDetails,
  kContainerNames
};

// Added to an Entry whose fields come as a string, as all do since version 2. A reader skips the
// kinds, and the fields at the end, that it does not know.
inline constexpr uint8_t kSized = 0x40;

enum ThreadFlag : uint8_t { kOnlyParent = 1, kWaiting = 2 };

// A call site leads to few places, so a node's frame is mostly one that has followed its parent's
// frame before, and its rank among those is a much smaller number than its index.
enum Callee : uint8_t { kNewFrame, kFrameSeenElsewhere, kFirstRank };

}  // namespace profd::dictionary_format
