// An ELF file as libelf reads it. For the worker only.
#pragma once

#include <gelf.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/result.h"

namespace profd {

inline bool IsCodeSegment(const GElf_Phdr& segment) {
  return segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0;
}

class ElfFile {
 public:
  struct Section {
    std::string_view name;
    Elf_Scn* handle = nullptr;
    GElf_Shdr header{};
  };

  static Result<ElfFile> Open(int fd);
  static Result<ElfFile> FromBytes(std::vector<char> bytes);

  Elf* handle() const { return elf_.get(); }
  const GElf_Ehdr& header() const { return header_; }
  const std::vector<GElf_Phdr>& segments() const { return segments_; }
  const std::vector<Section>& sections() const { return sections_; }
  std::string_view bytes() const { return bytes_; }

  // Null if there is none with content.
  const Section* FindSection(std::string_view name) const;

  // These give less than was asked for where the file has less.
  std::string_view BytesAtOffset(uint64_t offset, uint64_t size) const;
  std::string_view BytesAtAddress(uint64_t address, uint64_t size) const;
  std::string_view BytesOf(const Section& section) const;

 private:
  ElfFile() = default;
  static Result<ElfFile> Adopt(Elf* elf, std::vector<char> owned);

  std::vector<char> owned_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_{nullptr, elf_end};
  GElf_Ehdr header_{};
  std::vector<GElf_Phdr> segments_;
  std::vector<Section> sections_;
  std::string_view bytes_;
};

}  // namespace profd
