#include "worker/names/jitdump.h"

#include <unistd.h>

#include <algorithm>

#include "lib/base/bytes.h"
#include "lib/symbols/table_format.h"

namespace profd {
namespace {

constexpr uint32_t kDumpMagic = 0x4a695444;
constexpr uint64_t kTimesAreCycles = 1;
constexpr uint32_t kCodeLoad = 0;
constexpr uint32_t kCodeMove = 1;

struct DumpHeader {
  uint32_t magic, version, bytes, machine, unused, pid;
  uint64_t time, flags;
};

struct DumpRecord {
  uint32_t kind, bytes;
  uint64_t time;
};

struct CodeLoad {
  uint32_t pid, tid;
  uint64_t vma, address, size, index;  // Followed by the name and the code.
};

struct CodeMove {
  uint32_t pid, tid;
  uint64_t vma, old_address, address, size, index;
};

constexpr uint64_t kLongestOfInterest = sizeof(DumpRecord) + sizeof(CodeLoad) + kMaxSymbolName + 1;

}  // namespace

Result<std::string> ReadJitDumpHeader(int fd) {
  std::string bytes(sizeof(DumpHeader), '\0');
  const ssize_t got = pread(fd, bytes.data(), bytes.size(), 0);
  if (got < 0) return SystemError("cannot read the jitdump");
  const auto header = ByteReader(bytes).Raw<DumpHeader>();
  const bool whole = static_cast<size_t>(got) == bytes.size() && header.magic == kDumpMagic &&
                     header.bytes >= sizeof header;
  return whole ? bytes : std::string();
}

Result<uint64_t> ReadJitDump(int fd, uint64_t from, uint64_t until,
                             const std::function<void(const DumpedCode&)>& visit) {
  PROFD_ASSIGN(const std::string header_bytes, ReadJitDumpHeader(fd));
  if (header_bytes.empty()) return uint64_t{0};
  const auto header = ByteReader(header_bytes).Raw<DumpHeader>();
  std::string bytes(kLongestOfInterest, '\0');
  uint64_t offset = std::max<uint64_t>(from, header.bytes);
  while (offset < until) {
    const ssize_t got = pread(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (got < 0) return SystemError("cannot read the jitdump");
    const std::string_view start(bytes.data(), got);
    const auto record = ByteReader(start).Raw<DumpRecord>();
    if (record.bytes < sizeof record || record.bytes > until - offset) break;
    offset += record.bytes;

    ByteReader in(start.substr(0, record.bytes).substr(sizeof record));
    const Nanos time = (header.flags & kTimesAreCycles) != 0 ? 0 : static_cast<Nanos>(record.time);
    if (record.kind == kCodeLoad) {
      const auto load = in.Raw<CodeLoad>();
      const std::string_view name = in.rest().substr(0, in.rest().find('\0'));
      if (!name.empty()) visit({load.address, load.size, time, name});
    } else if (record.kind == kCodeMove) {
      const auto move = in.Raw<CodeMove>();
      if (in.ok()) visit({move.address, move.size, time, {}, move.old_address});
    }
  }
  return offset;
}

}  // namespace profd
