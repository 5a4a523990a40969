#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <memory>

#include "daemon/record/process/mapping.h"
#include "daemon/record/rings/record.h"

namespace profd {

// What the kernel's records call a file whose path does not fit in them.
inline constexpr std::string_view kPathTooLong = "//toolong";

BinaryKind KindOfPath(std::string_view path);

// Without the " (deleted)" that the kernel adds to the path of an unlinked file.
std::string_view WithoutDeletedMark(std::string_view path);

// Whether the range is made of x86-64's smallest huge pages.
constexpr bool IsWholeHugePages(uint64_t start, uint64_t end) {
  return (start | end) % (uint64_t{2} << 20) == 0;
}

// Gives mappings from records and from /proc the same names, and stores each name once.
class FileNames {
 public:
  std::shared_ptr<const FileName> Intern(const MmapRecord& mapping);
  size_t size() const { return names_.size(); }

 private:
  boost::unordered_flat_map<uint64_t, std::weak_ptr<const FileName>> names_;  // By hash.
  size_t sweep_at_ = 0;
};

}  // namespace profd
