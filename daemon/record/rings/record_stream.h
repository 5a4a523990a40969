#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "daemon/record/rings/parser.h"
#include "daemon/record/rings/ring.h"

namespace profd {

enum class StreamRole : uint8_t { kTracking, kTextPokes, kSamples };

// The records of one ring, and its losses.
class RecordStream {
 public:
  struct EventId {
    uint64_t id = 0;
    uint16_t event = 0;
    bool clock = false;
    Nanos last_throttled = 0;
  };
  struct Options {
    StreamRole role = StreamRole::kTracking;
    int cpu = 0;
    size_t largest_record = 0;
    SampleLayout layout;
    std::vector<EventId> events;
    // The kernel's count of all records lost so far. Empty before Linux 6.0.
    std::function<uint64_t()> count_lost;
    std::function<Nanos()> clock = MonotonicNow;
    std::function<void()> restart_events;
    // How long in all the events have waited for a hardware counter. Empty if they need none.
    std::function<uint64_t()> time_without_counter;
    Nanos tick = 10 * kMillisecond;  // The kernel's.
  };

  RecordStream(Ring ring, Options options);

  Nanos next_time() const { return next_time_; }  // kNever if there is no record.
  StreamRole role() const { return options_.role; }
  Nanos last_time() const { return last_time_; }  // Of a record, or else of its creation.

 private:
  friend void DrainInOrder(const std::vector<RecordStream*>& streams, Nanos until,
                           RecordSink& sink);

  // A round: Begin, then Deliver while next_time() is early enough, then End.
  void FetchAhead() const { ring_.FetchNext(); }
  void Begin(RecordSink& sink);
  void Deliver(RecordSink& sink);
  void End(Nanos until, RecordSink& sink);

  void Load(RecordSink& sink);
  void TakeLostRecord(RecordSink& sink);
  bool LoadTracking();
  void DeliverSample(RecordSink& sink);
  void DeliverTracking(RecordSink& sink);
  void DeliverThrottling(RecordSink& sink);
  bool NoteThrottle();
  void EndThrottling(Nanos time, RecordSink& sink);
  void ReportSharedCounters(Nanos until, RecordSink& sink);
  bool IsFull(uint64_t tail) const;
  void ReportLoss(bool full, RecordSink& sink);

  Ring ring_;
  Options options_;
  std::string_view record_;
  std::optional<TrackingRecord> tracking_;
  RawSample sample_;  // Reused, since clearing a new one takes as long as filling it.
  Nanos next_time_ = kNever;
  Nanos last_time_ = 0;
  Nanos throttled_since_ = kNever;
  bool awaits_tick_ = false;  // It is throttled, and that is no hole.
  Nanos counters_checked_;
  uint64_t time_without_counter_ = 0;
  uint64_t lost_in_records_ = 0;
  uint64_t lost_reported_ = 0;
  std::optional<Hole> uncounted_loss_;
};

// Gives the sink every record up to `until`, in time order, and leaves later ones in their rings.
//
// `until` must have been read from the clock before this call. Whatever caused a record at or
// before that time was written by then, on whichever CPU, so causes always come before effects.
void DrainInOrder(const std::vector<RecordStream*>& streams, Nanos until, RecordSink& sink);

}  // namespace profd
