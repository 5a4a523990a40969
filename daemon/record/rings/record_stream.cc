#include "daemon/record/rings/record_stream.h"

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <utility>

#include "lib/base/prefetch.h"

namespace profd {
namespace {

// A pause lasts until the next tick, so one after this many costs at most 2% of the time.
constexpr int kCalmTicks = 50;

}  // namespace

RecordStream::RecordStream(Ring ring, Options options)
    : ring_(std::move(ring)),
      options_(std::move(options)),
      last_time_(options_.clock()),
      counters_checked_(last_time_) {}

[[gnu::always_inline]] inline void RecordStream::Load(RecordSink& sink) {
  for (; !(record_ = ring_.Peek()).empty(); ring_.Skip(record_.size())) {
    if (HeaderOf(record_).type == PERF_RECORD_LOST) {
      TakeLostRecord(sink);
    } else if (options_.role == StreamRole::kSamples) {
      next_time_ = TimeOfSampling(record_);
      return;
    } else if (LoadTracking()) {
      return;
    }
  }
  next_time_ = kNever;
  // The kernel reports a loss only with the next record that fits, which may be hours away. The
  // sink must hear of it now, before other rings' later samples.
  if (IsFull(ring_.released())) ReportLoss(true, sink);
}

void RecordStream::Begin(RecordSink& sink) {
  ring_.Refresh();
  Load(sink);
  ring_.FetchPages(record_.size());
}

void RecordStream::TakeLostRecord(RecordSink& sink) {
  lost_in_records_ += LostCountOf(record_);
  EndThrottling(last_time_, sink);  // The record that says so may be among the lost.
  ReportLoss(false, sink);
}

[[gnu::noinline]] bool RecordStream::LoadTracking() {
  tracking_ = ParseTracking(record_);
  if (tracking_) next_time_ = tracking_->time;
  return tracking_.has_value();
}

[[gnu::always_inline]] inline void RecordStream::Deliver(RecordSink& sink) {
  last_time_ = std::max(last_time_, next_time_);
  if (options_.role != StreamRole::kSamples) {
    DeliverTracking(sink);
  } else if (HeaderOf(record_).type == PERF_RECORD_SAMPLE) {
    DeliverSample(sink);
  } else {
    DeliverThrottling(sink);
  }
  ring_.Skip(record_.size());
  Load(sink);
}

[[gnu::always_inline]] inline void RecordStream::DeliverSample(RecordSink& sink) {
  uint64_t id = 0;
  if (!ParseSample(record_, options_.layout, sample_, id)) return;
  const auto event = std::ranges::find(options_.events, id, &EventId::id);
  if (event == options_.events.end()) return;
  sample_.cpu = options_.cpu;
  sample_.event = event->event;
  sink.OnSample(sample_);
}

void RecordStream::DeliverTracking(RecordSink& sink) {
  if (auto* poke = std::get_if<TextPoke>(&tracking_->body)) {
    poke->time = tracking_->time;
    poke->cpu = options_.cpu;
  }
  sink.OnTracking(*tracking_);
}

void RecordStream::DeliverThrottling(RecordSink& sink) {
  const uint32_t type = HeaderOf(record_).type;
  if (type == PERF_RECORD_THROTTLE && NoteThrottle()) {
    awaits_tick_ = true;
  } else if (type == PERF_RECORD_THROTTLE) {
    sink.OnHole({HoleCause::kThrottled, next_time_, next_time_, options_.cpu, 1});
    throttled_since_ = std::min(throttled_since_, next_time_);
  } else if (type == PERF_RECORD_UNTHROTTLE) {
    awaits_tick_ = false;
    EndThrottling(next_time_, sink);
  }
}

// Returns whether the throttle is only for want of a tick. The kernel counts samples between
// ticks, so it throttles an idle or nohz_full CPU every few seconds, however low the rate.
bool RecordStream::NoteThrottle() {
  const auto event = std::ranges::find(options_.events, ThrottledIdOf(record_), &EventId::id);
  if (event == options_.events.end() || !options_.restart_events) return false;
  const Nanos calm = next_time_ - std::exchange(event->last_throttled, next_time_);
  // Other events come in bursts, of which even a short pause can miss much.
  return PidInTrailer(record_) == 0 || (event->clock && calm >= kCalmTicks * options_.tick);
}

void RecordStream::EndThrottling(Nanos time, RecordSink& sink) {
  const Nanos since = std::exchange(throttled_since_, kNever);
  if (since < time) sink.OnHole({HoleCause::kThrottled, since, time, options_.cpu});
}

// With more events than counters the kernel has them take turns, and writes no record of it.
void RecordStream::ReportSharedCounters(Nanos until, RecordSink& sink) {
  if (until - counters_checked_ < kSecond) return;  // Asking interrupts the CPU.
  const Nanos since = std::exchange(counters_checked_, until);
  const uint64_t before = std::exchange(time_without_counter_, options_.time_without_counter());
  if (time_without_counter_ > before + kMillisecond) {
    sink.OnHole({HoleCause::kThrottled, since, until, options_.cpu, 1});
  }
}

void RecordStream::End(Nanos until, RecordSink& sink) {
  const uint64_t tail = ring_.released();
  if (ring_.position() != tail) {
    ring_.Release();
    // The ring may have filled, or gone on overflowing, while it was being read.
    ring_.Refresh();
    if (IsFull(tail)) ReportLoss(true, sink);
  }
  if (throttled_since_ < until) {
    EndThrottling(until, sink);
    throttled_since_ = until;  // It goes on.
  }
  // An idle CPU gets no tick until it next runs a task, which would hide its interrupts.
  if (std::exchange(awaits_tick_, false)) options_.restart_events();
  if (options_.time_without_counter) ReportSharedCounters(until, sink);
}

bool RecordStream::IsFull(uint64_t tail) const {
  return ring_.head() - tail + options_.largest_record >= ring_.size();
}

void RecordStream::ReportLoss(bool full, RecordSink& sink) {
  const bool counted = static_cast<bool>(options_.count_lost);
  const uint64_t total =
      std::max({lost_reported_, lost_in_records_, counted ? options_.count_lost() : 0});
  const auto count = static_cast<int64_t>(total - std::exchange(lost_reported_, total));
  if (count == 0 && (counted || !full)) return;
  if (uncounted_loss_ && !full) {
    uncounted_loss_->count = count;
    sink.OnHole(*std::exchange(uncounted_loss_, std::nullopt));
    return;
  }

  const bool samples = options_.role == StreamRole::kSamples;
  const Hole hole{samples ? HoleCause::kLostSamples : HoleCause::kLostTracking, last_time_,
                  std::max(last_time_, options_.clock()), options_.cpu, count};
  if (!counted && full) uncounted_loss_ = hole;
  sink.OnHole(hole);
  if (options_.role == StreamRole::kTracking) sink.OnBlind(hole.end);
}

void DrainInOrder(const std::vector<RecordStream*>& streams, Nanos until, RecordSink& sink) {
  struct Head {
    uint64_t order;  // By time; on a tie, tracking comes first.
    RecordStream* stream;
  };
  const auto head_of = [](RecordStream* stream) {
    return Head{
        static_cast<uint64_t>(stream->next_time()) << 1 | (stream->role() == StreamRole::kSamples),
        stream};
  };
  // Each of these steps misses the caches, and needs the one before.
  for (const RecordStream* stream : streams) PrefetchWhole(*stream);
  for (const RecordStream* stream : streams) stream->FetchAhead();
  boost::container::small_vector<Head, 32> heap;
  for (RecordStream* stream : streams) {
    stream->Begin(sink);
    if (stream->next_time() <= until) heap.push_back(head_of(stream));
  }
  std::ranges::make_heap(heap, std::greater(), &Head::order);

  while (!heap.empty()) {
    RecordStream* stream = heap.front().stream;
    stream->Deliver(sink);
    Head next = head_of(stream);
    if (stream->next_time() > until) {
      next = heap.back();
      heap.pop_back();
      if (heap.empty()) break;
    }
    // Replaces the top in one pass, where a pop and a push would take two.
    size_t hole = 0;
    for (size_t child = 1; child < heap.size(); child = 2 * hole + 1) {
      child += child + 1 < heap.size() && heap[child + 1].order < heap[child].order;
      if (heap[child].order >= next.order) break;
      heap[hole] = heap[child];
      hole = child;
    }
    heap[hole] = next;
  }
  for (RecordStream* stream : streams) stream->End(until, sink);
}

}  // namespace profd
