#include "daemon/keep/symbols/table_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <utility>

#include "lib/base/file.h"
#include "lib/base/text.h"

namespace profd {
namespace {

// With the version in the name, one profd never replaces or evicts the files of a newer one.
constexpr std::string_view kSuffix = ".sym2";
constexpr std::string_view kFirstSuffix = ".sym1";

class FileSink final : public Sink {
 public:
  FileSink(Disk& disk, const WritableFile& file) : disk_(disk), file_(file) {}

  Status Write(std::string_view bytes) override {
    return disk_.Write(file_, std::exchange(offset_, offset_ + bytes.size()), bytes);
  }

 private:
  Disk& disk_;
  const WritableFile& file_;
  uint64_t offset_ = 0;
};

bool IsSameFile(int fd, const std::string& path) {
  struct stat open{};
  struct stat named{};
  return fstat(fd, &open) == 0 && stat(path.c_str(), &named) == 0 && open.st_dev == named.st_dev &&
         open.st_ino == named.st_ino;
}

}  // namespace

std::string TablePath(const std::string& directory, const std::string& key, TableAccount account) {
  return fmt::format("{}/{}{}{}", directory, key, account == 0 ? "" : fmt::format("@{}", account),
                     kSuffix);
}

std::optional<TableFileName> ParseTableFileName(std::string_view name) {
  if (!name.ends_with(kSuffix) && !name.ends_with(kFirstSuffix)) return std::nullopt;
  name.remove_suffix(kSuffix.size());
  const size_t at = name.find('@');
  if (at == std::string_view::npos) return TableFileName{std::string(name)};
  return TableFileName{std::string(name.substr(0, at)),
                       ParseInteger<TableAccount>(name.substr(at + 1)).value_or(0)};
}

Result<TablePtr> OpenUnverifiedTable(const std::string& path) {
  PROFD_ASSIGN(UniqueFd file, OpenFile(path, O_RDONLY | O_NOFOLLOW));
  return SymbolTable::Open(std::move(file));
}

Result<TablePtr> OpenTableFile(const std::string& path) {
  PROFD_ASSIGN(TablePtr table, OpenUnverifiedTable(path));
  PROFD_TRY(table->Verify());
  return table;
}

Status WriteTableFile(Disk& disk, const SymbolTable& table, const std::string& path) {
  PROFD_TRY(disk.Remove(path));
  PROFD_ASSIGN(const WritableFile file, disk.Open(path));
  FileSink sink(disk, file);
  PROFD_TRY(table.CopyTo(sink));
  return disk.Sync(file);
}

Status LinkOrCopyTable(Disk& disk, const SymbolTable& table, const std::string& path) {
  if (IsSameFile(table.fd(), path)) return {};
  const std::string partial = path + ".new";
  PROFD_TRY(disk.Remove(partial));
  // By descriptor, so that it is this table even if the shelf has a newer one by now.
  const std::string source = fmt::format("/proc/self/fd/{}", table.fd());
  Status status;
  if (linkat(AT_FDCWD, source.c_str(), AT_FDCWD, partial.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    status = WriteTableFile(disk, table, partial);
  }
  if (status.ok()) status = disk.Rename(partial, path);
  if (!status.ok()) (void)disk.Remove(partial);
  return status;
}

}  // namespace profd
