#pragma once

#include <string>

#include "daemon/serve/grpc/backend.h"
#include "lib/output/exporter.h"
#include "profd/v1/snapshot.pb.h"

namespace profd {

// The Snapshot call.
Status Snapshot(Backend& backend, Call& call, const v1::SnapshotRequest& request);

// Exports the window in the pool, as a stream of SnapshotResponse, and writes the audit log.
// `subject` reads "capture ID"; `symbols_directory` is for SymbolStore::NewSymbolizer.
Status StreamExport(Backend& backend, Call& call, Window window, const ExportRequest& request,
                    const std::string& subject, const std::string& symbols_directory = "");

}  // namespace profd
