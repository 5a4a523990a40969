#include "binaries/identify.h"

#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>

#include "base/bytes.h"
#include "base/sha256.h"
#include "base/units.h"
#include "binaries/elf_file.h"

namespace profd {
namespace {

using namespace std::string_view_literals;

constexpr auto kOwner = "GNU\0"sv;
constexpr size_t kContentHashBytes = 20;
constexpr uint64_t kHashedAtEachEnd = 256 * kMiB;

std::string_view BuildIdInNotes(const ElfFile& file, uint64_t offset, uint64_t size,
                                uint64_t alignment) {
  Elf_Data* notes = elf_getdata_rawchunk(file.handle(), static_cast<int64_t>(offset), size,
                                         alignment == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
  GElf_Nhdr note;
  size_t name = 0;
  size_t value = 0;
  for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &name, &value)) != 0;) {
    const auto* bytes = static_cast<const char*>(notes->d_buf);
    if (note.n_type == NT_GNU_BUILD_ID && note.n_descsz <= kMaxBuildIdBytes &&
        std::string_view(bytes + name, note.n_namesz) == kOwner) {
      return {bytes + value, note.n_descsz};
    }
  }
  return {};
}

// Empty if there is none. Go's linker puts the note in a section but in no note segment.
std::string_view BuildId(const ElfFile& file) {
  std::string_view id;
  for (const GElf_Phdr& segment : file.segments()) {
    if (!id.empty() || segment.p_type != PT_NOTE) continue;
    id = BuildIdInNotes(file, segment.p_offset, segment.p_filesz, segment.p_align);
  }
  for (const ElfFile::Section& section : file.sections()) {
    const GElf_Shdr& header = section.header;
    if (!id.empty() || header.sh_type != SHT_NOTE) continue;
    id = BuildIdInNotes(file, header.sh_offset, header.sh_size, header.sh_addralign);
  }
  // A placeholder that nobody filled in identifies nothing.
  return id.find_first_not_of('\0') == std::string_view::npos ? std::string_view() : id;
}

std::string ContentHash(std::string_view bytes) {
  Sha256 hash;
  if (bytes.size() > 2 * kHashedAtEachEnd) {
    hash.Add(std::to_string(bytes.size()));
    hash.Add(bytes.substr(0, kHashedAtEachEnd));
    bytes = bytes.substr(bytes.size() - kHashedAtEachEnd);
  }
  hash.Add(bytes);
  return hash.Finish().substr(0, kContentHashBytes);
}

// Not a cryptographic hash: tables are kept by owner too, so a forged digest renames only the
// forger's own files.
class Digest {
 public:
  void Add(uint64_t place, std::string_view bytes) {
    value_ = XXH3_64bits_withSeed(&place, sizeof(place), value_);
    value_ = XXH3_64bits_withSeed(bytes.data(), bytes.size(), value_);
  }
  uint64_t value() const { return value_; }

 private:
  uint64_t value_ = 0;
};

// The same for a file and its stripped copy.
uint64_t CodeDigest(const ElfFile& file) {
  Digest digest;
  for (const ElfFile::Section& section : file.sections()) {
    if ((section.header.sh_flags & SHF_EXECINSTR) != 0) {
      digest.Add(section.header.sh_addr, file.BytesOf(section));
    }
  }
  return digest.value();
}

bool MayGiveNames(const ElfFile::Section& section) {
  if (section.header.sh_type == SHT_NOBITS) return false;
  if (section.name.find("debug_") != std::string_view::npos) return false;  // DWARF, which is huge.
  return section.header.sh_type != SHT_PROGBITS || (section.header.sh_flags & SHF_ALLOC) == 0 ||
         section.name == ".eh_frame" || section.name.ends_with(".gopclntab");
}

uint64_t NamesDigest(const ElfFile& file) {
  Digest digest;
  const bool has_sections = std::ranges::any_of(file.sections(), [](const auto& section) {
    return (section.header.sh_flags & SHF_EXECINSTR) != 0;
  });
  for (const GElf_Phdr& segment : file.segments()) {
    if (segment.p_type != PT_LOAD) continue;
    digest.Add(segment.p_offset, {});
    digest.Add(segment.p_vaddr,
               has_sections ? ""sv : file.BytesAtOffset(segment.p_offset, segment.p_filesz));
  }
  for (const ElfFile::Section& section : file.sections()) {
    if (MayGiveNames(section)) digest.Add(section.header.sh_addr, file.BytesOf(section));
  }
  return digest.value();
}

}  // namespace

std::string EncodeIdentity(const ElfFile& file) {
  const std::string_view id = BuildId(file);
  const uint64_t names = NamesDigest(file);
  const uint64_t code = CodeDigest(file);
  std::string out;
  PutRaw(out, id.empty() ? IdOrigin::kContentHash : IdOrigin::kBuildIdNote);
  PutRaw(out, code != 0 ? code : names);  // Without sections, it is no file's twin.
  PutRaw(out, names);
  return out.append(id.empty() ? ContentHash(file.bytes()) : id);
}

std::optional<Identity> DecodeIdentity(std::string_view reply, int fd) {
  struct stat status{};
  if (reply.size() <= 1 + kDigestBytes || fstat(fd, &status) != 0) return std::nullopt;
  const auto origin = static_cast<IdOrigin>(reply.front());
  if (origin != IdOrigin::kBuildIdNote && origin != IdOrigin::kContentHash) return std::nullopt;
  return Identity{origin, std::string(reply.substr(1 + kDigestBytes)),
                  std::string(reply.substr(1, kDigestBytes)), status.st_uid};
}

}  // namespace profd
