// The kernel's records, decoded. Views point into a ring and last until the next record.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>
#include <variant>

#include "lib/base/clock.h"
#include "lib/recording/hole.h"
#include "lib/recording/text_poke.h"

namespace profd {

struct RawSample {
  Nanos time = 0;
  uint64_t ip = 0;
  uint64_t period = 0;
  uint64_t cgroup_id = 0;  // 0 if the kernel does not say.
  int32_t pid = 0;
  int32_t tid = 0;
  uint16_t cpu = 0;
  uint16_t event = 0;
  bool in_user = false;
  std::string_view kernel_chain;  // Addresses, leaf first. Empty in user mode and in a guest.
  std::string_view user_chain;    // By frame pointer.
  std::string_view registers;     // Empty unless they were asked for and are 64-bit.
  std::string_view stack;
};

inline size_t ChainLength(std::string_view chain) { return chain.size() / sizeof(uint64_t); }

inline uint64_t ChainAt(std::string_view chain, size_t index) {
  uint64_t address = 0;
  std::memcpy(&address, chain.data() + index * sizeof address, sizeof address);
  return address;
}

struct MmapRecord {
  int32_t pid = 0;
  int32_t tid = 0;
  uint64_t start = 0;
  uint64_t length = 0;
  uint64_t file_offset = 0;
  uint32_t major = 0;
  uint32_t minor = 0;
  uint64_t inode = 0;
  uint64_t generation = 0;
  std::string_view path;
};

struct CommRecord {
  int32_t pid = 0;
  int32_t tid = 0;
  std::string_view name;
  bool exec = false;
};

struct ForkRecord {
  int32_t pid = 0;
  int32_t parent_pid = 0;
  int32_t tid = 0;
  int32_t parent_tid = 0;
};

struct ExitRecord {
  int32_t pid = 0;
  int32_t tid = 0;
};

struct CgroupRecord {
  uint64_t id = 0;
  std::string_view path;
};

struct KsymbolRecord {
  uint64_t start = 0;
  uint32_t length = 0;
  bool removed = false;
  std::string_view name;
};

struct TrackingRecord {
  Nanos time = 0;
  std::variant<MmapRecord, CommRecord, ForkRecord, ExitRecord, CgroupRecord, KsymbolRecord,
               TextPoke>
      body;
};

// Receives all CPUs' records in time order.
class RecordSink {
 public:
  virtual ~RecordSink() = default;
  virtual void OnSample(const RawSample& sample) = 0;
  virtual void OnTracking(const TrackingRecord& record) = 0;
  virtual void OnHole(const Hole& hole) = 0;
  // Tracking records between the latest record and `until` are missing.
  virtual void OnBlind(Nanos until) = 0;
};

}  // namespace profd
