// Which function of a stack a person would know as their own.
#pragma once

#include "lib/query/profile.h"

namespace profd::explain {

// A stack counts for its innermost function of the highest of these.
enum class Ownership : uint8_t {
  kKernel,
  kSystem,  // The C library, or a runtime's native code.
  kNameless,
  kStandard,  // A language's standard library.
  kLibrary,
  kOwn,
  kOwnLock,  // What it calls is the same for all of the program's waits.
};

Ownership OwnershipOf(const Profile::Function& function, const Profile::Binary& binary);

}  // namespace profd::explain
