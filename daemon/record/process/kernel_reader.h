// What /proc and /sys tell of the kernel's code.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "daemon/base/system_roots.h"

namespace profd {

struct KernelRange {
  uint64_t start = 0;
  uint64_t end = 0;
  std::string name;

  bool Contains(uint64_t address) const { return address >= start && address < end; }
  bool operator==(const KernelRange&) const = default;
};

// All empty where the kernel hides its addresses.
struct KernelLayout {
  KernelRange text;
  std::vector<KernelRange> interrupt_code;  // By which interrupts and softirqs are entered.
  std::vector<KernelRange> generated_code;  // BPF programs and trampolines.
};

KernelLayout ReadKernelLayout(const SystemRoots& roots);

// In address order, without overlaps.
std::vector<KernelRange> ParseModules(std::string_view text);

// The build ID in the ELF notes that sysfs shows of the kernel or a module; empty if none.
std::string BuildIdInNotes(std::string_view notes);

}  // namespace profd
