#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "daemon/record/process/mapping.h"

namespace profd {

// A process's executable mappings. Copies share their storage until one changes, so a fork, or a
// sample that waits with the mappings of its moment, costs a reference.
class AddressSpace {
 public:
  // Replaces whatever the mapping overlaps, as mmap does.
  void Map(Mapping mapping);
  void Unmap(uint64_t start, uint64_t end);

  // Null outside all mappings. Valid until this object changes.
  const Mapping* Find(uint64_t address) const;

  size_t size() const { return size_; }
  // What a new copy would come to hold alone, were this one to change throughout.
  size_t unshared_bytes() const { return index_.use_count() == 1 ? size_ * sizeof(Mapping) : 0; }
  std::vector<Mapping> ToVector() const;

 private:
  // Two levels keep a change cheap in a process with tens of thousands of mappings.
  using Run = std::vector<Mapping>;
  struct Entry {
    uint64_t end;  // Of the run's last mapping.
    std::shared_ptr<Run> run;
  };
  using Index = std::vector<Entry>;

  std::shared_ptr<Index> index_;
  size_t size_ = 0;
};

}  // namespace profd
