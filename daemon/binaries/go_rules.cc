// Unwind rules from the table that Go's runtime uses for its own tracebacks (Go 1.18 and later).
// It survives stripping, and unlike Go's DWARF it marks where stacks begin and where they switch.
#include <optional>

#include "base/bytes.h"
#include "binaries/rule_map.h"

namespace profd {
namespace {

using Kind = UnwindRule::Kind;
using namespace std::string_view_literals;

constexpr auto kMagic118 = "\xf0\xff\xff\xff\0\0\x01\x08"sv;
constexpr auto kMagic120 = "\xf1\xff\xff\xff\0\0\x01\x08"sv;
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

  std::optional<uint64_t> FindTextStart(const ElfFile& file) const {
    if (header_.text_start != 0) return header_.text_start;
    // In a position-independent file, the field may be left to a relocation.
    for (const ElfFile::Section& section : file.sections()) {
      if (section.header.sh_type != SHT_RELA) continue;
      for (ByteReader relocations(file.BytesOf(section)); !relocations.empty();) {
        const auto relocation = relocations.Raw<Elf64_Rela>();
        if (relocation.r_offset == address_ + offsetof(Header, text_start)) {
          return relocation.r_addend;
        }
      }
    }
    // Or it is unused, and only Go's own entry point tells where the text is.
    const ElfFile::Section* text = file.FindSection(".text");
    for (uint64_t i = 0; text != nullptr && i < size(); ++i) {
      if (text->header.sh_addr + StartOf(i) == file.header().e_entry &&
          At(i).name.starts_with("_rt0_")) {
        return text->header.sh_addr;
      }
    }
    return std::nullopt;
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
  // Such as systemstack and asmcgocall. Only the frame pointer leads back to the other stack.
  if ((function.flags & kWritesSp) != 0) return UnwindRule{};
  return std::nullopt;
}

void AddFrameSizes(const Function& function, uint64_t address, uint64_t end, RuleMap& map) {
  UnwindRule rule{.kind = Kind::kOffset};
  rule.saved.fill(UnwindRule::kLost);
  const uint8_t flags =
      function.name == "runtime.asyncPreempt" ? UnwindRule::kCallerInterrupted : 0;
  ByteReader steps(function.frame_sizes);
  for (int64_t size = -1; address < end;) {
    const auto change = static_cast<int32_t>(steps.Signed());
    const uint64_t length = std::min(steps.Varint(), end - address);
    size += change;
    if (change == 0 || length == 0 || size < 0 || size > INT32_MAX - 8) return;
    rule.offset = static_cast<int32_t>(size + 8);
    rule.saved[0] = size > 0 ? UnwindRule::kFrameRecordSlot : UnwindRule::kUnchanged;
    rule.flags = flags | (size > 0 ? UnwindRule::kFrameRecord : UnwindRule::kCallersRecord);
    map.Add(address, address + length, rule);
    address += length;
  }
}

}  // namespace

bool AddGoRules(const ElfFile& file, RuleMap& map) {
  const std::optional<GoTable> table = FindTable(file);
  const std::optional<uint64_t> text = table ? table->FindTextStart(file) : std::nullopt;
  if (!text) return false;
  for (uint64_t i = 0; i < table->size(); ++i) {
    const Function function = table->At(i);
    const uint64_t start = *text + function.start;
    const uint64_t end = *text + table->StartOf(i + 1);
    if (const std::optional<UnwindRule> rule = SpecialRule(function)) {
      // A handler "returns" to the trampoline's first byte, and callers are looked up one back.
      map.Add(rule->kind == Kind::kSignal ? start - 1 : start, end - 1, *rule);
    } else {
      AddFrameSizes(function, start, end, map);
    }
  }
  map.EndLayer();
  return true;
}

}  // namespace profd
