// How to get from one arm64 frame to its caller.
#pragma once

#include <elf.h>

#include <cstdint>

namespace profd::arm64 {

// DWARF's numbering, which is also the order in a sample and in a signal's frame.
enum Register : uint8_t { kFp = 29, kLr, kSp, kPc, kRegisterCount };

inline constexpr uint64_t kInstructionBytes = 4;

// The CFA is the caller's stack pointer.
struct UnwindRule {
  static constexpr uint32_t kMachine = EM_AARCH64;

  enum class Kind : uint8_t {
    kNone,      // Nothing is known, so only the frame pointer can help.
    kOffset,    // CFA = base + offset.
    kRecord,    // The frame pointer leads to the caller, whose stack pointer is unknown.
    kClone,     // As kOffset in the parent. The child's stack begins here.
    kSignal,    // The stack pointer points at the kernel's signal frame.
    kEntry,     // The outermost frame.
    kUnusable,  // Described, but in a way that is not followed.
    kDerived,   // As kOffset, but worked out from the code, so the walk must confirm it.
  };
  enum Flag : uint8_t {
    kSavesFp = 1,
    // Go's runtime has faked this call. The caller's link register is at the CFA, and its stack
    // pointer 16 bytes higher.
    kCallerInterrupted = 2,
  };
  static constexpr uint8_t kInSlot = kRegisterCount;

  int32_t offset = 0;
  int32_t return_slot = 0;  // From the CFA, if `return_register` is kInSlot.
  int32_t fp_slot = 0;      // From the CFA, with kSavesFp.
  Kind kind = Kind::kNone;
  uint8_t base = kSp;
  uint8_t return_register = kLr;
  uint8_t flags = 0;

  // Whether it keeps the two side by side, as it must for its own frame pointer to point at them.
  bool HasRecord() const {
    return (flags & kSavesFp) != 0 && return_register == kInSlot &&
           return_slot == int64_t{fp_slot} + 8;
  }

  bool IsValid() const {
    return kind <= Kind::kDerived && base <= kSp && return_register <= kInSlot;
  }
  bool operator==(const UnwindRule&) const = default;
};

}  // namespace profd::arm64
