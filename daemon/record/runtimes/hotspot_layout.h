// Where a running HotSpot keeps what leads from a frame to its method.
#pragma once

#include <vector>

#include "daemon/record/runtimes/process_memory.h"
#include "daemon/record/runtimes/protocol.h"
#include "lib/base/result.h"

namespace profd {

// All of it comes from the process. Numbers are offsets in the structure that each part is named
// after, unless they say otherwise.
struct HotSpotLayout {
  struct Heap {
    uint64_t start = 0;
    uint64_t end = 0;
    uint64_t segment_map = 0;
    uint32_t segment_shift = 0;
  };

  int version = 0;

  // Addresses.
  std::vector<Heap> heaps;
  uint64_t interpreter = 0;
  uint64_t interpreter_size = 0;  // Of an int, which shrinks as the JVM starts.
  uint64_t call_stub_return = 0;
  uint64_t unloads = 0;  // Of an int that changes whenever classes are unloaded.

  struct {
    uint32_t bytes, used;
  } block{};
  struct {
    uint32_t size, header_size, frame_size, frame_complete, code;
  } blob{};
  struct {
    uint32_t bytes, method, id, level, entry, deopt, deopt_handle, original_pc;
    uint32_t pcs, pcs_end, scopes, metadata;
    uint32_t immutable_data, mutable_data;  // From 25 on, most of the above count from these.
  } nmethod{};
  struct {
    uint32_t constant_part;
  } method{};
  struct {
    uint32_t bytes, pool, words, flags, code_size, name;
  } const_method{};
  struct {
    uint32_t bytes, tags, holder, length;
    uint32_t source_file;  // In the class, before 17.
  } pool{};
  struct {
    uint32_t name, pool;
  } klass{};
  struct {
    uint32_t length, references, text;
  } symbol{};
  struct {
    uint32_t anchor, sp, pc, fp;
  } call_wrapper{};
  struct {
    uint32_t os_thread, pthread;
  } thread{};
  MonitorLayout monitors{};  // Without the thread's type and slot.
};

// The arguments are the addresses of gHotSpotVMStructs and gHotSpotVMTypes. kUnavailable while the
// JVM starts; any other error says why it cannot be read.
Result<HotSpotLayout> ReadHotSpotLayout(Memory& memory, uint64_t structs, uint64_t types);

}  // namespace profd
