#include "daemon/record/runtimes/hotspot_prologue.h"

namespace profd {
namespace {

// It bangs the stack, and then has: push %rbp; perhaps mov %rsp,%rbp; sub $N,%rsp. Or it has that
// sub alone, and saves rbp afterwards.
FramePart InPrologue(std::string_view done) {
  const auto has = [&](std::string_view bytes) { return done.find(bytes) != done.npos; };
  if (has("\x48\x83\xec") || has("\x48\x81\xec")) {
    return has("\x55\x48") ? FramePart::kWhole : FramePart::kReserved;
  }
  const bool pushed = done.ends_with("\x55") || done.ends_with("\x55\x48\x8b\xec") ||
                      done.ends_with("\x55\x48\x89\xe5");
  return pushed ? FramePart::kSavedFramePointer : FramePart::kReturnAddress;
}

// After pop %rbp there are only a look for a safepoint or an exception, and ret.
bool OnlyReturns(std::string_view code) {
  struct Skipped {
    std::string_view start;
    size_t size;
  };
  constexpr Skipped kSkipped[] = {
      {"\x49\x3b\x67", 4},      // cmp N(%r15),%rsp
      {"\x49\x3b\xa7", 7},      // The same, further on.
      {"\x4d\x8b\x97", 7},      // mov N(%r15),%r10
      {"\x41\x85\x02", 3},      // test %eax,(%r10)
      {"\x49\x83\x7f\x08", 5},  // cmpq $0,8(%r15)
      {"\x49\x81\x7f\x08", 8},  // The same, in its long form.
      {"\x0f\x87", 6},          // ja
      {"\x0f\x85", 6},          // jne
  };
  for (const auto& [start, size] : kSkipped) {
    if (code.starts_with(start)) code.remove_prefix(std::min(size, code.size()));
  }
  return code.starts_with('\xc3');
}

}  // namespace

FramePart FramePartAt(Memory& memory, const CodeBlob& blob, uint64_t ip) {
  constexpr uint64_t kLongestPrologue = 256;
  constexpr uint64_t kLongestEpilogue = 24;
  if (ip <= blob.entry) return FramePart::kReturnAddress;
  if (ip < blob.frame_complete && ip - blob.entry < kLongestPrologue) {
    return InPrologue(memory.Bytes(blob.entry, ip - blob.entry));
  }
  const std::string code = memory.Bytes(ip, kLongestEpilogue);
  if (code.starts_with('\x5d')) return FramePart::kSavedFramePointer;
  return OnlyReturns(code) ? FramePart::kReturnAddress : FramePart::kWhole;
}

}  // namespace profd
