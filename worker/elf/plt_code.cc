#include "worker/elf/plt_code.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "lib/base/bytes.h"

namespace profd {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t kEntryAlignment = 16;

enum class Effect : uint8_t {
  kNone,
  kPadding,
  kLandingPad,
  kPush,
  kPushIndex,  // Of the entry's relocation, for the loader.
  kLoadSlot,
  // The rest end a block. A PLT calls only a retpoline, which does not come back.
  kJumpThroughSlot,
  kJump,
  kCall,
  kLeave,
};

struct Form {
  std::string_view opcode;
  size_t operand_bytes;
  Effect effect;
};

constexpr Form kForms[] = {
    {"\xff\x25", 4, Effect::kJumpThroughSlot},      // jmp *slot(%rip)
    {"\x68", 4, Effect::kPushIndex},                // push $index
    {"\xe9", 4, Effect::kJump},                     // jmp
    {"\xf3\x0f\x1e\xfa", 0, Effect::kLandingPad},   // endbr64
    {"\xcc", 0, Effect::kPadding},                  // int3
    {"\x41\xbb", 4, Effect::kNone},                 // mov $index,%r11d
    {"\xf2\xff\x25", 4, Effect::kJumpThroughSlot},  // bnd jmp *slot(%rip)
    {"\xf2\xe9", 4, Effect::kJump},                 // bnd jmp
    {"\xff\x35", 4, Effect::kPush},                 // push slot(%rip)
    {"\x41\x53", 0, Effect::kPush},                 // push %r11
    {"\x4c\x8b\x1d", 4, Effect::kLoadSlot},         // mov slot(%rip),%r11
    {"\xe8", 4, Effect::kCall},                     // call
    {"\xeb", 1, Effect::kJump},                     // jmp
    {"\xf3\x90", 0, Effect::kNone},                 // pause
    {"\x0f\xae\xe8", 0, Effect::kNone},             // lfence
    {"\x4c\x89\x1c\x24", 0, Effect::kNone},         // mov %r11,(%rsp)
    {"\xc3", 0, Effect::kLeave},                    // ret
    {"\x90", 0, Effect::kPadding},                  // nop, of 1 to 6 bytes
    {"\x66\x90", 0, Effect::kPadding},
    {"\x0f\x1f\0"sv, 0, Effect::kPadding},
    {"\x0f\x1f\x40\0"sv, 0, Effect::kPadding},
    {"\x0f\x1f\x44\0\0"sv, 0, Effect::kPadding},
    {"\x66\x0f\x1f\x44\0\0"sv, 0, Effect::kPadding},
};

// Instructions that run one after another, with the padding that follows them.
struct Block {
  uint64_t start = 0;
  uint64_t end = 0;
  size_t first = 0;  // Its instructions, whose `pushed` counts from its own start at first.
  size_t count = 0;
  int pushes = 0;
  bool has_landing_pad = false;
  std::optional<uint64_t> slot;
  std::optional<uint32_t> index;
  std::optional<uint64_t> target;

  bool is_target = false;
  std::optional<int> pushed;  // On entry.
};

class Decoder {
 public:
  void AddSection(uint64_t address, std::string_view code) {
    std::optional<Block> open;
    for (size_t at = 0; at < code.size();) {
      const std::string_view rest = code.substr(at);
      const uint64_t start = address + at;
      const Form* form = std::ranges::find_if(kForms, [&](const Form& each) {
        return rest.starts_with(each.opcode) &&
               rest.size() >= each.opcode.size() + each.operand_bytes;
      });
      if (form == std::end(kForms)) {
        open.reset();
        at += kEntryAlignment - at % kEntryAlignment;
        continue;
      }
      at += form->opcode.size() + form->operand_bytes;
      const uint64_t end = address + at;
      if (!open && form->effect == Effect::kPadding) {
        if (!blocks_.empty() && blocks_.back().end == start) blocks_.back().end = end;
        continue;
      }
      if (!open) open = Block{.start = start, .first = instructions_.size()};
      instructions_.push_back({start, end, open->pushes});
      ByteReader operand(rest.substr(form->opcode.size(), form->operand_bytes));
      Extend(*open, form->effect, end,
             form->operand_bytes == 1 ? operand.Raw<int8_t>() : operand.Raw<int32_t>());
      if (form->effect >= Effect::kJumpThroughSlot) blocks_.push_back(*std::exchange(open, {}));
    }
  }

  PltCode Finish(std::string_view lazy_relocations) && {
    std::ranges::stable_sort(blocks_, {}, &Block::start);
    FollowJumps();
    PltCode code;
    for (const Block& block : blocks_) {
      for (size_t i = block.first; block.pushed && i < block.first + block.count; ++i) {
        code.instructions.push_back(instructions_[i]);
        code.instructions.back().pushed += *block.pushed;
      }
      if (block.is_target) continue;  // A header, which all entries share.
      if (block.slot) {
        code.stubs.push_back({block.start, block.end, *block.slot});
      } else if (block.has_landing_pad) {
        // With IBT, the lazy half of an entry is in a section of its own.
        if (!block.index) continue;
        ByteReader in(lazy_relocations);
        in.Bytes(*block.index * sizeof(Elf64_Rela));
        code.stubs.push_back({block.start, block.end, in.Raw<Elf64_Rela>().r_offset});
      } else if (!code.stubs.empty() && code.stubs.back().end == block.start) {
        code.stubs.back().end = block.end;
      }
    }
    return code;
  }

 private:
  static void Extend(Block& block, Effect effect, uint64_t end, int32_t operand) {
    block.end = end;
    ++block.count;
    if (effect == Effect::kPush || effect == Effect::kPushIndex || effect == Effect::kCall) {
      ++block.pushes;
    }
    if (effect == Effect::kLandingPad) block.has_landing_pad = true;
    if (effect == Effect::kPushIndex) block.index = operand;
    if (effect == Effect::kLoadSlot || effect == Effect::kJumpThroughSlot) {
      block.slot = end + operand;
    }
    if (effect == Effect::kJump || effect == Effect::kCall) block.target = end + operand;
  }

  Block* TargetOf(const Block& block) {
    if (!block.target) return nullptr;
    const auto found = std::ranges::lower_bound(blocks_, *block.target, {}, &Block::start);
    return found != blocks_.end() && found->start == *block.target ? &*found : nullptr;
  }

  // What no jump leads to is entered with nothing pushed. Where two ways meet, the shorter counts:
  // a retpoline serves every call, and the loader's resolver only once.
  void FollowJumps() {
    for (const Block& block : blocks_) {
      if (Block* target = TargetOf(block)) target->is_target = true;
    }
    std::vector<Block*> reached;
    for (Block& block : blocks_) {
      if (block.is_target) continue;
      block.pushed = 0;
      reached.push_back(&block);
    }
    for (size_t i = 0; i < reached.size(); ++i) {
      Block* target = TargetOf(*reached[i]);
      if (target == nullptr || target->pushed) continue;
      target->pushed = *reached[i]->pushed + reached[i]->pushes;
      reached.push_back(target);
    }
  }

  std::vector<PltCode::Instruction> instructions_;
  std::vector<Block> blocks_;
};

}  // namespace

bool IsPlt(const ElfFile::Section& section) {
  return section.name == ".plt" || section.name.starts_with(".plt.") || section.name == ".iplt";
}

PltCode DecodePlts(const ElfFile& file) {
  Decoder decoder;
  for (const ElfFile::Section& section : file.sections()) {
    if (IsPlt(section)) decoder.AddSection(section.header.sh_addr, file.BytesOf(section));
  }
  const ElfFile::Section* relocations = file.FindSection(".rela.plt");
  return std::move(decoder).Finish(relocations != nullptr ? file.BytesOf(*relocations) : "");
}

}  // namespace profd
