#include "daemon/record/pipeline/python_weaver.h"

#include <algorithm>

#include "lib/base/units.h"

namespace profd {
namespace {

using Frames = std::span<const PythonFrames::Frame>;

LiveFrame GilFrame() {
  static const RuntimeFunction gil =
      NewRuntimeFunction(BinaryKind::kPython, std::string(kGilFrame));
  return {gil.get(), 0};
}

// The first native frame from `from` on whose part of the stack has the address; or their number.
size_t FrameHolding(const NativeStack& native, size_t from, uint64_t anchor) {
  const std::span<const uint64_t> sp = native.stack_pointers;
  for (size_t i = from; i + 1 < sp.size(); ++i) {
    if (sp[i] != 0 && sp[i] <= anchor && anchor < sp[i + 1] && sp[i + 1] - sp[i] < kMiB) return i;
  }
  return sp.size();
}

size_t NextEvaluator(const NativeStack& native, size_t from) {
  while (from < native.frames.size() && !native.InEvaluator(from)) ++from;
  return from;
}

// CPython 3.9 keeps nothing on the C stack, so its frames are counted off. The evaluator has none
// while it enters or leaves one.
size_t FirstPlaceByCount(const NativeStack& native, const PythonFrames& python) {
  size_t evaluators = 0;
  for (size_t i = 0; i < native.frames.size(); ++i) evaluators += native.InEvaluator(i);
  const bool one_more = native.whole && python.whole && evaluators == python.frames.size() + 1;
  return one_more ? NextEvaluator(native, 0) + 1 : 0;
}

}  // namespace

bool NativeStack::InEvaluator(size_t frame) const {
  const uint64_t address = frames[frame].address - (frame > 0 ? 1 : 0);
  return std::ranges::any_of(evaluator, [&](const RuntimeExports::Range& range) {
    return range.start <= address && address < range.end;
  });
}

void WeavePython(const NativeStack& native, const PythonFrames& python,
                 std::vector<LiveFrame>& woven) {
  const size_t count = native.frames.size();
  size_t next = 0;
  const auto copy_native_until = [&](size_t end) {
    for (; next < std::min(end, count); ++next) woven.push_back(native.frames[next]);
  };
  const bool counted =
      !python.frames.empty() && python.each_is_a_call && python.frames[0].anchor == 0;
  if (counted) copy_native_until(FirstPlaceByCount(native, python));

  for (Frames left = python.frames; !left.empty();) {
    size_t size = 1;
    while (!python.each_is_a_call && size < left.size() && left[size - 1].anchor == 0) ++size;
    const uint64_t anchor = left[size - 1].anchor;
    size_t place = anchor != 0 ? FrameHolding(native, next, anchor) : count;
    if (place == count) place = NextEvaluator(native, next);
    // Where the native stack was cut short, the rest of Python's still follows it.
    if (place == count && native.whole) break;
    copy_native_until(place);
    next = std::min(place + 1, count);
    if (python.awaits_gil && left.size() == python.frames.size()) woven.push_back(GilFrame());
    for (const RuntimeFrame& frame : left.first(size)) woven.push_back(frame.live());
    left = left.subspan(size);
  }
  // Otherwise the next native frame would pass for the caller of the last Python frame.
  if (python.whole || next == 0) copy_native_until(count);
}

}  // namespace profd
