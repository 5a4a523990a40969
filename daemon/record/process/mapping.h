// Code as a live process has it mapped.
#pragma once

#include <cstdint>
#include <memory>

#include "lib/base/clock.h"
#include "lib/recording/binary.h"

namespace profd {

struct Image;  // What unwinding needs of a file's content: see record/binaries/image.h.

// One use of a file. Path and inode do not prove that two uses have the same content, so each
// is identified on its own, when a sample first lands in it. Recording thread only.
struct Binary {
  enum class State : uint8_t { kUnseen, kRequested, kSettled };

  std::shared_ptr<const FileName> file;
  Nanos mapped_at = 0;  // A time at which this content was mapped.
  State state = State::kUnseen;
  std::shared_ptr<const Identity> identity;  // Final once settled, and may stay null.
  std::shared_ptr<Image> image;
};

// An executable range of an address space.
struct Mapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t file_offset = 0;
  std::shared_ptr<Binary> binary;
};

// One level of a live call chain. Callers' addresses are return addresses, as in perf.
struct LiveFrame {
  const Mapping* mapping = nullptr;  // Null only for a sampled address in no known mapping.
  uint64_t address = 0;
};

}  // namespace profd
