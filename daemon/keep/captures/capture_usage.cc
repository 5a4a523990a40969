#include "daemon/keep/captures/capture_usage.h"

namespace profd {

void CaptureUsage::Add(const Capture& capture) {
  ++count_;
  bytes_ += capture.bytes;
  for (const StoredFile& file : *capture.symbol_files) {
    if (++links_[file] > 1) bytes_ -= file.footprint;
  }
}

void CaptureUsage::Remove(const Capture& capture) {
  --count_;
  for (const StoredFile& file : *capture.symbol_files) {
    if (--links_.at(file) > 0) {
      bytes_ += file.footprint;
    } else {
      links_.erase(file);
    }
  }
  bytes_ -= capture.bytes;
}

uint64_t CaptureUsage::SharedWith(const Capture& capture) const {
  uint64_t bytes = 0;
  for (const StoredFile& file : *capture.symbol_files) {
    if (links_.contains(file)) bytes += file.footprint;
  }
  return bytes;
}

void CaptureUsage::ShareOut(std::vector<Capture>& captures) {
  CaptureUsage usage;
  for (const Capture& capture : captures) usage.Add(capture);
  std::unordered_map<StoredFile, uint64_t, Hash> given;
  for (Capture& capture : captures) {
    for (const StoredFile& file : *capture.symbol_files) {
      const uint64_t part = (file.footprint - given[file]) / usage.links_.at(file)--;
      given[file] += part;
      capture.bytes -= file.footprint - part;
    }
  }
}

}  // namespace profd
