// The kinds of CPU, by ELF's numbers.
#pragma once

#include <elf.h>

#include <cstdint>
#include <string_view>

namespace profd {

#ifdef __aarch64__
inline constexpr uint16_t kHostMachine = EM_AARCH64;
#else
inline constexpr uint16_t kHostMachine = EM_X86_64;
#endif

// By its name in uname.
constexpr uint16_t MachineNamed(std::string_view architecture) {
  return architecture == "aarch64" ? EM_AARCH64 : EM_X86_64;
}

// Where the kernel's code begins. On arm64, _text is a header before it, which kallsyms may omit.
constexpr std::string_view KernelStartSymbol(uint16_t machine) {
  return machine == EM_AARCH64 ? "_stext" : "_text";
}

}  // namespace profd
