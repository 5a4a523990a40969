#include "worker/names/line_job.h"

#include <algorithm>

#include "lib/base/bytes.h"
#include "worker/elf/identify.h"
#include "worker/names/dwarf_lines.h"
#include "worker/names/elf_symbols.h"

namespace profd {
namespace {

bool HasDwarf(const ElfFile& file) {
  return file.FindSection(".debug_info") != nullptr || file.FindSection(".zdebug_info") != nullptr;
}

// Format version 1 has no digests.
bool IsTheBinary(const ElfFile& file, const Identity& identity) {
  if (file.FindSection(".text") == nullptr && !file.sections().empty()) return false;
  const std::string own = EncodeIdentity(file).substr(1);
  return own.starts_with(identity.digest) && own.substr(kDigestBytes) == identity.build_id;
}

// Without the binary. A tool that moves code keeps the build ID, but not the segments.
bool FitsSegments(const ElfFile& file, const LineJob& job) {
  const auto has = [&](const CodeSegment& code) {
    return std::ranges::any_of(file.segments(), [&](const GElf_Phdr& load) {
      return load.p_type == PT_LOAD && load.p_vaddr == code.address && load.p_memsz == code.size;
    });
  };
  const std::string code_digest = job.identity.digest.substr(0, kDigestBytes / 2);
  const bool has_other_code = file.FindSection(".text") != nullptr &&
                              !EncodeIdentity(file).substr(1).starts_with(code_digest);
  return BuildIdNoteOf(file) == job.identity.build_id && !has_other_code &&
         std::ranges::all_of(job.segments, has);
}

std::map<uint64_t, uint64_t> ByAddress(const std::set<uint64_t>& offsets,
                                       const std::vector<CodeSegment>& segments) {
  std::map<uint64_t, uint64_t> by_address;
  for (const CodeSegment& code : segments) {
    for (auto at = offsets.lower_bound(code.file_offset);
         at != offsets.end() && *at - code.file_offset < code.size; ++at) {
      by_address[*at - code.file_offset + code.address] = *at;
    }
  }
  return by_address;
}

}  // namespace

std::string LineJob::Encode() const {
  std::string bytes;
  PutString(bytes, identity.build_id);
  PutString(bytes, identity.digest);
  PutVarint(bytes, supplement_sought);
  PutVarint(bytes, segments.size());
  for (const CodeSegment& segment : segments) PutRaw(bytes, segment);
  for (const uint64_t offset : offsets) PutVarint(bytes, offset);
  return bytes;
}

LineJob LineJob::Decode(std::string_view bytes) {
  ByteReader in(bytes);
  LineJob job;
  job.identity.build_id = in.String();
  job.identity.digest = in.String();
  job.supplement_sought = in.Varint() != 0;
  job.segments.resize(in.Index(kMaxCodeSegments + 1));
  for (CodeSegment& segment : job.segments) segment = in.Raw<CodeSegment>();
  while (!in.empty()) job.offsets.insert(in.Varint());
  return job;
}

std::string WantedFiles::Encode() const {
  std::string bytes;
  for (const std::string& text : {debug_link, supplement_path, supplement_id})
    PutString(bytes, text);
  return bytes;
}

WantedFiles WantedFiles::Decode(std::string_view bytes) {
  ByteReader in(bytes);
  return {std::string(in.String()), std::string(in.String()),
          std::string(in.String().substr(0, kMaxBuildIdBytes))};
}

std::optional<LineTable> ReadLines(std::span<const int> fds, const LineJob& job,
                                   WantedFiles& wanted) {
  std::deque<ElfFile> files;
  for (const int fd : fds) {
    if (Result<ElfFile> file = ElfFile::Open(fd); file.ok()) files.push_back(*std::move(file));
  }
  const auto find = [&](auto suits) -> const ElfFile* {
    const auto found = std::ranges::find_if(files, suits);
    return found != files.end() ? &*found : nullptr;
  };
  const ElfFile* binary =
      find([&](const ElfFile& file) { return IsTheBinary(file, job.identity); });
  if (binary != nullptr) wanted.debug_link = DebugLinkOf(*binary);
  const ElfFile* debug = find([&](const ElfFile& file) {
    return HasDwarf(file) && (binary == nullptr ? FitsSegments(file, job)
                                                : &file == binary || IsDebugFileOf(file, *binary));
  });
  if (debug == nullptr) return std::nullopt;

  const std::string_view link = SectionContent(*debug, ".gnu_debugaltlink");
  const size_t path_end = link.find('\0');
  const std::string_view id = path_end != link.npos ? link.substr(path_end + 1) : "";
  if (!id.empty() && !job.supplement_sought) {
    wanted.supplement_path = link.substr(0, path_end);
    wanted.supplement_id = id;
    return std::nullopt;
  }
  const ElfFile* shared =
      find([&](const ElfFile& file) { return !id.empty() && BuildIdNoteOf(file) == id; });
  const auto supplement = shared != nullptr && shared != debug ? DwarfFile::Open(*shared) : nullptr;
  const auto dwarf = DwarfFile::Open(*debug);
  if (!dwarf) return std::nullopt;
  if (supplement) dwarf->UseSupplement(*supplement);
  return dwarf->LinesAt(
      ByAddress(job.offsets, binary != nullptr ? CodeSegmentsOf(*binary) : job.segments));
}

}  // namespace profd
