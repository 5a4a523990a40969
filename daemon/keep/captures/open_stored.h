#pragma once

#include <string>

#include "daemon/keep/captures/capture_service.h"
#include "daemon/keep/captures/capture_store.h"

namespace profd {

// Pins a complete capture for reading.
inline Result<OpenCapture> OpenStored(const CaptureStore& store, const std::string& id) {
  PROFD_ASSIGN(const CaptureStore::Pinned found, store.Find(id));
  const Capture& capture = found.record.capture;
  if (capture.state == CaptureState::kPending) {
    return Error{Code::kFailedPrecondition, "capture " + capture.id + " is pending until " +
                                                FormatWallTime(capture.wall_end()) +
                                                "; ask again after that"};
  }
  if (capture.state == CaptureState::kFailed || found.record.segments.empty()) {
    return Error{Code::kFailedPrecondition, "capture " + capture.id + " failed: " + capture.error};
  }
  const CaptureFiles files = store.FilesOf(capture.id);
  return OpenCapture{capture, files.WindowOf(found.record), files.symbols_directory(), found.pin};
}

}  // namespace profd
