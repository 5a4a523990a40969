#include "lib/recording/segment_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "lib/base/file.h"
#include "lib/base/units.h"

namespace profd {
namespace {

constexpr uint64_t kLargestSegmentFile = 512 * kMiB;
constexpr size_t kMostBlocks = 65536;

// Stops early at an unreadable sector, since what precedes it is still of use.
Result<std::string> ReadPrefix(const std::string& path, uint64_t limit) {
  PROFD_ASSIGN(const UniqueFd fd, OpenFile(path, O_RDONLY | O_NONBLOCK));
  struct stat info{};
  if (fstat(fd.get(), &info) != 0) return SystemError("cannot read " + path);
  std::string bytes(std::min({static_cast<uint64_t>(info.st_size), limit, kLargestSegmentFile}), 0);
  size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t count = read(fd.get(), bytes.data() + done, bytes.size() - done);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0 && (done == 0 || errno == ENOMEM)) return SystemError("cannot read " + path);
    if (count <= 0) break;
    done += count;
  }
  bytes.resize(done);
  return bytes;
}

}  // namespace

std::string EncodeSegment(const Segment& segment, size_t first_block) {
  std::string out;
  if (first_block == 0) {
    out = Preamble(kSegmentFormat);
    PutFrame(out, SerializeHeader(*segment.header));
  }
  for (size_t i = first_block; i < segment.blocks.size(); ++i) {
    PutFrame(out, SerializeBlock(*segment.blocks[i]));
  }
  return out;
}

Result<SegmentFile> DecodeSegment(std::string_view bytes) {
  SegmentFile file{.bytes = bytes.size()};
  PROFD_TRY(TakePreamble(bytes, kSegmentFormat));
  auto header = ParseHeader(TakeFrame(bytes).value_or(""));
  if (!header.ok()) return Error{Code::kDataLoss, "its header is damaged"};
  file.segment.header = std::make_shared<const SegmentHeader>(*std::move(header));
  while (!bytes.empty()) {
    auto block = ParseBlock(TakeFrame(bytes).value_or(""));
    file.whole = block.ok() && block->begin == file.segment.end() &&
                 file.segment.blocks.size() < kMostBlocks;
    if (!file.whole) break;
    file.segment.blocks.push_back(std::make_shared<const Block>(*std::move(block)));
  }
  if (file.segment.blocks.empty()) return Error{Code::kDataLoss, "its first block is damaged"};
  return file;
}

Result<SegmentFile> ReadSegmentFile(const std::string& path, uint64_t limit) {
  PROFD_ASSIGN(const std::string bytes, ReadPrefix(path, limit));
  auto file = DecodeSegment(bytes);
  if (!file.ok()) return file.error().Within(path);
  return file;
}

}  // namespace profd
