// The answer of Snapshot: a recording as a file, and the summary of that file.
#pragma once

#include "lib/base/sink.h"
#include "lib/output/exporter.h"
#include "lib/query/recording.h"
#include "profd/v1/snapshot.pb.h"

namespace profd {

Result<ExportFormat> FromProto(v1::Format format);
v1::Binary ToProto(const ShownBinary& shown);

// Uses the request's format, labels and build IDs. Its window and filter have gone into
// `recording`.
Result<v1::SnapshotSummary> WriteSnapshot(const Recording& recording,
                                          const v1::SnapshotRequest& request, Sink& sink);

}  // namespace profd
