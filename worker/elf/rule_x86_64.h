// How to get from one x86-64 frame to its caller.
#pragma once

#include <elf.h>

#include <array>
#include <cstdint>

namespace profd::x86_64 {

// DWARF's numbering.
enum Register : uint8_t {
  kRax,
  kRdx,
  kRcx,
  kRbx,
  kRsi,
  kRdi,
  kRbp,
  kRsp,
  kR8,
  kR9,
  kR10,
  kR11,
  kR12,
  kR13,
  kR14,
  kR15,
  kRip,
  kRegisterCount,
};

inline constexpr std::array<Register, 6> kCalleeSaved = {kRbp, kRbx, kR12, kR13, kR14, kR15};
inline constexpr std::array<Register, 9> kScratch = {kRax, kRdx, kRcx, kRsi, kRdi,
                                                     kR8,  kR9,  kR10, kR11};

// The CFA is the caller's stack pointer. Unless noted, the return address lies just below it.
struct UnwindRule {
  static constexpr uint32_t kMachine = EM_X86_64;

  enum class Kind : uint8_t {
    kNone,              // Nothing is known, so only the frame pointer can help.
    kOffset,            // CFA = base + offset.
    kIndirect,          // CFA = *(base + offset + 8 * index) + 8 * operand.
    kPlt,               // As kOffset, plus 8 from byte `operand` of each 16-byte entry on.
    kReturnInRegister,  // As kOffset, with the return address in register `operand`.
    kClone,             // As kOffset in the parent. The child's stack begins here.
    kSignal,            // The stack pointer points at a ucontext_t.
    kEntry,             // The outermost frame.
    kUnusable,          // Described, but in a way that is not followed.
    kDerived,           // As kOffset, but worked out from the code, so the walk must confirm it.
  };
  enum Flag : uint8_t {
    kFrameRecord = 1,        // At calls, rbp points at the saved rbp and the return address.
    kCallerInterrupted = 2,  // The "return address" is the next instruction, and follows no call.
    kCallersRecord = 4,      // It has no record, and rbp still points at its caller's.
    kUnusualSaves = 8,       // Not all that it saves is of kCalleeSaved and counts from the CFA.
    kSavedFromRsp = 16,      // See `saved_from_register`.
    kSavesScratch = 32,      // Register `index` is kept `operand` words below the CFA.
    kLosesScratch = 64,      // It saves more of kScratch than that can express.
  };
  static constexpr int8_t kUnchanged = 127;
  static constexpr int8_t kInRegister = kUnchanged - kRip;  // Plus that register's number.
  static constexpr int8_t kLost = -128;
  static constexpr int8_t kFrameRecordSlot = -2;

  int32_t offset = 0;
  Kind kind = Kind::kNone;
  uint8_t base = kRsp;
  uint8_t index = kRegisterCount;  // None.
  uint8_t operand = 0;
  uint8_t flags = 0;
  // Bit i: saved[i] counts from rbp, as in a realigned frame, or with kSavedFromRsp from rsp.
  uint8_t saved_from_register = 0;
  // Where each of kCalleeSaved is kept, in words from the CFA.
  std::array<int8_t, 6> saved = {kUnchanged, kUnchanged, kUnchanged,
                                 kUnchanged, kUnchanged, kUnchanged};

  bool IsValid() const {
    return kind <= Kind::kDerived && base < kRegisterCount && index <= kRegisterCount &&
           ((flags & kSavesScratch) == 0 || index < kRegisterCount) &&
           (kind != Kind::kReturnInRegister || operand < kRegisterCount);
  }
  bool operator==(const UnwindRule&) const = default;
};

}  // namespace profd::x86_64
