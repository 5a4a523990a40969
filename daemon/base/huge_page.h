#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <new>

namespace profd {

// A base for a table that is read at random with cold caches. In a virtual machine, translating
// such an address takes about as long as reading it, unless the table lies in one huge page.
struct InHugePage {
  static constexpr size_t kBytes = size_t{2} << 20;

  static void* operator new(size_t bytes) {
    void* memory = ::operator new(bytes, std::align_val_t{kBytes});
    madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
  }
  static void operator delete(void* memory) { ::operator delete(memory, std::align_val_t{kBytes}); }
};

}  // namespace profd
