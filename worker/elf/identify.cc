#include "worker/elf/identify.h"

#include <sys/stat.h>

#include "lib/base/bytes.h"
#include "lib/base/sha256.h"
#include "lib/base/units.h"
#include "lib/symbols/file_digest.h"
#include "worker/elf/elf_file.h"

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

}  // namespace

std::string EncodeIdentity(const ElfFile& file) {
  const std::string_view id = BuildId(file);
  std::vector<NamedSection> sections;
  for (const ElfFile::Section& section : file.sections()) {
    sections.push_back({section.name, section.header});
  }
  std::string out;
  PutRaw(out, id.empty() ? IdOrigin::kContentHash : IdOrigin::kBuildIdNote);
  out += FileDigest(file.bytes(), file.segments(), sections);
  return out.append(id.empty() ? ContentHash(file.bytes()) : id);
}

std::optional<Identity> DecodeIdentity(std::string_view reply, int fd) {
  struct stat status{};
  if (reply.size() <= 1 + kDigestBytes || reply.size() > kMaxIdentityBytes ||
      fstat(fd, &status) != 0) {
    return std::nullopt;
  }
  const auto origin = static_cast<IdOrigin>(reply.front());
  if (origin != IdOrigin::kBuildIdNote && origin != IdOrigin::kContentHash) return std::nullopt;
  return Identity{origin, std::string(reply.substr(1 + kDigestBytes)),
                  std::string(reply.substr(1, kDigestBytes)), status.st_uid};
}

}  // namespace profd
