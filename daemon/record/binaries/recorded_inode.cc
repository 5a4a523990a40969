#include "daemon/record/binaries/recorded_inode.h"

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "lib/base/bytes.h"
#include "lib/base/unique_fd.h"

namespace profd {
namespace {

// After its header, and up to its protection, flags and path.
struct Mmap2Record {
  uint32_t pid, tid;
  uint64_t address, length, offset;
  RecordedInode file;
};

struct Unmap {
  size_t size;
  void operator()(char* address) const { munmap(address, size); }
};
using Mapped = std::unique_ptr<char, Unmap>;

Result<Mapped> Map(int fd, size_t size, int protection, int flags) {
  void* address = mmap(nullptr, size, protection, flags, fd, 0);
  if (address == MAP_FAILED) return SystemError("cannot map it to learn its inode");
  return Mapped(static_cast<char*>(address), {size});
}

}  // namespace

Result<RecordedInode> RecordedInodeOf(int fd) {
  perf_event_attr attr{};
  attr.type = PERF_TYPE_SOFTWARE;
  attr.size = PERF_ATTR_SIZE_VER0;
  attr.config = PERF_COUNT_SW_DUMMY;
  attr.exclude_kernel = attr.exclude_hv = 1;
  // The mapping is not executable, so it stays out of the recording.
  attr.mmap = attr.mmap2 = attr.mmap_data = 1;
  const UniqueFd event(static_cast<int>(
      syscall(SYS_perf_event_open, &attr, /*this thread*/ 0, -1, -1, PERF_FLAG_FD_CLOEXEC)));
  if (!event.valid()) return SystemError("cannot open an event to learn its inode");

  // Room for the ring's own record, and for one with the longest path.
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t ring_bytes = 2 * page;
  PROFD_ASSIGN(const Mapped ring,
               Map(event.get(), page + ring_bytes, PROT_READ | PROT_WRITE, MAP_SHARED));
  PROFD_ASSIGN(const Mapped file, Map(fd, page, PROT_READ, MAP_PRIVATE));

  const uint64_t written = reinterpret_cast<const perf_event_mmap_page*>(ring.get())->data_head;
  for (ByteReader in({ring.get() + page, std::min<size_t>(written, ring_bytes)}); !in.empty();) {
    const auto header = in.Raw<perf_event_header>();
    const auto record = ByteReader(in.Bytes(header.size - sizeof header)).Raw<Mmap2Record>();
    if (header.type == PERF_RECORD_MMAP2 &&
        record.address == reinterpret_cast<uintptr_t>(file.get())) {
      return record.file;
    }
  }
  return Error{Code::kUnavailable, "the kernel did not report its inode"};
}

}  // namespace profd
