#include "binaries/jobs.h"

#include "base/bytes.h"
#include "base/sha256.h"
#include "binaries/rule_map.h"
#include "process/binary.h"

namespace profd {
namespace {

using namespace std::string_view_literals;

constexpr auto kOwner = "GNU\0"sv;
constexpr size_t kContentHashBytes = 20;
constexpr uint64_t kHashedAtEachEnd = 256 * kMiB;

Result<ElfFile> OpenOnlyFile(std::span<const int> fds) {
  if (fds.size() != 1) return Error{Code::kInvalidArgument, "expected one file"};
  return ElfFile::Open(fds[0]);
}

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

Result<std::string> Identify(std::span<const int> fds, std::string_view /*argument*/) {
  PROFD_ASSIGN(const ElfFile file, OpenOnlyFile(fds));
  const std::string_view id = BuildId(file);
  std::string out;
  PutRaw(out, id.empty() ? IdOrigin::kContentHash : IdOrigin::kBuildIdNote);
  return out.append(id.empty() ? ContentHash(file.bytes()) : id);
}

Result<std::string> BuildUnwindRules(std::span<const int> fds, std::string_view /*argument*/) {
  PROFD_ASSIGN(const ElfFile file, OpenOnlyFile(fds));
  RuleMap map;
  if (file.header().e_machine == EM_X86_64 && file.header().e_ident[EI_CLASS] == ELFCLASS64) {
    const bool is_go = AddGoRules(file, map);
    AddEhFrameRules(file, map);
    if (!is_go) AddDebugFrameRules(file, map);
    AddStubRules(file, map);
  }
  return std::move(map).Encode(file);
}

constexpr WorkerJob kJobs[] = {{kIdentifyJob, Identify}, {kUnwindRulesJob, BuildUnwindRules}};

}  // namespace

std::span<const WorkerJob> BinaryJobs() { return kJobs; }

}  // namespace profd
