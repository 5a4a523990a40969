// One capture's directory. It is a capture from the moment that it has a record.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "daemon/keep/captures/capture_record.h"
#include "daemon/keep/history/disk.h"
#include "lib/recording/window.h"

namespace profd {

class CaptureFiles {
 public:
  CaptureFiles(Disk& disk, const std::string& captures_directory, const std::string& id)
      : disk_(disk), id_(id), directory_(JoinPath(captures_directory, id)) {}

  const std::string& directory() const { return directory_; }
  std::string symbols_directory() const { return JoinPath(directory_, "symbols"); }

  // kNotFound without a record, or NewerFormat. A damaged record is made up from the segments.
  // Its sizes are those of the files as they are now.
  Result<CaptureRecord> ReadRecord() const;
  Status WriteRecord(const CaptureRecord& record);
  Status RemoveRecord();

  // Durably copies what `live` has beyond the record's segments, and adds it to them, also up to a
  // failure. `admit` is asked first, with the size that all segments would then have. Returns the
  // part of `live` that was copied, which may be none.
  Result<std::vector<SegmentRef>> CopySegments(const Window& live, CaptureRecord& record,
                                               const std::function<Status(uint64_t bytes)>& admit);

  // Deletes `bytes` or more from its end, as far as that leaves a segment. With nothing to delete
  // there, it deletes the symbols, and failing that the last segment. The record must be measured.
  Status Shrink(CaptureRecord& record, uint64_t bytes);

  // Sets `bytes` and `symbol_files` to what it takes on disk once this record is written.
  Status Measure(CaptureRecord& record) const;

  // Reads from the files. The record must have a segment.
  Window WindowOf(const CaptureRecord& record) const;

 private:
  std::string SegmentPath(Nanos begin) const;
  Result<CaptureRecord> Salvage() const;
  Status CheckFreeSpace(uint64_t bytes);

  Disk& disk_;
  const std::string id_;
  const std::string directory_;
};

}  // namespace profd
