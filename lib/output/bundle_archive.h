// Streams a .tar.zst.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "lib/base/clock.h"
#include "lib/base/sink.h"

struct archive;

namespace profd {

// A bundle ends in this zstd frame, which unpacks to nothing, and then the CRC-32 of all before it.
inline constexpr std::string_view kBundleSeal{"\x50\x2a\x4d\x18\x0c\0\0\0PROFDEND", 16};

class BundleArchive {
 public:
  // Entries belong to root, are private, and bear `wall_time`.
  static Result<std::unique_ptr<BundleArchive>> Open(Sink& sink, Nanos wall_time);
  BundleArchive(const BundleArchive&) = delete;
  ~BundleArchive();

  // Tar states a size before the content, so the file is held in memory unless `write` calls
  // ExpectSize first.
  Status AddFile(const std::string& path, const std::function<Status(Sink&)>& write);

  // Without this, the archive is left visibly cut short.
  Status Finish();

 private:
  class FileSink;

  BundleArchive(Sink& sink, Nanos wall_time);
  Status Check(bool succeeded) const;
  Status BeginFile(const std::string& path, uint64_t size);
  Status WriteContent(std::string_view bytes);

  Sink& sink_;
  Nanos wall_time_;
  archive* archive_;
  std::optional<Error> sink_error_;
  uint32_t checksum_ = 0;
};

}  // namespace profd
