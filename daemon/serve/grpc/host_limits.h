// The parts of the status that say how this host differs from one on which everything works.
#pragma once

#include "daemon/record/pipeline/recorder.h"
#include "profd/v1/status.pb.h"

namespace profd {

void AddMissingFeatures(const RecorderStatus& recorder, v1::GetStatusResponse& response);
void AddIsolatedCpus(const RecorderStatus& recorder, v1::GetStatusResponse& response);

}  // namespace profd
