#include "daemon/record/runtimes/python_stacks.h"

#include <unicode/unistr.h>
#include <algorithm>

#include "lib/base/bytes.h"
#include "lib/base/hash.h"
#include "lib/base/units.h"
#include "lib/recording/stored_time.h"

namespace profd {
namespace {

constexpr size_t kMostRecentBytes = 4 * kMiB;
constexpr size_t kMostNewBytesInAStack = 96 * kKiB;
constexpr size_t kBytesPerText = 128;
// The program runs just before or just after its sample is stamped, but a virtual CPU may pause.
constexpr Nanos kMostApart = 50 * kMillisecond;

// CPython keeps each character in one, two or four bytes.
std::string Utf8Of(const PythonText& head, std::string_view bytes) {
  const size_t width = std::clamp<size_t>(head.format, 1, sizeof(UChar32));
  std::vector<UChar32> characters(bytes.size() / width);
  for (size_t i = 0; i < characters.size(); ++i)
    std::memcpy(&characters[i], &bytes[i * width], width);
  std::string text;
  icu::UnicodeString::fromUTF32(characters.data(), static_cast<int32_t>(characters.size()))
      .toUTF8String(text);
  return head.cut != 0 ? text + "..." : text;
}

size_t BytesOf(const std::string& text) { return text.size(); }
size_t BytesOf(const PythonLines& lines) { return lines.bytes(); }

}  // namespace

void PythonStacks::Add(std::string_view record) {
  if (recent_bytes_ >= kMostRecentBytes) {
    older_ = std::exchange(recent_, {});
    recent_bytes_ = 0;
    forget_(0);
  }
  if (record.starts_with(char{kStackRecord})) return AddStack(record);
  ByteReader in(record);
  const auto head = in.Raw<PythonText>();
  if (recent_.contains(head.key)) return;
  if (head.kind == kStringRecord) return Keep(head.key, Utf8Of(head, in.rest()));
  Keep(head.key, PythonLines(head.format, in.rest(), head.cut != 0));
}

void PythonStacks::Keep(uint64_t key, Text text) {
  recent_bytes_ += kBytesPerText + std::visit([](const auto& kept) { return BytesOf(kept); }, text);
  recent_.insert_or_assign(key, std::move(text));
}

template <typename T>
const T* PythonStacks::Find(uint64_t key) {
  for (Texts* texts : {&recent_, &older_}) {
    if (const auto found = texts->find(key); found != texts->end()) {
      return std::get_if<T>(&found->second);
    }
  }
  return nullptr;
}

template <typename T>
const T* PythonStacks::FindSent(uint64_t key) {
  const T* text = Find<T>(key);
  if (text == nullptr && key != 0) forget_(key);
  return text;
}

RuntimeFunction PythonStacks::FunctionOf(const PythonFrame& frame, bool may_add) {
  // The keys of texts are odd.
  const uint64_t key = WordsHash()(std::array{frame.name, frame.file}) << 1;
  if (const auto* known = Find<RuntimeFunction>(key)) return *known;
  if (!may_add) return unknown_;
  const auto* name = FindSent<std::string>(frame.name);
  const auto* file = FindSent<std::string>(frame.file);
  if (name == nullptr || file == nullptr) return unknown_;
  RuntimeFunction function = NewRuntimeFunction(BinaryKind::kPython, "py::" + *name, *file);
  Keep(key, function);
  return function;
}

void PythonStacks::AddStack(std::string_view record) {
  ByteReader in(record);
  const auto head = in.Raw<PythonStack>();
  const auto time = static_cast<Nanos>(head.time);
  if (!AreStorableTimes({time})) return;
  auto stack = std::make_shared<PythonFrames>(
      PythonFrames{.whole = head.whole != 0,
                   .awaits_gil = head.awaits_gil != 0,
                   .each_is_a_call = head.entries == kEveryFrameEnters,
                   .absent = head.absent});
  stack->frames.reserve(in.rest().size() / sizeof(PythonFrame));
  const size_t most_bytes = recent_bytes_ + kMostNewBytesInAStack;
  while (in.rest().size() >= sizeof(PythonFrame)) {
    const auto frame = in.Raw<PythonFrame>();
    RuntimeFunction function = FunctionOf(frame, recent_bytes_ < most_bytes);
    const PythonLines* lines = function != unknown_ ? FindSent<PythonLines>(frame.lines) : nullptr;
    stack->has_unknown |= lines == nullptr;
    const uint32_t line = lines != nullptr ? lines->LineAt(frame.position, frame.first_line) : 0;
    stack->frames.push_back({{std::move(function), line}, frame.anchor});
  }
  held_[static_cast<int32_t>(head.tid)].push_back({time, head.ip, std::move(stack)});
}

std::shared_ptr<const PythonFrames> PythonStacks::Take(int32_t tid, Nanos time, uint64_t ip) {
  const auto of_thread = held_.find(tid);
  if (of_thread == held_.end()) return nullptr;
  std::deque<Held>& held = of_thread->second;
  // A wait has its record's own time. A tight loop has one address in many samples.
  auto nearest = held.end();
  Nanos least = ip == 0 ? 1 : kMostApart;
  for (auto next = held.begin(); next != held.end() && next->time - time < least; ++next) {
    if (next->ip != ip || std::abs(next->time - time) >= least) continue;
    least = std::abs(next->time - time);
    nearest = next;
  }
  if (nearest == held.end()) return nullptr;
  std::shared_ptr<const PythonFrames> frames = std::move(nearest->frames);
  held.erase(nearest);
  return frames;
}

void PythonStacks::Expire(Nanos drained) {
  erase_if(held_, [&](auto& of_thread) {
    std::deque<Held>& held = of_thread.second;
    while (!held.empty() && held.front().time < drained - kMostApart) held.pop_front();
    return held.empty();
  });
}

}  // namespace profd
