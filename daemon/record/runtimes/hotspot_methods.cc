#include "daemon/record/runtimes/hotspot_methods.h"

#include <algorithm>

#include "daemon/record/runtimes/hotspot_numbers.h"

namespace profd {
namespace {

constexpr size_t kLongestName = 1024;
constexpr size_t kMostLineBytes = 16384;
constexpr size_t kBytesPerEntry = 160;

// Empty unless it is a live Symbol.
std::string ReadSymbol(const HotSpotReading& reading, uint64_t address) {
  const auto& symbol = reading.layout.symbol;
  const std::string head = reading.memory.Bytes(address, symbol.text);
  const auto length = FieldAt<uint16_t>(head, symbol.length);
  if (FieldAt<uint16_t>(head, symbol.references) == 0 || length > kLongestName) return "";
  std::string text = reading.memory.Bytes(address + symbol.text, length);
  const auto is_control = [](unsigned char c) { return c < ' '; };
  return std::ranges::none_of(text, is_control) ? text : "";
}

// From a constant pool, whose first bytes are `head`.
std::string ReadPoolText(const HotSpotReading& reading, uint64_t pool, std::string_view head,
                         uint16_t index) {
  constexpr uint8_t kUtf8 = 1;
  constexpr uint64_t kArrayItems = 4;
  const auto& layout = reading.layout.pool;
  if (index >= FieldAt<uint32_t>(head, layout.length) ||
      reading.memory.Get<uint8_t>(FieldAt(head, layout.tags) + kArrayItems + index) != kUtf8) {
    return "";
  }
  return ReadSymbol(reading, reading.memory.Get(pool + layout.bytes + 8 * uint64_t{index}));
}

// A hidden class's name ends in its address, which differs from run to run.
std::string ClassName(std::string name) {
  name.resize(std::min(name.size(), name.find("+0x")));
  std::ranges::replace(name, '/', '.');
  return name;
}

// Each step is a byte with two small changes, or 255 and two numbers.
void ReadLines(const HotSpotReading& reading, uint64_t end, JavaMethod& method) {
  const uint64_t start = method.code + method.code_size;
  const std::string bytes = reading.memory.Bytes(start, std::min(end - start, kMostLineBytes));
  HotSpotNumbers in(bytes, reading.layout.version);
  uint32_t bytecode = 0;
  uint32_t line = 0;
  for (uint8_t step = 0; (step = in.Byte()) != 0;) {
    bytecode += step == UINT8_MAX ? in.Signed() : step >> 3;
    line += step == UINT8_MAX ? in.Signed() : step & 7;
    method.lines.emplace_back(bytecode, line);
  }
  if (!in.ok()) method.lines.clear();
  std::ranges::stable_sort(method.lines, {}, &std::pair<uint16_t, uint16_t>::first);
  method.lines.shrink_to_fit();
}

// Only a real method has a constant pool whose class points back to that pool.
JavaMethod ReadMethod(const HotSpotReading& reading, uint64_t address) {
  const HotSpotLayout& layout = reading.layout;
  Memory& memory = reading.memory;
  const uint64_t constant_part = memory.Get(address + layout.method.constant_part);
  const std::string part = memory.Bytes(constant_part, layout.const_method.bytes);
  const uint64_t pool = FieldAt(part, layout.const_method.pool);
  const std::string head = memory.Bytes(pool, layout.pool.bytes);
  const uint64_t holder = FieldAt(head, layout.pool.holder);
  if (holder == 0 || memory.Get(holder + layout.klass.pool) != pool) return {};

  const std::string name =
      ReadPoolText(reading, pool, head, FieldAt<uint16_t>(part, layout.const_method.name));
  const std::string class_name = ReadSymbol(reading, memory.Get(holder + layout.klass.name));
  if (name.empty() || class_name.empty() || name.find_first_of(".;[/") != name.npos ||
      class_name.find_first_of(";[") != name.npos) {
    return {};
  }
  const auto file_index = layout.version >= 17
                              ? FieldAt<uint16_t>(head, layout.pool.source_file)
                              : memory.Get<uint16_t>(holder + layout.pool.source_file);
  JavaMethod method{NewRuntimeFunction(BinaryKind::kJava, ClassName(class_name) + "." + name,
                                       ReadPoolText(reading, pool, head, file_index)),
                    constant_part, constant_part + layout.const_method.bytes,
                    FieldAt<uint16_t>(part, layout.const_method.code_size)};
  constexpr uint8_t kHasLines = 1;
  if ((FieldAt<uint8_t>(part, layout.const_method.flags) & kHasLines) != 0) {
    ReadLines(reading,
              constant_part + 8 * uint64_t{FieldAt<uint32_t>(part, layout.const_method.words)},
              method);
  }
  return method;
}

bool AreSame(const JavaMethod& a, const JavaMethod& b) {
  return a.function && b.function && *a.function->binary->file == *b.function->binary->file &&
         a.constant_part == b.constant_part && a.lines == b.lines;
}

}  // namespace

RuntimeFrame JavaMethod::FrameAt(uint64_t bytecode) const {
  const auto next = std::ranges::upper_bound(
      lines, bytecode, {}, [](const auto& entry) { return uint64_t{entry.first}; });
  return {function, bytecode < code_size && next != lines.begin() ? next[-1].second : 0U};
}

const JavaMethod* HotSpotMethods::Find(const HotSpotReading& reading, uint64_t address,
                                       Nanos sample_time, bool recheck) {
  const auto [place, added] = methods_.try_emplace(address);
  Entry& entry = place->second;
  if (added) bytes_ += kBytesPerEntry;
  if (entry.read_at != reading.time && !reading.gone &&
      (entry.alive_at != reading.unloads ||
       (recheck && reading.memory.Get(address + reading.layout.method.constant_part) !=
                       entry.method.constant_part))) {
    JavaMethod method = ReadMethod(reading, address);
    if (!AreSame(method, entry.method)) {
      if (method.function) bytes_ += BytesOf(method.function) + 4 * method.lines.size();
      entry = {std::move(method), reading.time};
    }
    entry.read_at = reading.time;
  }
  // The names of a class that has been unloaded are freed memory, and may hold anything.
  if (!entry.method.function || !reading.Vouches(entry.known_since, sample_time)) return nullptr;
  if (reading.quiet_since < sample_time) entry.alive_at = reading.unloads;
  return &entry.method;
}

}  // namespace profd
