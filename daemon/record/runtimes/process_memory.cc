#include "daemon/record/runtimes/process_memory.h"

#include <sys/uio.h>

#include <cerrno>

#include "lib/base/units.h"

namespace profd {

std::string Memory::Bytes(uint64_t address, uint64_t size) {
  constexpr uint64_t kMostBytes = kMiB;
  if (size > kMostBytes) return "";
  std::string bytes(size, '\0');
  return Read(address, bytes) ? bytes : "";
}

bool ProcessMemory::Read(uint64_t address, std::span<char> out) {
  pages_left_ -= static_cast<int64_t>(1 + out.size() / kPageBytes);
  if (pages_left_ < 0 || failure_ != 0 || address < kPageBytes) return false;
  const iovec local{out.data(), out.size()};
  const iovec remote{reinterpret_cast<void*>(address), out.size()};
  const ssize_t size = process_vm_readv(tid_, &local, 1, &remote, 1, 0);
  if (size < 0 && errno != EFAULT) failure_ = errno;
  return size == std::ssize(out);
}

}  // namespace profd
