// Between the Snapshot call's messages and the library's own types.
#pragma once

#include "lib/output/exporter.h"
#include "profd/v1/snapshot.pb.h"

namespace profd {

Result<ExportFormat> FromProto(v1::Format format);
v1::Binary ToProto(const ShownBinary& shown);

}  // namespace profd
