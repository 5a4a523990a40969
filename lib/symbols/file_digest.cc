#include "lib/symbols/file_digest.h"

#include <xxhash.h>

#include <algorithm>

#include "lib/base/bytes.h"

namespace profd {
namespace {

// Not a cryptographic hash: tables are kept by owner too, so a forged digest renames only the
// forger's own files.
class Digest {
 public:
  explicit Digest(std::string_view file) : file_(file) {}

  void Add(uint64_t place, uint64_t offset = 0, uint64_t size = 0) {
    const std::string_view bytes = file_.substr(std::min<uint64_t>(offset, file_.size()), size);
    value_ = XXH3_64bits_withSeed(&place, sizeof place, value_);
    value_ = XXH3_64bits_withSeed(bytes.data(), bytes.size(), value_);
  }
  uint64_t value() const { return value_; }

 private:
  std::string_view file_;
  uint64_t value_ = 0;
};

bool IsCode(const NamedSection& section) { return (section.header.sh_flags & SHF_EXECINSTR) != 0; }

// It leaves out data and DWARF, which are most of a large file and often not in memory.
bool MayGiveNames(const NamedSection& section) {
  const auto& [name, header] = section;
  if (header.sh_type == SHT_NULL || header.sh_type == SHT_NOBITS) return false;
  if (name.find("debug_") != std::string_view::npos) return false;
  return header.sh_type != SHT_PROGBITS || (header.sh_flags & SHF_ALLOC) == 0 ||
         name == ".eh_frame" || name.ends_with(".gopclntab");
}

}  // namespace

std::string FileDigest(std::string_view file, std::span<const Elf64_Phdr> segments,
                       std::span<const NamedSection> sections) {
  Digest code(file);
  Digest names(file);
  const bool has_sections = std::ranges::any_of(sections, IsCode);
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_LOAD) continue;
    names.Add(segment.p_offset);
    names.Add(segment.p_vaddr);
    if (!has_sections) code.Add(segment.p_vaddr, segment.p_offset, segment.p_filesz);
  }
  for (const NamedSection& section : sections) {
    const Elf64_Shdr& header = section.header;
    if (IsCode(section)) code.Add(header.sh_addr, header.sh_offset, header.sh_size);
    if (MayGiveNames(section)) names.Add(header.sh_addr, header.sh_offset, header.sh_size);
  }
  std::string digest;
  PutRaw(digest, code.value());
  PutRaw(digest, names.value());
  return digest;
}

}  // namespace profd
