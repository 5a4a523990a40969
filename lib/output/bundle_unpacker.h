// Reads the files of a .tar.zst that may be damaged or hostile. Nothing reaches the disk.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "lib/base/result.h"

struct archive;

namespace profd {

class BundleUnpacker {
 public:
  struct File {
    std::string path;  // Raw bytes.
    uint64_t size = 0;
  };

  // It reads the descriptor once from start to end, so a pipe will do.
  static Result<std::unique_ptr<BundleUnpacker>> Open(int fd);
  BundleUnpacker(const BundleUnpacker&) = delete;
  ~BundleUnpacker();

  // The next regular file, or none at the end.
  Result<std::optional<File>> Next();
  // The content of that file.
  Result<std::string> Read(const File& file);

  // Whether it has profd's checksum, with which Finish can check the rest without unpacking it.
  bool sealed() const;
  // Fails if the rest is cut short or damaged.
  Status Finish();

 private:
  class Stream;

  explicit BundleUnpacker(int fd);
  Error Failure() const;

  std::unique_ptr<Stream> stream_;
  std::optional<Error> stream_error_;
  archive* archive_;
  uint64_t declared_bytes_ = 0;
};

Error DamagedBundle(std::string_view how);
Error NotABundle(std::string_view why);

}  // namespace profd
