#include "daemon/record/pipeline/lasting_code.h"

#include <algorithm>

#include "lib/base/text.h"

namespace profd {

bool IsLasting(const Mapping& mapping, const AddressSpace& space, uint64_t program_at) {
  const FileName& file = *mapping.binary->file;
  if (file.kind != BinaryKind::kFile) return true;
  const Mapping* program = space.Find(program_at);
  if (program != nullptr && program->binary->file->inode == file.inode &&
      program->binary->file->path == file.path) {
    return true;
  }
  constexpr std::string_view kRuntime[] = {"ld-linux", "ld-musl-",      "ld-2.",        "libc.so",
                                           "libc-2.",  "libpthread.so", "libpthread-2."};
  const std::string_view name = BaseName(file.path);
  return std::ranges::any_of(kRuntime, [&](auto prefix) { return name.starts_with(prefix); });
}

}  // namespace profd
