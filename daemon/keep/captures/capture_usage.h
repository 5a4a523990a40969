// What captures take on disk together. A symbol table that several link to counts once.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "daemon/keep/captures/capture.h"

namespace profd {

class CaptureUsage {
 public:
  void Add(const Capture& capture);
  void Remove(const Capture& capture);  // One that was added.

  uint64_t bytes() const { return bytes_; }
  size_t count() const { return count_; }
  // The part of a capture's bytes that those added take already.
  uint64_t SharedWith(const Capture& capture) const;

  // Lowers each one's `bytes` to its own files and an even part of each file that it shares, so
  // that they add up to what all take.
  static void ShareOut(std::vector<Capture>& captures);

 private:
  struct Hash {
    size_t operator()(const StoredFile& file) const { return file.inode; }
  };

  std::unordered_map<StoredFile, uint64_t, Hash> links_;
  uint64_t bytes_ = 0;
  size_t count_ = 0;
};

}  // namespace profd
