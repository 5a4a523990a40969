#include "daemon/record/process/file_names.h"

#include <algorithm>
#include <array>

#include "lib/base/hash.h"

namespace profd {
namespace {

constexpr size_t kFirstSweep = 1024;

}  // namespace

BinaryKind KindOfPath(std::string_view path) {
  if (path == "[vdso]") return BinaryKind::kVdso;
  // Shared and huge anonymous memory is backed by files that have no name.
  constexpr std::string_view kAnonymous[] = {"//anon", "/dev/zero", "/anon_hugepage", "/SYSV"};
  const bool anonymous =
      !path.starts_with('/') ||
      std::ranges::any_of(kAnonymous, [&](auto prefix) { return path.starts_with(prefix); });
  return anonymous ? BinaryKind::kAnonymous : BinaryKind::kFile;
}

std::string_view WithoutDeletedMark(std::string_view path) {
  constexpr std::string_view kMark = " (deleted)";
  if (path.ends_with(kMark)) path.remove_suffix(kMark.size());
  return path;
}

std::shared_ptr<const FileName> FileNames::Intern(const MmapRecord& mapping) {
  const BinaryKind kind = KindOfPath(mapping.path);
  MmapRecord file = mapping;
  if (kind != BinaryKind::kFile) file = {.path = kind == BinaryKind::kVdso ? "[vdso]" : "//anon"};
  file.path = WithoutDeletedMark(file.path);

  if (names_.size() >= sweep_at_) {
    erase_if(names_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = std::max(kFirstSweep, 2 * names_.size());
  }
  std::weak_ptr<const FileName>& place = names_[WordsHash()(
      std::array<uint64_t, 4>{std::hash<std::string_view>()(file.path), file.inode, file.generation,
                              uint64_t{file.major} << 32 | file.minor})];
  std::shared_ptr<const FileName> name = place.lock();
  if (!name || name->path != file.path || name->inode != file.inode || name->major != file.major ||
      name->minor != file.minor || name->generation != file.generation) {
    // Not make_shared, whose block the weak reference would keep.
    name.reset(new FileName{kind, std::string(file.path), file.major, file.minor, file.inode,
                            file.generation});
    place = name;
  }
  return name;
}

}  // namespace profd
