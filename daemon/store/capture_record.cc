#include "store/capture_record.h"

#include <type_traits>

#include "base/bytes.h"
#include "buffer/stored_time.h"

namespace profd {
namespace {

template <typename T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

// The format: each type's fields, in order, for both directions.
void Fields(auto& io, Filter& filter) {
  io(filter.pids, filter.comms, filter.cgroups, filter.units, filter.containers, filter.cpus,
     filter.events, filter.command);
}
void Fields(auto& io, Hole& hole) { io(hole.cause, hole.begin, hole.end, hole.cpu, hole.count); }
void Fields(auto& io, KeptSegment& kept) {
  io(kept.begin, kept.end, kept.readable_end, kept.wall_offset, kept.run_started, kept.bytes);
}
void Fields(auto& io, CaptureDetails& details) {
  io(details.filter, details.labels, details.note, details.cause, details.trigger, details.reason,
     details.creator, details.idempotency_key);
}
void Fields(auto& io, CaptureRecord& record) {
  Capture& capture = record.capture;
  io(capture.id, capture.details, capture.state, capture.error);
  io(capture.created_boot_id, capture.created.monotonic, capture.created.wall);
  io(capture.boot_id, capture.begin, capture.end, capture.wall_offset);
  io(capture.hostname, capture.held_begin, capture.held_end, capture.holes, capture.samples);
  io(capture.bytes, capture.command.state, capture.command.attempts, capture.command.message);
  io(record.segments);
}

struct Encoder {
  std::string out;

  void operator()(auto&... values) { (Put(values), ...); }

  void Put(std::string& text) { PutString(out, text); }
  void Put(Labels& labels) {
    PutVarint(out, labels.size());
    for (const auto& [name, value] : labels) {
      PutString(out, name);
      PutString(out, value);
    }
  }
  template <typename T>
  void Put(std::vector<T>& items) {
    PutVarint(out, items.size());
    for (T& item : items) Put(item);
  }
  template <typename T>
  void Put(T& value) {
    if constexpr (Number<T>) {
      PutSigned(out, static_cast<int64_t>(value));
    } else {
      Fields(*this, value);
    }
  }
};

struct Decoder {
  ByteReader in;

  void operator()(auto&... values) { (Take(values), ...); }

  void Take(std::string& text) { text = in.String(); }
  void Take(Labels& labels) {
    for (size_t left = in.Count(); left > 0; --left) {
      const std::string name(in.String());
      labels[name] = in.String();
    }
  }
  template <typename T>
  void Take(std::vector<T>& items) {
    items.resize(in.Count());
    for (T& item : items) Take(item);
  }
  template <typename T>
  void Take(T& value) {
    if constexpr (Number<T>) {
      value = static_cast<T>(in.Signed());
    } else {
      Fields(*this, value);
    }
  }
};

bool EnumsInRange(const Capture& capture) {
  for (const Hole& hole : capture.holes) {
    if (static_cast<size_t>(hole.cause) >= kHoleCauses) return false;
  }
  return capture.details.cause <= CaptureCause::kAlert && capture.state <= CaptureState::kFailed &&
         capture.command.state <= CommandState::kFailed;
}

bool TimesInRange(const CaptureRecord& record) {
  const Capture& capture = record.capture;
  for (const Hole& hole : capture.holes) {
    if (!AreStorableTimes({hole.begin, hole.end})) return false;
  }
  for (const KeptSegment& kept : record.segments) {
    if (!AreStorableTimes(
            {kept.begin, kept.end, kept.readable_end, kept.wall_offset, kept.run_started}))
      return false;
  }
  return AreStorableTimes({capture.created.monotonic, capture.created.wall, capture.begin,
                           capture.end, capture.wall_offset, capture.held_begin, capture.held_end});
}

}  // namespace

std::string EncodeCapture(const CaptureRecord& record) {
  CaptureRecord fields = record;
  Encoder encoder;
  encoder(fields);
  std::string out = Preamble(kCaptureFormat);
  PutFrame(out, encoder.out);
  return out;
}

Result<CaptureRecord> DecodeCapture(std::string_view bytes) {
  PROFD_TRY(TakePreamble(bytes, kCaptureFormat));
  Decoder decoder{ByteReader(TakeFrame(bytes).value_or(""))};
  CaptureRecord record;
  decoder(record);
  if (!decoder.in.ok() || !decoder.in.empty() || !EnumsInRange(record.capture) ||
      !TimesInRange(record)) {
    return Error{Code::kDataLoss, "it is damaged"};
  }
  return record;
}

}  // namespace profd
