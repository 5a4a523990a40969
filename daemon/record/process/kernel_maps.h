#pragma once

#include <vector>

#include "daemon/record/process/address_space.h"
#include "daemon/record/process/kernel_reader.h"

namespace profd {

struct KernelModule {
  KernelRange range;
  std::string build_id;

  bool operator==(const KernelModule&) const = default;
};

// `known` saves reading the build IDs of modules that are still there.
std::vector<KernelModule> ReadModules(const SystemRoots& roots,
                                      const std::vector<KernelModule>& known);

// What is at each kernel address: the kernel itself, a module, or code that it generated. Copies
// share their storage.
class KernelMaps {
 public:
  explicit KernelMaps(const std::string& build_id);

  const Mapping& core() const { return core_; }

  // Never null: an address that nothing claims is the kernel's.
  const Mapping* Find(uint64_t address) const {
    if (address - core_.start < core_.end - core_.start) return &core_;
    const Mapping* mapping = generated_.Find(address);
    if (mapping == nullptr) mapping = modules_.Find(address);
    return mapping != nullptr ? mapping : &core_;
  }

  // Whether the address may lie in a module that is not known yet.
  bool IsUnclaimed(uint64_t address, const Mapping* found) const {
    return found == &core_ && core_.start != 0 && address >= core_.end;
  }

  void SetModules(const std::vector<KernelModule>& modules, Nanos time);
  void AddGenerated(const KernelRange& range, Nanos time);
  void RemoveGenerated(uint64_t start, uint64_t end) { generated_.Unmap(start, end); }

  // Replaces what was added before `began` by a listing that began then.
  void Merge(Nanos began, const KernelLayout& listed);

 private:
  Mapping core_;
  AddressSpace modules_;
  AddressSpace generated_;
};

// The modules to go by for samples from between two listings, when no record tells at which moment
// one was loaded: those of either listing, except where they disagree about an address.
std::vector<KernelModule> ModulesBetween(const std::vector<KernelModule>& before,
                                         const std::vector<KernelModule>& after);

}  // namespace profd
