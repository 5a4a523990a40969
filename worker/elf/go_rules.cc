// Unwind rules from the table that Go's runtime uses for its own tracebacks (Go 1.18 and later).
// It survives stripping, and unlike Go's DWARF it marks where stacks begin and where they switch.
#include <algorithm>
#include <optional>

#include "lib/base/bytes.h"
#include "worker/elf/go_text.h"
#include "worker/elf/rule_map.h"

namespace profd {
namespace {

using Kind = UnwindRule::Kind;
using namespace std::string_view_literals;

constexpr auto kMagic118 = "\xf0\xff\xff\xff\0\0\x01\x08"sv;
constexpr auto kMagic120 = "\xf1\xff\xff\xff\0\0\x01\x08"sv;
constexpr auto kPushFramePointer = "\x55\x48\x89\xe5"sv;  // push %rbp; mov %rsp,%rbp
constexpr uint8_t kTopFrame = 1;
constexpr uint8_t kWritesSp = 2;

// runtime.pcHeader. The last five are offsets from its start.
struct Header {
  uint64_t magic, function_count, file_count, text_start;
  uint64_t names, units, files, values, functions;
};

struct Function {
  uint32_t start = 0;  // From the start of the text.
  std::string_view name;
  std::string_view frame_sizes;
  uint8_t flags = 0;
};

std::string_view From(std::string_view bytes, uint64_t offset) {
  return bytes.substr(std::min<uint64_t>(offset, bytes.size()));
}

class GoTable {
 public:
  GoTable(uint64_t address, std::string_view bytes)
      : address_(address), bytes_(bytes), header_(ByteReader(bytes).Raw<Header>()) {}

  bool IsPlausible() const {
    return (bytes_.starts_with(kMagic118) || bytes_.starts_with(kMagic120)) &&
           header_.function_count > 0 && header_.names < header_.values &&
           header_.values < header_.functions &&
           header_.function_count < From(bytes_, header_.functions).size() / 8;
  }

  uint64_t address() const { return address_; }
  uint64_t size() const { return header_.function_count; }

  // Entry size() holds only the end of the last function.
  uint32_t StartOf(uint64_t index) const {
    return ByteReader(From(bytes_, header_.functions + 8 * index)).Raw<uint32_t>();
  }

  Function At(uint64_t index) const {
    const std::string_view functions = From(bytes_, header_.functions);
    ByteReader record(From(functions, ByteReader(From(functions, 8 * index + 4)).Raw<uint32_t>()));
    const auto words = record.Raw<std::array<uint32_t, 9>>();  // runtime._func
    if (bytes_.starts_with(kMagic120)) record.Raw<uint32_t>();
    const std::string_view name = From(bytes_, header_.names + words[1]).substr(0, 64);
    return {.start = StartOf(index),
            .name = name.substr(0, name.find('\0')),
            .frame_sizes = words[4] == 0 ? "" : From(bytes_, header_.values + words[4]),
            .flags = record.Raw<std::array<uint8_t, 2>>()[1]};
  }

 private:
  uint64_t address_;
  std::string_view bytes_;
  Header header_;
};

std::optional<GoTable> FindTable(const ElfFile& file) {
  const bool is_go = file.FindSection(".go.buildinfo") != nullptr;
  for (const ElfFile::Section& section : file.sections()) {
    // An external linker merges the table into .data.rel.ro.
    if (!section.name.ends_with(".gopclntab") && !(is_go && section.name == ".data.rel.ro")) {
      continue;
    }
    const std::string_view bytes = file.BytesOf(section);
    for (size_t at = 0; at < bytes.size(); at += 8) {
      const GoTable table(section.header.sh_addr + at, bytes.substr(at));
      if (table.IsPlausible()) return table;
    }
  }
  return std::nullopt;
}

// The rule for a whole function, where its frame sizes do not tell how to leave it.
std::optional<UnwindRule> SpecialRule(const Function& function) {
  const std::string_view name = function.name;
  if (name == "runtime.sigreturn" || name == "runtime.sigreturn__sigaction") {
    return UnwindRule{.kind = Kind::kSignal};
  }
  if (name == "runtime.sigtramp") return std::nullopt;  // It returns to the above.
  // mcall and morestack start afresh on the scheduler's stack, and never return.
  if ((function.flags & kTopFrame) != 0 || name == "runtime.mcall" || name == "runtime.morestack" ||
      name.starts_with("_rt0_")) {
    return UnwindRule{.kind = Kind::kEntry};
  }
  // It takes on a goroutine's registers one by one, so none can be relied on.
  if (name == "gogo") return UnwindRule{.kind = Kind::kUnusable};
  return std::nullopt;
}

// The size of a function's frame, from each address on.
class FrameSizes {
 public:
  struct Row {
    uint64_t start;
    uint64_t end;
    int32_t size;
  };

  FrameSizes(const Function& function, uint64_t start, uint64_t end)
      : steps_(function.frame_sizes), address_(start), end_(end) {}

  std::optional<Row> Next() {
    const auto change = static_cast<int32_t>(steps_.Signed());
    const uint64_t length = std::min(steps_.Varint(), end_ - address_);
    size_ += change;
    if (address_ >= end_ || change == 0 || length == 0 || size_ < 0 || size_ > INT32_MAX - 8) {
      return std::nullopt;
    }
    address_ += length;
    return Row{address_ - length, address_, static_cast<int32_t>(size_)};
  }

 private:
  ByteReader steps_;
  uint64_t address_;
  uint64_t end_;
  int64_t size_ = -1;
};

UnwindRule ByStackPointer(int32_t size) {
  UnwindRule rule{.offset = size + 8, .kind = Kind::kOffset};
  rule.saved.fill(UnwindRule::kLost);
  rule.saved[0] = size > 0 ? UnwindRule::kFrameRecordSlot : UnwindRule::kUnchanged;
  rule.flags = size > 0 ? UnwindRule::kFrameRecord : UnwindRule::kCallersRecord;
  return rule;
}

// How many bytes of a function that checks no stack limit set up its frame pointer. 0 if none do.
size_t PrologueSize(std::string_view code) {
  if (code.starts_with(kPushFramePointer)) return kPushFramePointer.size();
  // Until Go 1.21: sub $n,%rsp; mov %rbp,m(%rsp); lea m(%rsp),%rbp
  const bool older = code.size() >= 14 && code.starts_with("\x48\x83\xec") &&
                     code.substr(4).starts_with("\x48\x89\x6c\x24") &&
                     code.substr(9).starts_with("\x48\x8d\x6c\x24");
  return older ? 14 : 0;
}

// Such as systemstack, asmcgocall and the calls of the vdso. Only the frame pointer leads back to
// the other stack. A function that sets up none gets no rules.
void AddStackSwitcher(FrameSizes sizes, uint64_t start, std::string_view code, RuleMap& map) {
  const uint64_t body = start + PrologueSize(code);
  if (body == start) return;
  UnwindRule by_record = ByStackPointer(8);
  by_record.base = kRbp;
  while (const std::optional<FrameSizes::Row> row = sizes.Next()) {
    // At either end, it is on the caller's stack with the caller's frame pointer.
    UnwindRule outside = ByStackPointer(0);
    outside.offset += row->size;
    const uint64_t from = row->size == 0 ? row->end : std::clamp(body, row->start, row->end);
    uint64_t to = row->end;
    // Until Go 1.21, the frame pointer is restored before the closing add $n,%rsp; ret.
    if (to - from >= 4 && to - start < code.size() && code[to - start] == '\xc3' &&
        code.substr(to - start - 4).starts_with("\x48\x83\xc4")) {
      to -= 4;
    }
    map.Add(row->start, from, outside);
    map.Add(from, to, by_record);
    map.Add(to, row->end, outside);
  }
}

void AddOrdinary(FrameSizes sizes, uint8_t added_flags, uint8_t removed_flags, RuleMap& map) {
  while (const std::optional<FrameSizes::Row> row = sizes.Next()) {
    UnwindRule rule = ByStackPointer(row->size);
    rule.flags = (rule.flags | added_flags) & ~removed_flags;
    map.Add(row->start, row->end, rule);
  }
}

void AddFunction(const ElfFile& file, const Function& function, uint64_t start, uint64_t end,
                 RuleMap& map) {
  if (const std::optional<UnwindRule> rule = SpecialRule(function)) {
    // A handler "returns" to the trampoline's first byte, and callers are looked up one back.
    return map.Add(rule->kind == Kind::kSignal ? start - 1 : start, end - 1, *rule);
  }
  const FrameSizes sizes(function, start, end);
  const auto code = [&] { return file.BytesAtAddress(start, end - start); };
  const auto is_since_121 = [&](std::string_view name) {
    return function.name == name && code().starts_with(kPushFramePointer);
  };
  if (is_since_121("runtime.cgocallback")) {
    // It has a frame of the same size on both stacks. The goroutine's, which the sample holds,
    // leads to the Go code that called C, through a marker that earlier releases get wrong.
    AddOrdinary(sizes, 0, 0, map);
  } else if (is_since_121("crosscall2")) {
    // Its frame pointer leads to a second record, which has C's rbp for a return address.
    AddOrdinary(sizes, 0, UnwindRule::kFrameRecord, map);
  } else if ((function.flags & kWritesSp) != 0 && function.name != "runtime.sigtramp") {
    AddStackSwitcher(sizes, start, code(), map);
  } else {
    const bool preempts = function.name == "runtime.asyncPreempt";
    AddOrdinary(sizes, preempts ? UnwindRule::kCallerInterrupted : 0, 0, map);
  }
}

}  // namespace

bool AddGoRules(const ElfFile& file, RuleMap& map) {
  const std::optional<GoTable> table = FindTable(file);
  const std::optional<uint64_t> text =
      table ? FindGoText(file, table->address(), sizeof(uint64_t)) : std::nullopt;
  if (!text) return false;
  for (uint64_t i = 0; i < table->size(); ++i) {
    const Function function = table->At(i);
    AddFunction(file, function, *text + function.start, *text + table->StartOf(i + 1), map);
  }
  map.EndLayer();
  return true;
}

}  // namespace profd
