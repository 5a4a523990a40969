// Decodes the records of events that were opened with the sample types below.
#pragma once

#include <linux/perf_event.h>

#include <optional>

#include "daemon/record/rings/record.h"
#include "lib/base/bytes.h"

namespace profd {

inline constexpr uint64_t kTrackingSampleType = PERF_SAMPLE_TIME;

// What a sampling event's records hold beyond the fields that all have.
struct SampleLayout {
  uint64_t user_registers = 0;  // A mask. With registers comes the user stack.
  bool cgroup = false;

  uint64_t sample_type() const {
    return PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
           PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN |
           (user_registers != 0 ? PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER : 0) |
           (cgroup ? PERF_SAMPLE_CGROUP : 0);
  }
};

// Each takes a whole record, from its header on.
inline perf_event_header HeaderOf(std::string_view record) {
  return ByteReader(record).Raw<perf_event_header>();
}

// The time of any record from a sampling event; 0 if it is too short.
inline Nanos TimeOfSampling(std::string_view record) {
  constexpr size_t kWord = sizeof(uint64_t);
  // A sample begins with identifier, ip, pid and time; other records end with time and identifier.
  const size_t offset =
      HeaderOf(record).type == PERF_RECORD_SAMPLE ? 4 * kWord : record.size() - 2 * kWord;
  return offset < record.size() ? ByteReader(record.substr(offset)).Raw<Nanos>() : 0;
}

// Fills in all but the CPU and the event, and gives the event's ID. False if it is malformed.
bool ParseSample(std::string_view record, const SampleLayout& layout, RawSample& sample,
                 uint64_t& event_id);

// Empty for a malformed record, or one of another type.
std::optional<TrackingRecord> ParseTracking(std::string_view record);

// The process that ran when a sampling event wrote a record that is not a sample.
int32_t PidInTrailer(std::string_view record);

// The event that a THROTTLE record is about.
uint64_t ThrottledIdOf(std::string_view record);

// Of a PERF_RECORD_LOST.
uint64_t LostCountOf(std::string_view record);

}  // namespace profd
