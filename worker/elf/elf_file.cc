#include "worker/elf/elf_file.h"

namespace profd {

Result<ElfFile> ElfFile::Open(int fd) {
  elf_version(EV_CURRENT);
  return Adopt(elf_begin(fd, ELF_C_READ_MMAP, nullptr), {});
}

Result<ElfFile> ElfFile::FromBytes(std::vector<char> bytes) {
  elf_version(EV_CURRENT);
  Elf* elf = elf_memory(bytes.data(), bytes.size());
  return Adopt(elf, std::move(bytes));
}

Result<ElfFile> ElfFile::Adopt(Elf* elf, std::vector<char> owned) {
  ElfFile file;
  file.owned_ = std::move(owned);
  file.elf_.reset(elf);
  size_t size = 0;
  const char* bytes = nullptr;
  if (elf == nullptr || gelf_getehdr(elf, &file.header_) == nullptr ||
      (bytes = elf_rawfile(elf, &size)) == nullptr) {
    return Error{Code::kInvalidArgument, std::string("not a usable ELF file: ") + elf_errmsg(-1)};
  }
  file.bytes_ = {bytes, size};

  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf, i, &segment) != nullptr; ++i) file.segments_.push_back(segment);

  size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) != 0) return file;
  for (Section section; (section.handle = elf_nextscn(elf, section.handle)) != nullptr;) {
    if (gelf_getshdr(section.handle, &section.header) == nullptr) continue;
    const char* name = elf_strptr(elf, names, section.header.sh_name);
    if (name == nullptr || section.header.sh_type == SHT_NOBITS) continue;
    section.name = name;
    file.sections_.push_back(section);
  }
  return file;
}

const ElfFile::Section* ElfFile::FindSection(std::string_view name) const {
  for (const Section& section : sections_) {
    if (section.name == name) return &section;
  }
  return nullptr;
}

std::string_view ElfFile::BytesAtOffset(uint64_t offset, uint64_t size) const {
  return offset < bytes_.size() ? bytes_.substr(offset, size) : std::string_view();
}

std::string_view ElfFile::BytesAtAddress(uint64_t address, uint64_t size) const {
  for (const GElf_Phdr& segment : segments_) {
    const uint64_t into = address - segment.p_vaddr;
    if (segment.p_type != PT_LOAD || into >= segment.p_filesz) continue;
    return BytesAtOffset(segment.p_offset + into, std::min(size, segment.p_filesz - into));
  }
  return {};
}

std::string_view ElfFile::BytesOf(const Section& section) const {
  return BytesAtOffset(section.header.sh_offset, section.header.sh_size);
}

}  // namespace profd
