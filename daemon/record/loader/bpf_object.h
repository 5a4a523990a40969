// Loads the BPF programs that the build has embedded.
#pragma once

#include <bpf/libbpf.h>

#include <memory>
#include <string_view>

#include "lib/base/result.h"

// Defines EmbeddedBpf(), the bytes of the object that profd_embed_bpf has put on the assembler's
// path.
#define PROFD_EMBED_BPF(name)                   \
  asm(".pushsection .rodata\n.balign 8\n"       \
      "profd_" #name "_begin: .incbin \"" #name \
      ".bpf.o\"\n"                              \
      "profd_" #name "_end:\n.popsection");     \
  extern "C" const char profd_##name##_begin[]; \
  extern "C" const char profd_##name##_end[];   \
  static std::string_view EmbeddedBpf() { return {profd_##name##_begin, profd_##name##_end}; }

namespace profd {

template <auto kFree>
struct FreeWith {
  void operator()(auto* owned) const { kFree(owned); }
};
template <typename T, auto kFree>
using Owned = std::unique_ptr<T, FreeWith<kFree>>;

using BpfObject = Owned<bpf_object, bpf_object__close>;

// Each error says what this host lacks. Loading takes a fraction of a second.
Result<BpfObject> OpenBpfObject(std::string_view bytes);
Status LoadBpfObject(bpf_object& object);
Error BpfRefusal(std::string_view action, int number);

}  // namespace profd
