#include "daemon/keep/captures/capture_filler.h"

#include <fmt/core.h>

#include <algorithm>

#include "daemon/keep/captures/capture_symbolizer.h"
#include "daemon/keep/symbols/symbol_store.h"
#include "lib/explain/explain.h"
#include "lib/symbols/function_filter.h"

namespace profd {
namespace {

constexpr size_t kMostHoles = 256;
constexpr Nanos kPatienceForNames = kMinute;

struct SampleCounter final : SampleVisitor {
  Status OnSegment(const SegmentHeader&, const Dictionary&) override { return {}; }
  Status OnSamples(std::span<const Sample> samples) override {
    count += samples.size();
    return {};
  }

  uint64_t count = 0;
};

Error NoRoom(const Capture& capture, uint64_t room) {
  return {
      Code::kResourceExhausted,
      fmt::format("the capture needs more than the {} of captures.disk that it can have; {}",
                  FormatSize(room),
                  capture.manual() ? "keep a shorter window, or raise captures.disk"
                                   : "remove some that people asked for, or raise captures.disk")};
}

// An empty segment at the window's end makes readers declare what precedes it as dropped.
void CutShort(CaptureRecord& record, const Error& error) {
  const KeptSegment last = record.segments.back();
  const Nanos end = record.capture.end;
  if (last.end < end)
    record.segments.push_back({end, end, end, last.wall_offset, last.run_started});
  record.capture.error = "cut short: " + error.message;
}

struct KeptNames {
  bool all_read = true;
  uint64_t lacking = 0;  // Binaries.
};

// A table that exists and cannot be opened is an error, since its names would be lost for good.
Result<KeptNames> CopySymbols(const CaptureOptions& options, const Window& window,
                              const Capture& capture, const std::string& directory) {
  if (options.symbols == nullptr || window.segments.empty()) return KeptNames();
  const auto lost = options.symbols->CopyForWindow(window, capture.details.filter, directory);
  if (lost.ok()) return KeptNames{true, *lost};
  if (lost.error().code == Code::kUnavailable && lost.error().system_errno == 0) {
    return KeptNames{false, 1};
  }
  return lost.error().Within("cannot keep the function names");
}

// Reading symbols is slow on just the hosts that fire triggers.
bool MayWaitForNames(const Capture& capture, const std::string& boot_id) {
  return capture.boot_id == boot_id &&
         MonotonicNow() - std::max(capture.created.monotonic, capture.end) < kPatienceForNames;
}

// Reads the copy rather than the original, which also proves that it can be read.
Status Complete(const Window& kept, const KeptNames& names, Symbolizer& symbolizer,
                Capture& capture) {
  PROFD_ASSIGN(WindowFacts facts, ReadFacts(kept, capture.details.filter));
  if (capture.details.filter.inlined) PROFD_TRY(symbolizer.LoadLines(kept, capture.details.filter));
  SampleCounter counter;
  FunctionFilter filtered(capture.details.filter, symbolizer, counter);
  PROFD_TRY(ReadSamples(kept, capture.details.filter, filtered));
  facts = WithLostNames(std::move(facts), names.lacking);
  if (facts.holes.size() > kMostHoles) {
    std::ranges::stable_sort(facts.holes, {}, [](const Hole& h) { return h.begin - h.end; });
    facts.holes.resize(kMostHoles);
    std::ranges::stable_sort(facts.holes, {}, &Hole::begin);
  }
  capture.state = CaptureState::kComplete;
  capture.hostname = facts.host.hostname;
  capture.held_begin = facts.held_begin;
  capture.held_end = facts.held_end;
  capture.holes = std::move(facts.holes);
  capture.samples = counter.count;
  if (capture.manual()) return {};
  // The evidence matters more than what is made of it.
  if (const auto findings = FindingsOf(kept, capture.details.filter, symbolizer); findings.ok()) {
    capture.finding =
        findings->empty() ? "No change within the capture." : FirstSentence(findings->front());
  }
  return {};
}

}  // namespace

bool IsTransient(const Error& error) {
  return error.system_errno != 0 || error.code == Code::kUnavailable ||
         error.code == Code::kDeadlineExceeded || error.code == Code::kCancelled;
}

Status FillCapture(const CaptureOptions& options, CaptureStore& store, CaptureRecord& draft,
                   bool promised, const std::function<bool()>& cancelled) {
  Capture& capture = draft.capture;
  capture.error.clear();
  const Nanos now = MonotonicNow();
  const bool this_boot = capture.boot_id == options.timeline->boot_id();
  bool over = !this_boot || now >= capture.end;
  bool cut_short = false;
  if (this_boot) PROFD_TRY(options.flush(std::min(now, capture.end)));

  CaptureFiles files = store.FilesOf(capture.id);
  PROFD_TRY(options.disk->MakeDirectory(files.directory()));
  uint64_t room = store.RoomFor(capture);
  std::vector<SegmentRef> fresh;
  auto live = options.timeline->Open(capture.boot_id, capture.begin, capture.end);
  if (live.ok()) {
    auto copied = files.CopySegments(*live, draft, [&](uint64_t bytes) -> Status {
      if (cancelled && cancelled()) return Error{Code::kCancelled, "cancelled"};
      return bytes > room ? NoRoom(capture, room) : Status();
    });
    if (copied.ok()) {
      fresh = *std::move(copied);
    } else if (promised && !IsTransient(copied.error()) && !draft.segments.empty()) {
      CutShort(draft, copied.error());
      over = cut_short = true;
    } else {
      return copied.error();
    }
  }
  if (draft.segments.empty()) return over ? live.error() : Status();

  capture.wall_offset = draft.segments.back().wall_offset;
  Window kept = files.WindowOf(draft);
  kept.cancelled = cancelled;
  // The last pass goes over all of it, for tables that were not ready at first.
  if (!over) kept.segments = std::move(fresh);
  PROFD_ASSIGN(const KeptNames names,
               CopySymbols(options, kept, capture, files.symbols_directory()));
  const bool named = names.all_read;
  bool finish =
      over && (named || cut_short || !MayWaitForNames(capture, options.timeline->boot_id()));
  if (finish && !named && !cut_short) capture.error = "some function names were not read in time";

  if (finish && !cut_short && options.symbols != nullptr) {
    PROFD_TRY(options.symbols->CopyLines(kept, capture.details.filter, files.symbols_directory()));
  }
  // Only now are the sizes of the symbols and the record known.
  while (true) {
    if (finish) {
      const auto symbolizer =
          CaptureSymbolizer(options.symbols, capture, files.symbols_directory());
      PROFD_TRY(Complete(kept, names, *symbolizer, capture));
    }
    PROFD_TRY(files.Measure(draft));
    room = store.RoomFor(capture);
    if (capture.bytes <= room) return {};
    if (!promised) return NoRoom(capture, room);
    PROFD_TRY(files.Shrink(draft, capture.bytes - room));
    if (draft.segments.empty()) {
      PROFD_TRY(files.Measure(draft));
      return NoRoom(capture, room);
    }
    CutShort(draft, NoRoom(capture, room));
    kept.segments = files.WindowOf(draft).segments;
    finish = true;
  }
}

}  // namespace profd
