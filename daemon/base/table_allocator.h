#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

namespace profd {

inline constexpr size_t kHugePageBytes = size_t{2} << 20;

// For tables that are read at random with cold caches. In a virtual machine, translating such an
// address takes about as long as reading it, so a table that fills huge pages asks for them.
template <typename T>
struct TableAllocator {
  using value_type = T;

  T* allocate(size_t count) {
    const size_t bytes = count * sizeof(T);
    if (bytes % kHugePageBytes != 0) return std::allocator<T>().allocate(count);
    auto* start = static_cast<char*>(mmap(nullptr, bytes + kHugePageBytes, PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (start == MAP_FAILED) throw std::bad_alloc();
    const size_t before = -reinterpret_cast<uintptr_t>(start) % kHugePageBytes;
    if (before > 0) munmap(start, before);
    munmap(start + before + bytes, kHugePageBytes - before);
    madvise(start + before, bytes, MADV_HUGEPAGE);
    return reinterpret_cast<T*>(start + before);
  }

  void deallocate(T* table, size_t count) {
    const size_t bytes = count * sizeof(T);
    if (bytes % kHugePageBytes != 0) return std::allocator<T>().deallocate(table, count);
    munmap(table, bytes);
  }

  bool operator==(const TableAllocator&) const = default;
};

}  // namespace profd
