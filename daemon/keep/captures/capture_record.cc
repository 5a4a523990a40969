#include "daemon/keep/captures/capture_record.h"

#include <map>
#include <type_traits>

#include "lib/base/bytes.h"
#include "lib/recording/stored_time.h"

namespace profd {
namespace {

template <typename T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

// Version 1 has the fields below this tag, in order and without tags. New fields start here.
constexpr uint64_t kFirstNewTag = 32;

// The format, for both directions: `io(TAG, a, b, ...)` gives its fields the tags from TAG up.
void Fields(auto& io, Filter& filter) {
  io(1, filter.pids, filter.comms, filter.cgroups, filter.units, filter.containers);
  io(6, filter.cpus, filter.events, filter.command);
  io(kFirstNewTag, filter.tids, filter.users, filter.functions, filter.no_kernel, filter.reasons,
     filter.inlined, filter.pods);
}
void Fields(auto& io, Hole& hole) { io(1, hole.cause, hole.begin, hole.end, hole.cpu, hole.count); }
void Fields(auto& io, KeptSegment& kept) {
  io(1, kept.begin, kept.end, kept.readable_end, kept.wall_offset, kept.run_started, kept.bytes);
}
void Fields(auto& io, CaptureDetails& details) {
  io(1, details.filter, details.labels, details.note, details.cause, details.trigger);
  io(6, details.reason, details.creator, details.idempotency_key);
}
void Fields(auto& io, CaptureRecord& record) {
  Capture& capture = record.capture;
  io(1, capture.id, capture.details, capture.state, capture.error);
  io(5, capture.created_boot_id, capture.created.monotonic, capture.created.wall);
  io(8, capture.boot_id, capture.begin, capture.end, capture.wall_offset);
  io(12, capture.hostname, capture.held_begin, capture.held_end, capture.holes, capture.samples);
  io(17, capture.bytes, capture.command.state, capture.command.attempts, capture.command.message);
  io(21, record.segments);
  io(kFirstNewTag, capture.finding);
}

struct Encoder {
  std::string out;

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
      const auto put = [&](uint64_t tag, auto&... fields) { (PutField(tag++, fields), ...); };
      Fields(put, value);
      PutVarint(out, 0);
    }
  }

  template <typename T>
  void PutField(uint64_t tag, T& value) {
    Encoder field;
    field.Put(value);
    PutVarint(out, tag);
    PutString(out, field.out);
  }
};

struct Decoder {
  ByteReader in;
  bool tagged;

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
      FieldsByTag found;
      while (const uint64_t tag = tagged ? in.Varint() : 0) found[tag] = in.String();
      const auto take = [&](uint64_t tag, auto&... fields) {
        (TakeField(found, tag++, fields), ...);
      };
      Fields(take, value);
    }
  }

  using FieldsByTag = std::map<uint64_t, std::string_view>;

  // A field that is not there keeps its default.
  template <typename T>
  void TakeField(const FieldsByTag& found, uint64_t tag, T& value) {
    if (!tagged && tag < kFirstNewTag) return Take(value);
    if (!found.contains(tag)) return;
    Decoder field{ByteReader(found.at(tag)), true};
    field.Take(value);
    if (!field.in.ok() || !field.in.empty()) in.Fail();
  }
};

bool EnumsInRange(const Capture& capture) {
  for (const Hole& hole : capture.holes) {
    if (static_cast<size_t>(hole.cause) >= kHoleCauses) return false;
  }
  for (const WaitReason reason : capture.details.filter.reasons) {
    if (reason > WaitReason::kOther) return false;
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
  encoder.Put(fields);
  std::string out = Preamble(kCaptureFormat);
  PutFrame(out, encoder.out);
  return out;
}

Result<CaptureRecord> DecodeCapture(std::string_view bytes) {
  const bool tagged = !TakePreamble(bytes, kFirstCaptureFormat).ok();
  if (tagged) PROFD_TRY(TakePreamble(bytes, kCaptureFormat));
  Decoder decoder{ByteReader(TakeFrame(bytes).value_or("")), tagged};
  CaptureRecord record;
  decoder.Take(record);
  Filter& filter = record.capture.details.filter;
  filter.measure = filter.DefaultMeasure();
  if (!decoder.in.ok() || !decoder.in.empty() || !EnumsInRange(record.capture) ||
      !TimesInRange(record)) {
    return Error{Code::kDataLoss, "it is damaged"};
  }
  return record;
}

}  // namespace profd
