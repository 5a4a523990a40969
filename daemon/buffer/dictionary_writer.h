#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "buffer/dictionary.h"

namespace profd {

struct FrameKey {
  uint32_t module = 0;
  uint64_t offset = 0;

  bool operator==(const FrameKey&) const = default;
};

// Builds a segment's dictionary. Each Intern returns the index that a reader will see, and encodes
// the entry if it is new.
class DictionaryWriter {
 public:
  DictionaryWriter();
  ~DictionaryWriter();

  uint32_t InternBinary(const StoredBinary& binary);
  uint32_t InternProcess(const StoredProcess& process);  // Without its placements or its end.
  uint32_t InternCgroup(const StoredCgroup& cgroup);
  uint32_t InternThread(const StoredThread& thread);

  // The module for a binary that needs no placement: one of the kernel's, or the unknown one.
  uint32_t InternSharedModule(uint32_t binary);
  // The module for a mapping of the binary in the process.
  uint32_t InternMapping(uint32_t process, uint32_t binary, uint64_t start, uint64_t end,
                         uint64_t file_offset);

  // Does nothing if the process has no entry. An end can only be moved later; kNever undoes it.
  void EndProcess(const ProcessKey& key, Nanos time);

  // Frames are leaf first, and at least one. Returns the stack's number, counted from 0, which
  // the reader turns into a node.
  uint32_t InternStack(std::span<const FrameKey> frames);

  // What has been added since the last ClearAdditions, for a block.
  std::string PackAdditions() const;
  void ClearAdditions();

  // The tables' memory, which is freed when the segment is complete.
  size_t index_bytes() const;

 private:
  struct Tables;
  uint32_t InternModule(uint32_t binary, uint32_t instance);
  uint32_t AddNode(uint32_t parent, const FrameKey& key);

  std::unique_ptr<Tables> tables_;
};

}  // namespace profd
