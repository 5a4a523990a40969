// What is at an address of a JVM's code cache: a compiled method, or a stub.
#pragma once

#include <map>

#include "daemon/record/runtimes/hotspot_methods.h"

namespace profd {

struct CodeBlob {
  // A place at which the compiler has noted the methods that are active.
  struct Site {
    int32_t offset = 0;
    int32_t scope = 0;
  };

  uint64_t start = 0;
  uint32_t size = 0;
  uint64_t code = 0;
  uint64_t frame_bytes = 0;     // With the return address. 0 for most stubs.
  uint64_t frame_complete = 0;  // The address from which it has that frame.

  uint64_t method = 0;  // 0 for a stub, which has none of the rest.
  int32_t id = 0;
  bool optimized = false;
  uint64_t entry = 0;
  std::array<uint64_t, 2> deopt_handlers{};
  int32_t original_pc = 0;  // Where in its frame that is kept, once it returns to such a handler.
  uint64_t scopes = 0;
  uint64_t metadata = 0;
  std::vector<Site> sites;                              // None for a native method.
  std::map<int32_t, std::vector<RuntimeFrame>> frames;  // By scope, innermost first.

  Nanos known_since = 0;
  bool replaced_other = false;
  std::vector<uint64_t> shared_sites;  // The addresses at which that had a site too.
  Nanos checked_at = 0;

  // The first at or after the address; `sites.end()` if there is none.
  std::vector<Site>::const_iterator SiteFrom(uint64_t address) const;
  bool HasSiteAt(uint64_t address) const;
  // Whether a sample that has this address could be from code that was there before.
  bool MayPostdate(Nanos sample_time, uint64_t address, bool is_return_address) const;
};

class HotSpotCode {
 public:
  // Null if nothing is there. Valid until the next call.
  CodeBlob* Find(const HotSpotReading& reading, uint64_t address);

  // Innermost first; for scope 0, the blob's own method. Empty unless they are sure to be those
  // that the sample ran in.
  std::span<const RuntimeFrame> FramesOf(const HotSpotReading& reading, CodeBlob& blob,
                                         int32_t scope, Nanos sample_time);

  HotSpotMethods& methods() { return methods_; }
  Nanos last_freed() const { return last_freed_; }  // When a known method was last found gone.
  size_t bytes() const { return bytes_ + methods_.bytes(); }

 private:
  std::vector<RuntimeFrame> ReadScope(const HotSpotReading& reading, const CodeBlob& blob,
                                      int32_t scope, Nanos sample_time);

  HotSpotMethods methods_;
  std::map<uint64_t, CodeBlob> blobs_;  // By their ends.
  Nanos last_freed_ = 0;
  size_t bytes_ = 0;
};

}  // namespace profd
