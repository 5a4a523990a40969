#include "worker/elf/go_functions.h"

#include <algorithm>

#include "worker/elf/go_text.h"

namespace profd {
namespace {

using namespace std::string_view_literals;

constexpr auto kMagic118 = "\xf0\xff\xff\xff\0\0"sv;
constexpr auto kMagic120 = "\xf1\xff\xff\xff\0\0"sv;
constexpr uint8_t kTopFrame = 1;
constexpr uint8_t kWritesSp = 2;

// runtime.pcHeader. The last five are offsets from its start.
struct Header {
  uint64_t magic, function_count, file_count, text_start;
  uint64_t names, units, files, values, functions;
};

std::string_view From(std::string_view bytes, uint64_t offset) {
  return bytes.substr(std::min<uint64_t>(offset, bytes.size()));
}

class GoTable {
 public:
  GoTable(uint64_t address, std::string_view bytes)
      : address_(address), bytes_(bytes), header_(ByteReader(bytes).Raw<Header>()) {}

  bool IsPlausible() const {
    return bytes_.size() >= sizeof header_ &&
           (bytes_.starts_with(kMagic118) || bytes_.starts_with(kMagic120)) &&
           (quantum() == 1 || quantum() == 4) && bytes_[7] == sizeof(uint64_t) &&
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

  GoFunction At(uint64_t index, uint64_t text) const {
    const std::string_view functions = From(bytes_, header_.functions);
    ByteReader record(From(functions, ByteReader(From(functions, 8 * index + 4)).Raw<uint32_t>()));
    const auto words = record.Raw<std::array<uint32_t, 9>>();  // runtime._func
    if (bytes_.starts_with(kMagic120)) record.Raw<uint32_t>();
    const std::string_view name = From(bytes_, header_.names + words[1]).substr(0, 64);
    const uint8_t flags = record.Raw<std::array<uint8_t, 2>>()[1];
    return {.start = text + StartOf(index),
            .end = text + StartOf(index + 1),
            .name = name.substr(0, name.find('\0')),
            .frame_sizes = words[4] == 0 ? "" : From(bytes_, header_.values + words[4]),
            .quantum = quantum(),
            .is_top = (flags & kTopFrame) != 0,
            .writes_sp = (flags & kWritesSp) != 0};
  }

 private:
  uint8_t quantum() const { return bytes_[6]; }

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

}  // namespace

bool GoFunction::IsOutermost() const {
  // mcall and morestack start afresh on the scheduler's stack, and never return.
  return is_top || name == "runtime.mcall" || name == "runtime.morestack" ||
         name.starts_with("_rt0_");
}

std::optional<GoFrameSizes::Row> GoFrameSizes::Next() {
  const auto change = static_cast<int32_t>(steps_.Signed());
  const uint64_t length = std::min(steps_.Varint() * quantum_, end_ - address_);
  size_ += change;
  if (address_ >= end_ || change == 0 || length == 0 || size_ < 0 || size_ > INT32_MAX - 16) {
    return std::nullopt;
  }
  address_ += length;
  return Row{address_ - length, address_, static_cast<int32_t>(size_)};
}

bool AddGoRules(const ElfFile& file, GoRuleMaker add, RuleMap& map) {
  const std::optional<GoTable> table = FindTable(file);
  const std::optional<uint64_t> text =
      table ? FindGoText(file, table->address(), sizeof(uint64_t)) : std::nullopt;
  if (!text) return false;
  for (uint64_t i = 0; i < table->size(); ++i) add(file, table->At(i, *text), map);
  map.EndLayer();
  return true;
}

}  // namespace profd
