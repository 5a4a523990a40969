#include "lib/recording/dictionary.h"

#include <algorithm>

namespace profd {

const Placement* StoredProcess::FindPlacement(uint32_t module) const {
  const auto found = std::ranges::lower_bound(placements, module, {}, &Placement::module);
  return found != placements.end() && found->module == module ? &*found : nullptr;
}

uint64_t Dictionary::AddressOf(const Frame& frame, const StoredProcess& process) const {
  if (!HasFileOffsets(binaries[frame.binary].file.kind)) return frame.offset;
  const Placement* placement = process.FindPlacement(frame.module);
  return placement != nullptr ? frame.offset - placement->file_offset + placement->start : 0;
}

}  // namespace profd
