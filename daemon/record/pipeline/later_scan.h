// What a reading of /proc can tell about a sample that was taken before it.
#pragma once

#include "daemon/record/pipeline/pending_sample.h"
#include "daemon/record/process/model.h"

namespace profd {

// A program that replaced the one with these mappings would not run at a random address of theirs.
bool RunsIn(const RawSample& sample, const AddressSpace& space);

// Whether a mapping from a scan is known to be newer than the sample.
bool CameLater(const Mapping* mapping, const RawSample& sample, Nanos scanned);

// Decides whose sample it was, once /proc has been read since. In doubt it is nobody's. Until then
// it asks for a scan and returns false, unless this is the last chance.
bool ResolveByScan(PendingSample& pending, ProcessModel& model, Nanos drained, bool last_chance);

}  // namespace profd
