// For tables that are read at random with cold caches. In a virtual machine, translating such an
// address takes about as long as reading it, and faulting in small pages ten times as long as a
// huge one.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>
#include <new>

namespace profd {

inline constexpr size_t kHugePageBytes = size_t{2} << 20;

inline void* NewHugePages(size_t bytes) {
  void* memory = ::operator new(bytes, std::align_val_t{kHugePageBytes});
  madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

inline void DeleteHugePages(void* memory) {
  ::operator delete(memory, std::align_val_t{kHugePageBytes});
}

// A base for an object that fills one.
struct InHugePage {
  static void* operator new(size_t bytes) { return NewHugePages(bytes); }
  static void operator delete(void* memory) { DeleteHugePages(memory); }
};

// Uses them for arrays that fill at least one.
template <typename T>
struct HugePageAllocator {
  using value_type = T;

  T* allocate(size_t count) {
    const size_t bytes = count * sizeof(T);
    if (bytes < kHugePageBytes) return std::allocator<T>().allocate(count);
    return static_cast<T*>(NewHugePages(bytes));
  }
  void deallocate(T* memory, size_t count) {
    if (count * sizeof(T) < kHugePageBytes) return std::allocator<T>().deallocate(memory, count);
    DeleteHugePages(memory);
  }
  bool operator==(const HugePageAllocator&) const = default;
};

}  // namespace profd
