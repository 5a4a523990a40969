#include "client/elf_outline.h"

#include <elf.h>
#include <unistd.h>

#include <sys/mman.h>
#include <sys/stat.h>
#include "lib/base/bytes.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/symbols/file_digest.h"

namespace profd::client {
namespace {

constexpr size_t kMaxOutlineSections = 1024;

std::string ReadAtMost(int fd, uint64_t offset, uint64_t size) {
  std::string bytes(std::min(size, 64 * kKiB), '\0');
  bytes.resize(
      std::max<ssize_t>(pread(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset)), 0));
  return bytes;
}

std::string BuildIdIn(std::string_view notes) {
  const auto padded = [](uint64_t size) { return (size + 3) / 4 * 4; };
  for (ByteReader in(notes); !in.empty();) {
    const auto note = in.Raw<Elf64_Nhdr>();
    const std::string_view owner = in.Bytes(padded(note.n_namesz));
    const std::string_view content = in.Bytes(padded(note.n_descsz)).substr(0, note.n_descsz);
    if (note.n_type == NT_GNU_BUILD_ID && owner.starts_with(ELF_NOTE_GNU)) return ToHex(content);
  }
  return "";
}

}  // namespace

std::optional<ElfOutline> ReadElfOutline(int fd) {
  const std::string start = ReadAtMost(fd, 0, sizeof(Elf64_Ehdr));
  const auto header = ByteReader(start).Raw<Elf64_Ehdr>();
  if (!start.starts_with(ELFMAG) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
      header.e_shnum > kMaxOutlineSections || header.e_shstrndx >= header.e_shnum) {
    return std::nullopt;
  }
  const std::string table = ReadAtMost(fd, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  ByteReader in(table);
  std::vector<Elf64_Shdr> sections(header.e_shnum);
  for (Elf64_Shdr& section : sections) section = in.Raw<Elf64_Shdr>();
  if (!in.ok()) return std::nullopt;

  const Elf64_Shdr& strings = sections[header.e_shstrndx];
  const std::string names = ReadAtMost(fd, strings.sh_offset, strings.sh_size);
  ElfOutline outline{.section_headers = sections};
  const std::string segments = ReadAtMost(fd, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
  for (ByteReader next(segments); !next.empty();)
    outline.segments.push_back(next.Raw<Elf64_Phdr>());
  for (const Elf64_Shdr& section : sections) {
    outline.sections.emplace_back(section.sh_name < names.size() ? &names[section.sh_name] : "");
    if (section.sh_type == SHT_NOTE && outline.build_id.empty()) {
      outline.build_id = BuildIdIn(ReadAtMost(fd, section.sh_offset, section.sh_size));
    }
  }
  return outline;
}

std::string DigestOf(int fd) {
  const std::optional<ElfOutline> outline = ReadElfOutline(fd);
  struct stat status{};
  if (!outline || fstat(fd, &status) != 0) return "";
  const auto size = static_cast<size_t>(status.st_size);
  void* bytes = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd, 0);
  if (bytes == MAP_FAILED) return "";
  std::vector<NamedSection> sections;
  for (size_t i = 0; i < outline->sections.size(); ++i) {
    sections.push_back({outline->sections[i], outline->section_headers[i]});
  }
  const std::string digest =
      FileDigest({static_cast<const char*>(bytes), size}, outline->segments, sections);
  munmap(bytes, size);
  return ToHex(digest);
}

}  // namespace profd::client
